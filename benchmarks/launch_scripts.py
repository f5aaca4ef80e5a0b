"""Reads every launch script and recipe of some checkouts, and counts what specgen makes of them.

    python benchmarks/launch_scripts.py CHECKOUT...

Each is a checkout of verl, NeMo-RL, ms-swift, slime or Megatron-LM. The files are only read.
Times are of whole `specgen validate` processes, one per checkout.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.installed import chosen_release
from specgen.project.project import open_project
from specgen.validate.scripts import check_script
from specgen.validate.targets import project_scripts

# Judged by pattern, not by specgen, outside comments, whether or not a launch uses what it states.
STATES_A_LAYOUT = re.compile(
    r"^[^#\n]*(?:(?:model|context|ulysses|expert)[-_]parallel[-_]size|engine\.tp|ulysses_sequence"
    r"|\bmegatron (?:sft|pt|rlhf|export)|examples/(?:nemo_gym/)?run_(?!eval)\w+\.py)|^policy:",
    re.M,
)


def validate(root, scripts):
    command = [sys.executable, "-m", "specgen", "-C", root, "validate", "--format", "json"]
    started = time.perf_counter()
    done = subprocess.run([*command, *scripts], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return time.perf_counter() - started, json.loads(done.stdout)


def has_layout(context, script):
    launches = check_script(script, context)[0]
    roles = (role for launch in launches for role in launch.roles()[:1])
    return any(None not in (role.tp, role.pp, role.cp, role.ep) for role in roles)


def has_shape(context, script):
    """Whether verl's trained model has one, on some branch."""
    runs = (launch.run for launch in check_script(script, context)[0])
    return any(run.shape(run.main().model + "path").fields for run in runs)


def survey(root, rounds):
    project = open_project(root.resolve())
    scripts, context = (
        project_scripts(project) or project.glob("examples/**/*.sh"),
        Context(project),
    )
    runs = [validate(root, scripts) for _ in range(rounds)]
    seconds = median(run[0] for run in runs)
    errors = [found for found in runs[0][1]["diagnostics"] if found["severity"] == "error"]
    stating = [path for path in scripts if STATES_A_LAYOUT.search((root / path).read_text())]
    missed = [path for path in stating if not has_layout(context, path)]
    print(
        f"{root.name}: {len(scripts)} files in {seconds:.2f} s, Core {chosen_release(context).name}"
    )
    print(f"  layout found for {len(stating) - len(missed)} of the {len(stating)} that state one")
    for path in missed:
        print(f"    none in {path}")
    if (root / "verl").is_dir():
        examples = [path for path in scripts if path.startswith("examples/")]
        shaped = sum(has_shape(context, path) for path in examples)
        print(f"  shape found for {shaped} of the {len(examples)} example scripts")
    print(f"  {len(errors)} errors in {len({found['path'] for found in errors})} files")
    for found in errors:
        print(f"    {found['path']}:{found['line']}: {found['rule']}: {found['message']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for root in options.checkouts:
        survey(root, options.rounds)


if __name__ == "__main__":
    main()

"""Reads every example script of verl and Megatron-LM, and counts what specgen makes of them.

    python benchmarks/launch_scripts.py VERL_CHECKOUT MEGATRON_LM_CHECKOUT

The scripts are only read. Times are of whole `specgen validate` processes, one per checkout.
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
from specgen.project.project import open_project
from specgen.validate.layout import read_layouts

# Judged by pattern, not by specgen: a size outside a comment, whether or not a launch uses it.
STATES_A_LAYOUT = re.compile(
    r"^[^#\n]*(?:(?:model|context|sequence|ulysses|expert)[-_]parallel[-_]size|engine\.tp)", re.M
)


def validate(root, scripts):
    command = [sys.executable, "-m", "specgen", "-C", root, "validate", "--format", "json"]
    started = time.perf_counter()
    done = subprocess.run([*command, *scripts], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return time.perf_counter() - started, json.loads(done.stdout)


def has_layout(context, script):
    roles = (launch.roles[0] for launch in read_layouts(script, {}, context).shown)
    return any(None not in (role.tp, role.pp, role.cp, role.ep) for role in roles)


def survey(root, patterns, rounds):
    project = open_project(root.resolve())
    scripts, context = project.glob(*patterns), Context(project)
    release = context.megatron.name
    runs = [validate(root, scripts) for _ in range(rounds)]
    seconds = median(run[0] for run in runs)
    errors = [found for found in runs[0][1]["diagnostics"] if found["severity"] == "error"]
    stating = [path for path in scripts if STATES_A_LAYOUT.search((root / path).read_text())]
    missed = [path for path in stating if not has_layout(context, path)]
    print(f"{root.name}: {len(scripts)} scripts in {seconds:.2f} s, against Core {release}")
    print(f"  layout found for {len(stating) - len(missed)} of the {len(stating)} that state one")
    for path in missed:
        print(f"    none in {path}")
    print(f"  {len(errors)} errors in {len({found['path'] for found in errors})} scripts")
    for found in errors:
        print(f"    {found['path']}:{found['line']}: {found['rule']}: {found['message']}")
    return seconds, len(stating) - len(missed), len(stating)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("verl", type=Path)
    parser.add_argument("megatron", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    results = [
        survey(options.verl, ["examples/**/*.sh", "tests/special_*/**/*.sh"], options.rounds),
        survey(options.megatron, ["examples/**/*.sh"], options.rounds),
    ]
    seconds, found, stating = map(sum, zip(*results, strict=True))
    print(f"in all: {seconds:.2f} s, and {found} of {stating} layouts ({found / stating:.1%})")


if __name__ == "__main__":
    main()

"""Time specgen beside Megatron's own start-up and recipe parser, in a Megatron-LM checkout.

    python benchmarks/source_speed.py CHECKOUT --python VENV/bin/python [--runs N]

VENV needs the packages that `tools/judge_edits.py --help` lists. Megatron's start-up is one
process that imports `megatron.training.arguments`, and then calls `parse_args` and `validate_args`
for each config that trains a GPT or a hybrid model. It runs on a CPU, with the stand-ins of
tools/judge for the GPUs and Transformer Engine. Commands take turns, after one round that is not
counted, and each figure is the median wall time. One config is edited in place, and put back.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import typing
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from judge.edits import GPUS, Case, base_cases, command_line

CONFIG = (
    "tests/functional_tests/test_cases/gpt/"
    "gpt3_mcore_te_tp1_pp2_resume_torch_dist_rope_embeddings/model_config.yaml"
)
RECIPE_PARSER = """
import sys
sys.path.insert(0, "tests/test_utils/python_scripts")
from recipe_parser import load_workloads
print(sum(each.type != "build" for each in load_workloads("main", scope="mr")), "jobs")
"""


def start_up(checkout: Path, cases: list[Case]) -> None:
    """Print how many of `cases` Megatron accepts. This part runs in the Python that has torch."""
    from judge.no_gpu import pretend_to_have_gpus
    from judge.packages import install_stand_ins

    sys.path.insert(0, str(checkout))
    typing.override = import_module("typing_extensions").override  # It is new in Python 3.12.
    import_module("torch._dynamo")
    install_stand_ins()
    pretend_to_have_gpus()
    arguments = import_module("megatron.training.arguments")
    environment, accepted = dict(os.environ), 0
    for case in cases:
        os.environ.clear()
        os.environ.update(environment | case["env"], RANK="0", WORLD_SIZE=str(GPUS))
        sys.argv[1:] = command_line(case)
        with suppress(Exception, SystemExit), redirect_stdout(StringIO()):
            arguments.validate_args(arguments.parse_args(), {"tokenizer_type": "GPT2BPETokenizer"})
            accepted += 1
    print(f"accepts {accepted} of {len(cases)} on {GPUS} GPUs", flush=True)
    os._exit(0 if accepted else 2)  # Triton complains at length when Python ends in the usual way.


def timed(command: list[str], checkout: Path, cache: str) -> tuple[float, str]:
    """The wall time, and the last line of the output."""
    env = os.environ | {"XDG_CACHE_HOME": cache}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    found_errors = done.returncode == 1 and "validate" in command
    if done.returncode and not found_errors:
        sys.exit(done.stdout + done.stderr)
    return seconds, (done.stdout or done.stderr).splitlines()[-1]


def commands(checkout: Path, python: str, folder: Path) -> dict[str, list[str]]:
    specgen = str(Path(sys.executable).with_name("specgen"))
    cases = base_cases(checkout)
    one = [case for case in cases if case["path"] == CONFIG]
    (folder / "all.json").write_text(json.dumps(cases))
    (folder / "one.json").write_text(json.dumps(one))
    megatron = [python, "-Wignore", str(Path(__file__).resolve()), str(checkout), "--start-up"]
    return {
        "Megatron's start-up, all configs": [*megatron, str(folder / "all.json")],
        "specgen validate, empty cache": [specgen, "validate"],
        "specgen validate, warm cache": [specgen, "validate"],
        "Megatron's start-up, one config": [*megatron, str(folder / "one.json")],
        "specgen validate, one edited config": [specgen, "validate", CONFIG],
        "Megatron's recipe parser, scope mr": [python, "-c", RECIPE_PARSER],
        "specgen expand --scope mr": [specgen, "expand", "--scope", "mr"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--start-up", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if options.start_up:
        start_up(checkout, json.loads(options.start_up.read_text()))
    config = checkout / CONFIG
    text = config.read_text()
    results = defaultdict(list)
    for run in range(options.runs + 1):
        edited = text.replace("MODEL_ARGS:\n", f"MODEL_ARGS:\n  --seed: {run + 1}\n")
        with tempfile.TemporaryDirectory() as cache:
            for name, command in commands(checkout, options.python, Path(cache)).items():
                try:
                    config.write_text(edited if CONFIG in command else text)
                    results[name].append(timed(command, checkout, cache))
                finally:
                    config.write_text(text)
    for name, (_, *counted) in results.items():
        print(f"{name:37}{median(seconds for seconds, _ in counted):6.2f} s   {counted[0][1][:70]}")


if __name__ == "__main__":
    main()

"""Times whole specgen processes against a process that only loads the same files.

    python benchmarks/speed.py [MEGATRON_LM] [--runs N] [--no-scaling] [--against OTHER/bin/specgen]

Without a checkout it unpacks the main snapshot from ../shared. The baseline imports click and
reads the files with `yaml.safe_load` and `json`. Commands take turns, so that a busy machine
slows all alike, and each figure is the median. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import compileall
import importlib.util
import math
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SNAPSHOT = Path(__file__).resolve().parents[2] / "shared/megatron/main.tar.xz"
SPECGEN = str(Path(sys.executable).with_name("specgen"))
RECIPES = "tests/test_utils/recipes/**/*.yaml"
TREE = (
    RECIPES,
    "tests/*_tests/test_cases/**/model_config.yaml",
    "tests/*_tests/test_cases/**/*_values*.json",
)
BASELINE = """
import glob, json, sys
import click, yaml
for pattern in sys.argv[1:]:
    for path in glob.glob(pattern, recursive=True):
        with open(path) as stream:
            try:
                json.load(stream) if path.endswith(".json") else yaml.safe_load(stream)
            except ValueError:
                pass
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run_once(command: list[str], folder: Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} exited {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def side_by_side(
    commands: dict[str, list[str]], folder: Path, runs: int, *, warm_up: bool = True
) -> dict[str, Cost]:
    rounds = [
        {name: run_once(each, folder) for name, each in commands.items()}
        for _ in range(runs + warm_up)
    ]
    kept = rounds[-runs:]
    return {
        name: Cost(
            statistics.median(r[name].seconds for r in kept), max(r[name].megabytes for r in kept)
        )
        for name in commands
    }


def on_megatron(tree: Path, runs: int, other: str | None) -> bool:
    config = "tests/functional_tests/test_cases/gpt/gpt3_mcore_tp1_pp2/model_config.yaml"
    short = {
        "load the recipes": [sys.executable, "-c", BASELINE, RECIPES],
        "expand --scope mr": [SPECGEN, "expand", "--scope", "mr"],
        "validate one config": [SPECGEN, "validate", config],
    }
    whole = {
        "load the tree": [sys.executable, "-c", BASELINE, *TREE],
        "validate": [SPECGEN, "validate"],
    }
    own = [*short, *whole]
    for commands in (short, whole) if other else ():
        ours = [(name, each) for name, each in commands.items() if each[0] == SPECGEN]
        commands |= {f"other {name}": [other, *each[1:]] for name, each in ours}
    costs = side_by_side(short, tree, runs * 4) | side_by_side(whole, tree, runs)
    for name, cost in costs.items():
        print(f"{name:26}{cost.seconds * 1000:7.0f} ms{cost.megabytes:6.0f} MB")
    for name in own:
        if theirs := costs.get(f"other {name}"):
            print(f"{name} takes {costs[name].seconds / theirs.seconds:.2f} times the other's time")
    recipes, expand, one, everything, validate = (costs[name].seconds for name in own)
    targets = [
        (
            f"expand is {recipes / expand:.2f} times as fast as loading (at least 2.2)",
            recipes >= 2.2 * expand,
        ),
        (
            f"validate is {everything / validate:.2f} times as fast as loading (at least 2)",
            everything >= 2 * validate,
        ),
        (
            f"validate takes {costs['validate'].megabytes:.0f} MB (under 200)",
            costs["validate"].megabytes < 200,
        ),
        (
            f"one config takes {one / expand:.2f} times as long as expand (at most 1.5)",
            one <= 1.5 * expand,
        ),
    ]
    for sentence, met in targets:
        print("met   " if met else "MISSED", sentence)
    return all(met for _, met in targets)


def write_suite(root: Path, jobs: int) -> None:
    """Recipes of 100 jobs, a tenth of them edited, and a config and a golden for every 4 jobs."""
    config = (
        Path(__file__).parents[1] / "test_cases/gpt/gpt_tp2_pp2/model_config.yaml"
    ).read_text()
    config = "METRICS: [lm loss]\n" + config.replace("SKIP_PYTEST: 1", "SKIP_PYTEST: 0")
    golden = (
        '{"lm loss": {"values": {' + ", ".join(f'"{step}": 9.5' for step in range(1, 51)) + "}}}"
    )
    files = {"specgen.yaml": "runners: {big: 8}\n"}
    shared = "entrypoint: pretrain_gpt.py, gpus: 8, platforms: dgx_h100, time_limit: 600"
    for number in range(jobs // 100):
        spec = f"{{model: m{number}, {shared}}}"
        cases = [f"case{case}" for case in range(25)]
        rows = "".join(
            f"  - {{test_case: [{case}], environment: [dev], scope: [a, b, c, d]}}\n"
            for case in cases
        )
        files[f"test_cases/recipes/m{number}.yaml"] = f"spec: {spec}\nproducts:\n{rows}"
        for case in cases:
            files[f"test_cases/m{number}/{case}/model_config.yaml"] = config
            files[f"golden_values/m{number}/{case}/dev_dgx_h100.json"] = golden
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    identity = [
        "-c",
        "user.name=benchmark",
        "-c",
        "user.email=benchmark@example.invalid",
        "-c",
        "gc.auto=0",
    ]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "suite"]):
        subprocess.run(["git", *identity, *words], cwd=root, check=True)
    for recipe in sorted(root.glob("test_cases/recipes/*"))[::10]:
        recipe.write_text(recipe.read_text().replace("time_limit: 600", "time_limit: 900"))


def scaling(scratch: Path) -> bool:
    commands = {words[0]: words for words in (["expand"], ["validate"], ["plan"], ["diff", "HEAD"])}
    sizes = (1_000, 10_000, 100_000)
    for jobs in sizes:
        write_suite(scratch / str(jobs), jobs)
    every = {
        f"{name} {jobs}": [SPECGEN, "-C", str(jobs), *words]
        for name, words in commands.items()
        for jobs in sizes
    }
    measured = side_by_side(every, scratch, 3, warm_up=False)
    costs = [{name: measured[f"{name} {jobs}"] for name in commands} for jobs in sizes]
    print(f"\n{'jobs':15}" + "".join(f"{jobs:>19,}" for jobs in sizes))
    verdicts = []
    for name in commands:
        steps = zip(sizes, sizes[1:], costs, costs[1:], strict=False)
        verdicts.append(
            all(
                after <= before * (many * math.log(many)) / (few * math.log(few))
                for few, many, small, large in steps
                for before, after in zip(small[name], large[name], strict=True)
            )
        )
        cells = "".join(
            f"{each[name].seconds:9.2f} s{each[name].megabytes:5.0f} MB" for each in costs
        )
        print("met   " if verdicts[-1] else "MISSED", f"{name:8}{cells}")
    print("The target: each step grows time and memory by no more than n log n.")
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkout", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-scaling", action="store_true")
    parser.add_argument("--against", help="another specgen, such as the last release")
    options = parser.parse_args()
    # pip compiles what it installs, but not an editable package.
    compileall.compile_dir(Path(importlib.util.find_spec("specgen").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        tree = options.checkout or Path(scratch, "main")
        if not options.checkout:
            if not SNAPSHOT.exists():
                parser.error("give a Megatron-LM checkout")
            with tarfile.open(SNAPSHOT) as archive:
                archive.extractall(tree, filter="data")
        met = on_megatron(tree, options.runs, options.against)
        met &= options.no_scaling or scaling(Path(scratch))
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

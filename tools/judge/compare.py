"""Sets specgen's errors against Megatron's verdicts."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from judge.edits import GPUS, Case


def _write_suite(cases: list[Case], root: Path) -> None:
    products = []
    for number, case in enumerate(cases):
        folder = root / f"test_cases/m/{number}"
        folder.mkdir(parents=True)
        args = "".join(f"  {flag}: {json.dumps(word)}\n" for flag, word in case["args"].items())
        (folder / "model_config.yaml").write_text(
            f"TEST_TYPE: regular\nENV_VARS: {json.dumps(case['env'])}\nMODEL_ARGS:\n{args}"
        )
        products.append({"test_case": [str(number)], "entrypoint": case["entry"]})
    spec = {"model": "m", "gpus": GPUS, "platforms": "dgx_h100", "golden": None}
    (root / "recipe.yaml").write_text(json.dumps({"spec": spec, "products": products}, indent=1))
    # The judge holds no real memory.
    (root / "specgen.yaml").write_text("recipes: [recipe.yaml]\nrules: {out-of-memory: 'off'}\n")


def specgen_errors(cases: list[Case], source: Path, read_source: bool) -> dict[int, list[Case]]:
    """By the number of the case. The suite is written beside links to the checkout's code."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        _write_suite(cases, root)
        for path in [source / "megatron", *source.glob("*.py")]:
            (root / path.name).symlink_to(path)

        def specgen(*words: str) -> Case:
            command = [sys.executable, "-m", "specgen", "-C", name, *words, "--format", "json"]
            return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

        numbers = {job["id"]: int(job["spec"]["test_case"]) for job in specgen("expand")["jobs"]}
        report = specgen("validate", "--megatron-source", str(source) if read_source else "none")
    found = defaultdict(list)
    for each in report["diagnostics"]:
        for job in each["jobs"] if each["severity"] == "error" else ():
            found[numbers[job]].append(each)
    return found


def compare(cases: list[Case], errors: dict[int, list[Case]]) -> int:
    """Print each disagreement and the share caught at each stage. Returns the false errors."""
    refused: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    verdicts, false = Counter(case["verdict"] for case in cases), 0
    for number, case in enumerate(cases):
        found, edit = errors.get(number), json.dumps(case.get("edit"))
        if case["verdict"] == "reject":
            refused[case["stage"]] += 1
            caught[case["stage"]] += bool(found)
            if not found:
                print(f"{number}: missed {case['site']} {case['message']!r:.100} after {edit}")
        elif case["verdict"] == "ok" and found:
            false += 1
            print(f"{number}: FALSE {found[0]['rule']}: {found[0]['message']} after {edit}")
    for stage, count in refused.most_common():
        print(f"{stage:12}{caught[stage]:5} of {count}")
    print(
        f"{caught.total()} of {refused.total()} caught, {false} false errors in {verdicts['ok']},"
        f" {verdicts['unjudged']} not judged"
    )
    return false

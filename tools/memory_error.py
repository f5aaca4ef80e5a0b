"""Prints the error of the memory estimate by model group, as the table in docs/figures.md.

Usage: python tools/memory_error.py ../shared/memory/cases.jsonl.xz
"""

from __future__ import annotations

import io
import json
import lzma
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

from specgen.cli.main import run


def error(case: dict[str, Any], root: Path) -> float:
    """Of the last pipeline stage, which is the one that Megatron-LM's goldens measure."""
    config = root / f"dgx_{case['platform']}.yaml"
    config.write_text(json.dumps({"ENV_VARS": case["env"], "MODEL_ARGS": case["args"]}))
    options = ["--gpus-per-node", case["world"], "--vocab", case["vocab"], "--format", "json"]
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        run(["-C", str(root), "layout", str(config), *map(str, options)])
    [role] = json.loads(output.getvalue())["launches"][0]["roles"]
    return float(abs(role["memory"]["stages"][-1]["peak"] / case["peak"] - 1))


def main(path: str) -> None:
    groups: dict[str, list[float]] = {}
    with lzma.open(path) as lines, tempfile.TemporaryDirectory() as root:
        for case in map(json.loads, lines):
            groups.setdefault(case["group"], []).append(error(case, Path(root)))
    print("| Group | Runs | Median | Worst |\n|---|---|---|---|")
    for name, errors in sorted(groups.items()):
        print(f"| {name} | {len(errors)} | {median(errors):.1%} | {max(errors):.1%} |")


if __name__ == "__main__":
    main(sys.argv[1])

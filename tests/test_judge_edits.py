"""The part of tools/judge_edits.py that needs no torch."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support import write_tree

TOOL = Path(__file__).parents[1] / "tools/judge_edits.py"
ARGS = {
    **dict.fromkeys(("--num-layers", "--num-attention-heads", "--micro-batch-size"), "2"),
    **dict.fromkeys(("--hidden-size", "--seq-length", "--max-position-embeddings"), "64"),
    **dict.fromkeys(("--train-iters", "--eval-interval", "--lr"), "1"),
}


def test_saved_verdicts_are_compared_by_stage(tmp_path):
    def case(verdict, stage, **edit):
        args = ARGS | {f"--{flag}": value for flag, value in edit.items()}
        launch = {"entry": "pretrain_gpt.py", "env": {}, "args": args, "edit": edit}
        return launch | {"verdict": verdict, "stage": stage, "site": "a.py:1", "message": "no"}

    cases = [
        case("ok", None),
        case("reject", "configs", seed="0"),
        case("reject", "forward", seed="7"),
        case("ok", None, seed="-1"),
        case("unjudged", "model", seed="-2"),
    ]
    saved = "\n".join(map(json.dumps, cases))
    write_tree(tmp_path, {"verdicts": saved, "pretrain_gpt.py": "", "megatron/__init__.py": ""})
    command = [sys.executable, TOOL, tmp_path, "--verdicts", tmp_path / "verdicts", "--no-source"]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[0].startswith("2: missed a.py:1") and lines[1].startswith("3: FALSE value-range")
    assert lines[2:] == [
        "configs 1 of 1",
        "forward 0 of 1",
        "1 of 2 caught, 1 false errors in 2, 1 not judged",
    ]
    assert done.returncode == 1

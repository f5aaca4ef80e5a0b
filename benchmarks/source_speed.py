"""Time `validate` in a full Megatron-LM checkout against another specgen, in turns.

    python benchmarks/source_speed.py CHECKOUT OTHER/bin/specgen

It prints the medians of the wall time. It edits one config in the checkout, and puts it back.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

CASES = "tests/functional_tests/test_cases"


def wall_seconds(command: list[str], checkout: Path, cache: Path) -> float:
    start = time.perf_counter()
    env = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("other")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    config = (
        options.checkout
        / CASES
        / "gpt/gpt3_mcore_te_tp1_pp2_resume_torch_dist_rope_embeddings/model_config.yaml"
    )
    text = config.read_text()
    own = str(Path(sys.executable).with_name("specgen"))
    rows = {"empty cache": [], "warm cache": [], "one edited config": [str(config.resolve())]}
    times: dict[tuple[str, str], list[float]] = {}
    for run in range(options.runs):
        with tempfile.TemporaryDirectory() as cache:
            for name, paths in rows.items():
                edited = text.replace("MODEL_ARGS:\n", f"MODEL_ARGS:\n  --seed: {run}\n")
                try:
                    config.write_text(edited if paths else text)
                    for program in (own, options.other):
                        seconds = wall_seconds(
                            [program, "validate", *paths], options.checkout, Path(cache)
                        )
                        times.setdefault((name, program), []).append(seconds)
                finally:
                    config.write_text(text)
    for name in rows:
        ours, theirs = (median(times[name, program]) for program in (own, options.other))
        print(f"{name}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f} times as long")


if __name__ == "__main__":
    main()

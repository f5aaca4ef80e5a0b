"""The sizes and CPU times of `specgen cover` on matrices without constraints.

Run it as `python benchmarks/cover.py`.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MATRICES = [  # How many axes have each number of values.
    ({3: 4}, "pairs"),
    ({3: 13}, "pairs"),
    ({4: 3, 3: 4, 2: 8}, "pairs"),
    ({4: 15, 3: 17, 2: 29}, "pairs"),
    ({3: 6}, "triples"),
    ({4: 3, 3: 4, 2: 8}, "triples"),
    ({4: 15, 3: 17, 2: 29}, "triples"),
]


def measure(shape: dict[int, int], cover: str) -> tuple[int, float]:
    row = {f"a{size}_{n}": list(range(size)) for size, axes in shape.items() for n in range(axes)}
    recipe = {"cover": cover, "spec": {"script": "true"}, "products": [row]}
    with tempfile.TemporaryDirectory() as root:
        Path(root, "r.yaml").write_text(json.dumps(recipe))
        command = [sys.executable, "-m", "specgen", "cover", "r.yaml", "--format", "json"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        report = json.loads(subprocess.check_output(command, cwd=root))
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return len(report["recipes"][0]["rows"][0]["jobs"]), seconds


if __name__ == "__main__":
    for shape, cover in MATRICES:
        jobs, seconds = measure(shape, cover)
        axes = ", ".join(f"{count} of {size}" for size, count in shape.items())
        print(f"{axes:<28} {cover:<8} {jobs:4} jobs {seconds:5.1f} s")

"""Time `specgen triage` on 200 crashed jobs, each with 8 rank logs of 5 MB.

    python benchmarks/triage.py [--jobs N]

The logs that hold no first error are hard links to a few files, so the 8 GB need little disk and
are read from the page cache. specgen opens and reads every one.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS, LOG_BYTES = 8, 5 * 10**6
STEP = (
    " [2026-01-01 10:00:00] iteration {0:8}/  900000 | consumed samples: {0} | lm loss: 2.1E+00 |\n"
)
CHATTER = "node1:71:93 [3] NCCL INFO Channel {0}/0 : 3[3] -> 4[4] via P2P/CUMEM, default ring\n"
HARMLESS = (
    'Traceback (most recent call last):\n  File "t.py", line 7, in <module>\nImportError: apex\n'
)
ERRORS = (
    "AssertionError: {0} tokens cannot be split",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {0}.00 GiB",
)


def filler(line):
    return "".join(map(line.format, range(LOG_BYTES // len(line.format(10**4)))))


def traceback(rank, error):
    lines = ("Traceback (most recent call last):", '  File "t.py", line 27, in <module>', error)
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


def build(root, jobs):
    """Rank 0 has a harmless traceback, rank 7 logs steps, and rank 3 fails in mid-log."""
    cases = [f"case_{number}" for number in range(jobs)]
    recipe = {"spec": {"model": "m", "script": "true"}, "products": [{"test_case": cases}]}
    (root / "test_cases/recipes").mkdir(parents=True)
    (root / "test_cases/recipes/r.yaml").write_text(json.dumps(recipe))
    (root / "specgen.yaml").write_text("")
    chatter, lost = filler(CHATTER), "RuntimeError: Connection closed by peer"
    for rank in range(RANKS):
        body = filler(STEP) if rank == RANKS - 1 else chatter
        (root / f"rank{rank}").write_text(("" if rank else HARMLESS) + body + traceback(rank, lost))
    half = chatter.index("\n", len(chatter) // 2) + 1
    for number, case in enumerate(cases):
        for rank in range(RANKS):
            log = root / f"artifacts/logs-{case}-1/logs/1/run/attempt_0/{rank}/stderr.log"
            log.parent.mkdir(parents=True)
            source = root / (f"rank{rank}" if rank != 3 else f"error{number % 10}")
            if not source.exists():
                error = traceback(rank, ERRORS[number % 2].format(number))
                source.write_text(chatter[:half] + error + chatter[half:])
            os.link(source, log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as root:
        build(Path(root), jobs)
        size = sum(path.stat().st_size for path in Path(root).rglob("*.log"))
        command = [sys.executable, "-m", "specgen", "triage", "--results", "artifacts"]
        start = time.perf_counter()
        done = subprocess.run([*command, "--format", "json"], cwd=root, stdout=subprocess.PIPE)
        seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    groups = {each["kind"]: len(each["jobs"]) for each in json.loads(done.stdout)["groups"]}
    assert groups == {"crash": jobs - jobs // 2, "out-of-memory": jobs // 2}, groups
    print(f"{jobs} jobs, {size / 10**9:.1f} GB of logs: {seconds:.1f} s")
    print(f"{used.ru_utime + used.ru_stime:.1f} CPU seconds, {used.ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()

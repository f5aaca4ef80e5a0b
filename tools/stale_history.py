"""Count how often `stale-golden` fires over a year of history, and how often a refresh follows.

    python tools/stale_history.py CLONE

It checks out each commit that edits a model config, so give it a clone of its own.
"""

import json
import subprocess
import sys
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.files import git
from specgen.golden.compare.needs import reads_golden
from specgen.project.project import open_project
from specgen.suite.suite import Suite

DAYS = (7, 30)


def refreshed_after(history, index, golden):
    """The days until the golden's next edit, or None."""
    for commit, edits in history[index + 1 :]:
        if any(edit.path == golden and edit.old and edit.new for edit in edits):
            return (
                date.fromisoformat(commit.date) - date.fromisoformat(history[index][0].date)
            ).days
    return None


def untouched_goldens(root, edits):
    """The goldens that get the warning, and the others of enabled jobs whose arguments changed."""
    command = [sys.executable, "-m", "specgen", "diff", "HEAD~", "--format", "json"]
    done = subprocess.run(command, cwd=root, capture_output=True)
    if done.returncode:
        return None
    report = json.loads(done.stdout)
    warned = {each["golden"]: each["changes"] for each in report["stale_goldens"]}
    suite, silent = Suite(open_project(root)), set()
    goldens = {}
    for job in suite.jobs if report["changed"] else ():
        with suppress(SpecgenError):
            if not job.disabled and reads_golden(suite, job):
                goldens[job.id] = suite.files(job).golden
    for job in report["changed"]:
        if any(change["section"] == "arguments" for change in job["changes"]):
            silent.add(goldens.get(job["id"]))
    silent -= {None, *warned, *(edit.path for edit in edits)}
    return warned, {path for path in silent if (root / path).exists()}


def main(root):
    head = git.resolve(root, "HEAD")
    history = list(git.history(root, head, "tests"))[::-1]
    start = str(date.fromisoformat(history[-1][0].date) - timedelta(days=365))
    delays, commits, fired, broken = {"warned": [], "silent": []}, 0, 0, 0
    for index, (commit, edits) in enumerate(history):
        configs = [e for e in edits if e.path.endswith("/model_config.yaml") and e.old and e.new]
        if commit.date < start or not configs:
            continue
        git.run(root, "checkout", "--quiet", "--detach", commit.id)
        commits += 1
        if (found := untouched_goldens(root, edits)) is None:
            broken += 1
            continue
        for name, goldens in zip(delays, found, strict=True):
            delays[name] += [refreshed_after(history, index, golden) for golden in goldens]
        if warned := found[0]:
            fired += 1
            days = sorted({str(refreshed_after(history, index, golden)) for golden in warned})
            changes = sorted({change for each in warned.values() for change in each})
            print(
                commit.date, commit.id[:10], len(warned), "goldens", changes[:4], days, flush=True
            )
    git.run(root, "checkout", "--quiet", "--detach", head)
    print(f"{commits} commits edit a config; {broken} cannot be read; it fires at {fired}")
    for name, found in delays.items():
        counts = [sum(days is not None and days <= most for days in found) for most in DAYS]
        print(f"{name}: {len(found)} goldens, refreshed within {DAYS} days: {counts}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

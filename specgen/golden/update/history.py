"""The goldens that differ from a git revision, and by how much."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files import git
from specgen.files.text import decode
from specgen.golden.compare.checks import checks_for, kind_of
from specgen.golden.compare.jobs import job_checks
from specgen.golden.compare.needs import reads_golden
from specgen.golden.lint import check_golden
from specgen.golden.update.shift import Shift, shifts
from specgen.recipes.job import Job
from specgen.results.values import Values, parse_golden, read_golden
from specgen.suite.inventory import is_golden
from specgen.suite.suite import Suite


class Change(NamedTuple):
    path: str
    state: Literal["added", "removed", "changed"]
    shifts: Sequence[Shift]
    jobs: Sequence[str]
    """The ids of the jobs that read it."""
    warnings: Sequence[str]

    @property
    def beyond(self) -> bool:
        return any(shift.state == "beyond tolerance" for shift in self.shifts)

    def record(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "state": self.state,
            "jobs": list(self.jobs),
            "warnings": list(self.warnings),
            "metrics": [shift.record() for shift in self.shifts],
        }


def changes(suite: Suite, commit: str) -> list[Change]:
    """The working tree against `commit`, with what most needs a look first."""
    root = suite.project.root
    readers: dict[str, list[Job]] = {}
    for job in suite.jobs:
        readers.setdefault(suite.wiring(job).golden or "", []).append(job)
    touched = {*git.changed_files(root, commit), *git.untracked_files(root)}
    paths = sorted(path for path in touched if path in readers or is_golden(suite, path))
    inside = git.prefix(root)
    stored = {
        entry.path.removeprefix(inside): entry
        for entry in git.entries(root, commit)
        if entry.path.startswith(inside)
    }
    tracked = [path for path in paths if path in stored]
    blobs = dict(zip(tracked, git.contents(root, [stored[p] for p in tracked]), strict=True))
    found = [_change(suite, path, blobs.get(path), readers.get(path, [])) for path in paths]
    return sorted(found, key=lambda change: (not change.warnings, not change.beyond))


def _change(suite: Suite, path: str, blob: bytes | None, jobs: list[Job]) -> Change:
    project, warnings = suite.project, []
    old: Values | None = None
    new: Values | None = None
    try:
        old = None if blob is None else parse_golden(decode(blob, path), path)
    except SpecgenError as error:
        warnings.append(f"the old version cannot be read: {error.message}")
    job = next((job for job in jobs if not job.disabled), next(iter(jobs), None))
    try:
        config = suite.config(job) if job else None
    except SpecgenError:
        config = None
    ids = [job.id for job in jobs]
    if not project.exists(path):
        needed = job and config and reads_golden(suite, job)
        return Change(path, "removed", [], ids, ["a job still reads it"] if needed else [])
    last_step = suite.last_step(job) if job and config else None
    warnings += [
        found.message for found in check_golden(project, path, config, last_step, suite.harness)
    ]
    try:
        new = read_golden(project.root / path, path)
    except SpecgenError:
        return Change(path, "added" if blob is None else "changed", [], ids, warnings)
    if job and config and kind_of(config.mode) == new.kind:
        checks = job_checks(suite, job, new)._replace(platform=None)
    else:
        checks = checks_for(project.settings, None, new)
    moved = shifts(old, new, checks)
    return Change(path, "added" if blob is None else "changed", moved, ids, warnings)

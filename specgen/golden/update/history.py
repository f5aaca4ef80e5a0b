"""The goldens that differ from a git revision, and by how much."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.grouping import grouped
from specgen.files import git
from specgen.files.text import decode
from specgen.golden.compare.checks import checks_for, kind_of
from specgen.golden.compare.jobs import job_checks
from specgen.golden.compare.needs import reads_golden
from specgen.golden.compare.verdict import Checks, Curve
from specgen.golden.lint import check_golden
from specgen.golden.update.renames import movable_patterns, pair_goldens
from specgen.golden.update.shift import Shift, lost_warnings, moved_curves, shifts
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.results.values import Values, parse_golden, read_golden
from specgen.suite.inventory import is_golden
from specgen.suite.suite import Suite

State = Literal["added", "removed", "changed"]


class GoldenChange(NamedTuple):
    path: str
    state: State
    shifts: Sequence[Shift] = ()
    jobs: Sequence[str] = ()
    """The ids of the jobs that read it."""
    warnings: Sequence[str] = ()
    old_path: str | None = None
    """Set if it was renamed."""
    curves: Mapping[str, Curve] = {}

    @property
    def beyond(self) -> bool:
        return any(shift.state == "beyond tolerance" for shift in self.shifts)

    @property
    def same_values(self) -> bool:
        return bool(self.shifts) and all(shift.state == "unchanged" for shift in self.shifts)

    @property
    def label(self) -> str:
        return "renamed" if self.old_path else self.state

    def record(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "old_path": self.old_path,
            "state": self.state,
            "jobs": list(self.jobs),
            "warnings": list(self.warnings),
            "metrics": [shift.record() for shift in self.shifts],
        }


class GoldenJobs(NamedTuple):
    """The jobs that read one golden. The first that is enabled says how it is compared."""

    suite: Suite
    jobs: Sequence[Job]

    @property
    def job(self) -> Job | None:
        return min(self.jobs, key=lambda job: job.disabled, default=None)

    @property
    def config(self) -> ModelConfig | None:
        return self.suite.readable_config(self.job) if self.job else None

    def checks(self, golden: Values) -> Checks:
        if self.job and self.config and kind_of(self.config.mode) == golden.kind:
            return job_checks(self.suite, self.job, golden)._replace(platform=None)
        return checks_for(self.suite.project.settings, None, golden)


def jobs_by_golden(suite: Suite) -> dict[str, list[Job]]:
    return grouped((golden, job) for job in suite.jobs if (golden := suite.files(job).golden))


def changes(suite: Suite, commit: str, *, with_curves: bool = False) -> list[GoldenChange]:
    """The working tree against `commit`, with what most needs a look first."""
    project, readers = suite.project, jobs_by_golden(suite)
    touched = {*git.changed_files(project.root, commit), *git.untracked_files(project.root)}
    paths = sorted(path for path in touched if path in readers or is_golden(suite, path))
    inside = git.prefix(project.root)
    stored = {
        path: entry
        for entry in git.entries(project.root, commit)
        if entry.path.startswith(inside) and (path := entry.path.removeprefix(inside)) in touched
    }
    # A golden that a job still reads is missed, wherever its content went.
    movable = [path for path in paths if path not in readers or project.exists(path)]
    old_paths = _old_paths(suite, commit, movable, touched, stored)
    tracked = {path: stored[path] for path in paths if path in stored}
    blobs = dict(zip(tracked, git.contents(project.root, list(tracked.values())), strict=True))
    moved_away = set(old_paths.values())
    found = []
    for path in (path for path in paths if path not in moved_away):
        blob, its_readers = blobs.get(old_paths.get(path, path)), readers.get(path, [])
        change = _change(GoldenJobs(suite, its_readers), path, blob, with_curves)
        found.append(change._replace(old_path=old_paths.get(path)))
    return sorted(found, key=lambda change: (not change.warnings, not change.beyond))


def _old_paths(
    suite: Suite,
    commit: str,
    goldens: Sequence[str],
    touched: set[str],
    stored: Mapping[str, git.Entry],
) -> dict[str, str]:
    project = suite.project
    gone = {path for path in stored if not project.exists(path)}
    new = {path for path in touched if path not in stored and project.exists(path)}
    if gone.isdisjoint(goldens) or new.isdisjoint(goldens):
        return {}
    moves = git.moves(project.root, commit, *movable_patterns(project, goldens))
    return pair_goldens(sorted(new.intersection(goldens)), gone.intersection(goldens), moves)


def _change(readers: GoldenJobs, path: str, blob: bytes | None, with_curves: bool) -> GoldenChange:
    suite, job, config = readers.suite, readers.job, readers.config
    project, ids = suite.project, [job.id for job in readers.jobs]
    if not project.exists(path):
        needed = job and config and reads_golden(suite, job)
        return GoldenChange(path, "removed", [], ids, ["a job still reads it"] if needed else [])
    old, warnings = parse_version(blob, path, "old")
    last_step = suite.last_step(job) if job and config else None
    faults = check_golden(project, path, config, last_step, suite.harness)
    warnings += [fault.message for fault in faults]
    change = GoldenChange(path, "added" if blob is None else "changed", [], ids, warnings)
    try:
        new = read_golden(project.root / path, path)
    except SpecgenError:
        return change
    checks = readers.checks(new)
    moved = shifts(old, new, checks)
    curves = moved_curves(old, new, checks, moved) if with_curves else {}
    return change._replace(shifts=moved, curves=curves, warnings=warnings + lost_warnings(moved))


def parse_version(blob: bytes | None, path: str, which: str) -> tuple[Values | None, list[str]]:
    """A golden that git holds, or else a warning that says why it cannot be read."""
    try:
        return None if blob is None else parse_golden(decode(blob, path), path), []
    except SpecgenError as error:
        return None, [f"the {which} version cannot be read: {error.message}"]

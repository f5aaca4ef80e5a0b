"""Two suites to the jobs that were added, removed and changed, and what they cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.diff.coverage import Untested, lost_flags, new_flags
from specgen.diff.fields import FieldChange, JobComparer
from specgen.diff.pairing import Pair, pair_jobs
from specgen.diff.renames import moved_jobs
from specgen.diff.revision import past_suite
from specgen.diff.stale import StaleGolden, stale_golden
from specgen.files import git
from specgen.frameworks.megatron.source import ARGUMENTS
from specgen.recipes.job import Job
from specgen.recipes.selection import Selection
from specgen.suite import dependencies
from specgen.suite.inventory import lost_jobs
from specgen.suite.suite import Suite


class JobDifference(NamedTuple):
    """A job that differs."""

    old: Job | None
    new: Job | None
    changes: list[FieldChange]
    stops: str | None
    """Why it no longer runs where it did."""
    starts: str | None
    never_runs: str | None = None
    """Why it does not start after all."""

    @property
    def job(self) -> Job:
        job = self.new or self.old
        assert job is not None
        return job

    @property
    def kind(self) -> str:
        return "changed" if self.old and self.new else "added" if self.new else "removed"

    @property
    def renamed(self) -> bool:
        return self.old is not None and any(
            self.old.text(key) != self.job.text(key) for key in ("model", "test_case")
        )


class ScopeHours(NamedTuple):
    """The GPU-hours of a scope's enabled jobs, by their time limits."""

    scope: str
    old: float
    new: float


class Difference(NamedTuple):
    commit: str
    entries: list[JobDifference]
    hours: list[ScopeHours]
    unchecked: Mapping[str, str]
    """Path to the reason why it could not be compared."""
    compared: int
    """How many jobs of either revision were selected."""
    stale: list[StaleGolden]
    untested: Sequence[Untested] = ()


def compare_with(
    present: Suite, commit: str, filters: Selection, overrides: Mapping[str, str]
) -> Difference:
    """Compare the suite with a commit. A job counts if either revision selects it."""
    # The jobs of a broken recipe would look removed, so it stops the comparison here.
    present.select(filters, include_disabled=True)
    with past_suite(present, commit, overrides) as past:
        if not (past.has_recipes or present.has_recipes):
            raise present.project.no_recipes()
        found = _compare(past, present, commit, filters)
        # A job whose config cannot be read would seem to pass no flag.
        changed = [] if found.unchecked else [each.old for each in found.entries if each.old]
        untested = lost_flags(past, changed, present)
    try:
        untested += new_flags(present, commit)
    except SpecgenError as error:
        found = found._replace(unchecked={**found.unchecked, ARGUMENTS: error.message})
    return found._replace(untested=untested)


def _compare(past: Suite, present: Suite, commit: str, filters: Selection) -> Difference:
    moved, scopes = moved_jobs(past, present, commit), present.project.settings.scopes
    chosen_old, chosen_new = _selected(past, filters), _selected(present, filters)
    # What a recipe held when it was broken is unknown, so its jobs cannot be called added.
    pairs = [
        (old, new)
        for old, new in pair_jobs(past.jobs, present.jobs, scopes, moved)
        if (old and old.id in chosen_old) or (new and new.id in chosen_new)
        if old or (new and new.recipe not in past.broken)
    ]
    comparer = JobComparer(past, present)
    dropped = {each.job.id: each.reason.message for each in present.dropped}
    lost, entries = (lost_jobs(past), lost_jobs(present)), []
    for old, new in pairs:
        changes = comparer.changes(old, new) if old and new else []
        entry = JobDifference(old, new, changes, _stops((old, new), dropped), _starts((old, new)))
        entry = _as_the_parser_runs(entry, *lost)
        if changes or entry.stops or entry.starts or entry.never_runs or entry.kind != "changed":
            entries.append(entry)
    before = _seconds(past, (old for old, _ in pairs if old and old.id in chosen_old), lost[0])
    after = _seconds(present, (new for _, new in pairs if new and new.id in chosen_new), lost[1])
    hours = [ScopeHours(s, before[s] / 3600, after[s] / 3600) for s in sorted({*before, *after})]
    unchecked = {
        path: f"it cannot be read at the old revision: {found[0].message}"
        for path, found in past.broken.items()
    }
    if not past.has_recipes:
        reason = "the old revision has no recipe where they are now, so every job counts as added"
        unchecked[min(present.recipes)] = reason
    stale = _stale(past, present, commit, entries)
    return Difference(commit, entries, hours, unchecked | comparer.unchecked, len(pairs), stale)


def _stale(
    past: Suite, present: Suite, commit: str, entries: list[JobDifference]
) -> list[StaleGolden]:
    edited = [
        (old, new)
        for old, new, changes, *_ in entries
        if old and new and any(change.section == "arguments" for change in changes)
        if past.files(old).golden == present.files(new).golden
    ]
    if not edited:
        return []
    root = present.project.root
    files = dependencies.Change(root, git.changed_files(root, commit) + git.untracked_files(root))
    found = (stale_golden(present, new, past.arguments(old), files) for old, new in edited)
    return list(filter(None, found))


def _selected(suite: Suite, filters: Selection) -> set[str]:
    return {job.id for job in suite.matching(filters, include_disabled=True)}


def _stops(pair: Pair, dropped: Mapping[str, str]) -> str | None:
    old, new = pair
    if old is None or old.disabled:
        return None
    if new is None:
        return f"`drop_invalid` drops it: {dropped[old.id]}" if old.id in dropped else "removed"
    if new.disabled:
        moved = old.scope != new.scope
        return f"moved to the disabled scope {new.scope}" if moved else "its scope is now disabled"
    lost = _cadences_only_of(old, new)
    return lost and f"no longer in the cadence {lost}"


def _starts(pair: Pair) -> str | None:
    old, new = pair
    if new is None or new.disabled:
        return None
    if old is None:
        return "added"
    if old.disabled:
        moved = old.scope != new.scope
        return f"moved from the disabled scope {old.scope}" if moved else "its scope is now enabled"
    gained = _cadences_only_of(new, old)
    return gained and f"now in the cadence {gained}"


def _as_the_parser_runs(
    entry: JobDifference, before: Mapping[str, str], now: Mapping[str, str]
) -> JobDifference:
    """Correct the entry by the jobs that the harness's own parser loses in each revision."""
    old, new = (job if job and not job.disabled else None for job in (entry.old, entry.new))
    if new and new.id in now:
        if old and old.id not in before:
            return entry._replace(stops=now[new.id], starts=None)
        return entry._replace(stops=None, starts=None, never_runs=entry.starts and now[new.id])
    if old and old.id in before:
        return entry._replace(stops=None, starts="the parser now reads it" if new else None)
    return entry


def _cadences_only_of(job: Job, other: Job) -> str | None:
    return listing(c for c in job.spec["cadence"] if c not in other.spec["cadence"]) or None


def _seconds(suite: Suite, jobs: Iterable[Job], lost: Mapping[str, str]) -> Counter[str]:
    """GPU-seconds by scope, with an alias counted under the scope that it stands for."""
    scopes = suite.project.settings.scopes
    seconds: Counter[str] = Counter()
    for job in jobs:
        if not job.disabled and job.id not in lost:
            spent = job.nodes * suite.gpus_per_node(job) * job.time_limit
            seconds[scopes.canonical(job.scope or "")] += spent
    return seconds

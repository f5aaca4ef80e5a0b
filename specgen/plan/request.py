"""From the options that `plan`, `ci` and `run` share to the jobs that they ask for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import InvalidInput
from specgen.core.wording import listing
from specgen.plan.picking import Pick, Picker, Triggers, estimate, gpu_hours, split_evenly
from specgen.plan.tiers import PULL_REQUEST, choose_tier
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.selection import Selection
from specgen.suite.suite import Suite

Tell = Callable[[str], None]


class Request(NamedTuple):
    """What the plan options said."""

    triggers: Triggers
    shard: tuple[int, int] | None
    max_gpu_hours: float | None
    durations: Path | None


class Picked(NamedTuple):
    picks: list[Pick]
    """In the suite's order. Each has its job, reason, estimated seconds and GPUs per node."""
    failed: bool
    """A typo left nothing to test, or the picks are over budget. The user has been told."""
    picker: Picker
    left_out: list[Pick]
    """The selected jobs that no label and no change needs. Empty for a shard."""


def pick_jobs(
    suite: Suite, filters: Selection, overrides: Mapping[str, str], request: Request, tell: Tell
) -> Picked:
    changed = [path for word in request.triggers.changed for path in _paths(word, tell)]
    triggers = request.triggers._replace(changed=_files(suite.project, changed))
    picker = Picker(suite, triggers, filters, overrides)
    for note in (*picker.notes, *_unknown_scopes(suite)):
        tell(note)
    durations = _durations(suite, request.durations, tell)
    candidates = [_pick(picker, job, overrides, durations) for job in picker.candidates(filters)]
    picks = [pick for pick in candidates if pick.reason]
    left_out = [] if request.shard else [pick for pick in candidates if not pick.reason]
    if faults := [fault for pick in picks for fault in suite.faults.get(pick.job.id, ())]:
        raise InvalidInput(list(dict.fromkeys(faults)))
    nothing_selected = any(filters.values()) and not (picks or suite.select(filters))
    if picker.tier and not nothing_selected:
        nothing_selected = any(filters.values()) and not candidates
        tell(_tier_text(picker.tier.name, len(candidates), picker.beyond_tier(filters)))
    elif _may_mean_a_tier(picker, filters):
        tell("note: this picks among all scopes; add --event pull_request for what CI would pick")
    if picker.misspelled and not picks:
        label = picker.misspelled[0]
        tell(f"nothing is picked; if {label!r} is not a typo, give it an empty list under `labels`")
        nothing_selected = True
    if request.shard:
        index, count = request.shard
        shares = split_evenly(picks, count)
        picks = shares[index - 1] if index <= len(shares) else []
    failed = nothing_selected or over_budget(picks, request.max_gpu_hours, tell)
    return Picked(picks, failed, picker, left_out)


def _pick(
    picker: Picker, job: Job, overrides: Mapping[str, str], durations: Mapping[str, float]
) -> Pick:
    """Apply the tier's time limit and options. The reason is empty if nothing picks the job."""
    limit, options = picker.tier_options(job)
    if limit and "time_limit" not in overrides:
        job = job._replace(spec={**job.spec, "time_limit": limit})
        options = (f"--set=time_limit={limit}", *options)
    pick = estimate(picker.suite, job, picker.reason(job) or "", durations)
    return pick._replace(run_options=options)


def _may_mean_a_tier(picker: Picker, filters: Selection) -> bool:
    triggers = picker.triggers
    if not triggers.given or triggers.labels or triggers.event or filters.get("scope"):
        return False
    return choose_tier(picker.suite, PULL_REQUEST, (), filters) is not None


def _tier_text(name: str, count: int, beyond: Sequence[str]) -> str:
    text = f"the tier {name} has {count:,} of the selected jobs"
    return text + (f"; it leaves out {listing(beyond, 3)}, whose files changed" if beyond else "")


def _unknown_scopes(suite: Suite) -> list[str]:
    """Return a note for each unknown scope, because its jobs are in no plan."""
    known = suite.project.settings.scopes.vocabulary
    if known is None:
        return []
    used = {job.scope for job in suite.jobs if job.scope and not job.disabled}
    return [
        f"note: a recipe has the unknown scope {scope!r}; `specgen validate` says where"
        for scope in sorted(used.difference(known))
    ]


def _paths(word: str, tell: Tell) -> list[str]:
    """Split a list that was given as one value. Otherwise it would be matched as one path."""
    paths = [
        path
        for line in ([word] if os.path.lexists(word) else word.splitlines())
        for path in ([line] if os.path.lexists(line) else re.findall(r"[^,\s]+", line))
    ]
    if len(paths) > 1:
        tell(f"note: a value of --changed is read as {len(paths):,} paths: {listing(paths, 3)}")
    return paths or [word]


def _files(project: Project, paths: Sequence[str]) -> list[str]:
    """Make the paths relative to the project, and replace each folder by its files."""
    return [
        file
        for path in map(project.relative, paths)
        for file in project.glob(f"{glob.escape(path)}/**") or [path]
    ]


def _durations(suite: Suite, folder: Path | None, tell: Tell) -> Mapping[str, float]:
    if folder is None:
        return {}
    from specgen.results.folder import read_durations

    durations = read_durations(folder)
    if not any(job.id in durations for job in suite.jobs):
        tell(f"{folder} holds the duration of none of these jobs; estimating by time limits")
    return durations


def over_budget(picks: Sequence[Pick], budget: float | None, tell: Tell) -> bool:
    hours = gpu_hours(picks)
    if budget is None or hours <= budget:
        return False
    tell(f"over budget: {hours:,.2f} GPU-hours, and --max-gpu-hours is {budget:g}")
    return True

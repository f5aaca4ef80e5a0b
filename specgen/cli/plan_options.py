"""The options that pick jobs by labels and changes. `plan`, `ci` and `run` share them."""

from __future__ import annotations

import glob
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from specgen.cli.options import Choice, say, selected_jobs
from specgen.core.diagnostics import InvalidInput
from specgen.plan.picking import Pick, Picker, Triggers, estimate, gpu_hours, split_evenly
from specgen.project.project import Project
from specgen.suite.suite import Suite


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
    """The filters select nothing, or the picks are over budget. Stderr has been told."""
    picker: Picker
    durations: Mapping[str, float]


def _shard(context: click.Context, option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def _hours(context: click.Context, option: object, hours: float | None) -> float | None:
    if hours is not None and not (math.isfinite(hours) and hours >= 0):
        raise click.BadParameter(f"{hours} is not a number of hours")
    return hours


_OPTIONS = (
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="NAME",
        help="Pick the groups that this label names. Repeats, and takes comma lists.",
    ),
    click.option(
        "--changed",
        multiple=True,
        type=click.Path(readable=False),
        metavar="PATH",
        help="Pick the jobs that a change of this file affects. Repeats.",
    ),
    click.option(
        "--changed-since",
        metavar="REV",
        help="Pick the jobs affected by what changed since the merge base with REV.",
    ),
    click.option(
        "--shard",
        metavar="I/N",
        callback=_shard,
        help="Keep the I-th of N shares of about equal duration.",
    ),
    click.option(
        "--max-gpu-hours",
        type=float,
        metavar="HOURS",
        callback=_hours,
        help="Fail if the picked jobs are estimated to take more.",
    ),
    click.option(
        "--durations",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Estimate by the results of a past `run --out DIR`, not by time limits.",
    ),
)


def plan_options(function: Callable[..., int]) -> Callable[..., int]:
    """Adds --label and its kin, and passes them as one argument, `request`."""

    @wraps(function)
    def command(**options: Any) -> int:
        triggers = Triggers(*map(options.pop, Triggers._fields))
        request = Request(triggers, *map(options.pop, Request._fields[1:]))
        return function(request=request, **options)

    decorated: Callable[..., int] = command
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def picked_jobs(suite: Suite, choice: Choice, request: Request) -> Picked:
    """The jobs to run. No picks without `failed` is a normal result: the change needs none."""
    selected = selected_jobs(suite, choice)
    triggers = request.triggers._replace(changed=_files(suite.project, request.triggers.changed))
    picker = Picker(suite, triggers, choice.overrides)
    for note in (*picker.notes, *_unknown_scopes(suite)):
        say(note)
    durations = _durations(suite, request.durations)
    picks = [estimate(suite, job, why, durations) for job, why in picker.picked(choice.filters)]
    if faults := [fault for pick in picks for fault in suite.faults.get(pick.job.id, ())]:
        raise InvalidInput(list(dict.fromkeys(faults)))
    nothing_selected = not (selected or picks) and choice.narrows
    if request.shard:
        index, count = request.shard
        shares = split_evenly(picks, count)
        picks = shares[index - 1] if index <= len(shares) else []
    failed = nothing_selected or _over_budget(picks, request.max_gpu_hours)
    return Picked(picks, failed, picker, durations)


def _unknown_scopes(suite: Suite) -> list[str]:
    """A misspelt scope takes its job out of every plan, and so out of every check in a run."""
    known = suite.project.settings.scopes.vocabulary
    if known is None:
        return []
    used = {job.scope for job in suite.jobs if job.scope and not job.disabled}
    return [
        f"note: a recipe has the unknown scope {scope!r}; `specgen validate` says where"
        for scope in sorted(used.difference(known))
    ]


def _files(project: Project, paths: Sequence[str]) -> list[str]:
    """Relative to the project. A folder stands for the files in it."""
    if "" in paths:
        raise click.BadParameter("the path is empty", param_hint="--changed")
    return [
        file
        for path in map(project.relative, paths)
        for file in project.glob(f"{glob.escape(path)}/**") or [path]
    ]


def _durations(suite: Suite, folder: Path | None) -> Mapping[str, float]:
    if folder is None:
        return {}
    from specgen.results.folder import read_durations

    durations = read_durations(folder)
    if not any(job.id in durations for job in suite.jobs):
        say(f"{folder} holds the duration of none of these jobs; estimating by time limits")
    return durations


def _over_budget(picks: Sequence[Pick], budget: float | None) -> bool:
    hours = gpu_hours(picks)
    if budget is None or hours <= budget:
        return False
    say(f"over budget: {hours:,.2f} GPU-hours, and --max-gpu-hours is {budget:g}")
    return True

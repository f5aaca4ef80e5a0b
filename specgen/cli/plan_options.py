"""The options that pick jobs by labels and changes. `plan`, `ci` and `run` share them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from specgen.cli.options import Choice, say, selected_jobs, with_options
from specgen.plan.picking import Triggers
from specgen.plan.request import Picked, Request, pick_jobs
from specgen.plan.tiers import EVENTS
from specgen.suite.suite import Suite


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
        help="Pick the groups that this label names. Repeatable, and takes comma lists.",
    ),
    click.option(
        "--changed",
        multiple=True,
        type=click.Path(readable=False),
        metavar="PATH",
        help="Pick the jobs that a change of this file affects. Repeatable.",
    ),
    click.option(
        "--changed-since",
        metavar="REV",
        help="Pick the jobs affected by what changed since the merge base with REV.",
    ),
    click.option(
        "--event",
        type=click.Choice(EVENTS),
        help="Pick only the jobs that `tiers` in specgen.yaml allows for this CI event.",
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
        help="Fail if the picked jobs are estimated to cost more GPU-hours than this.",
    ),
    click.option(
        "--durations",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Take the jobs' times from an earlier `run --out DIR`, not from their time limits.",
    ),
)


def plan_options(function: Callable[..., int]) -> Callable[..., int]:
    """Adds --label and the related options, and passes them as one argument, `request`."""

    @wraps(function)
    def command(**options: Any) -> int:
        triggers = Triggers(*map(options.pop, Triggers._fields))
        request = Request(triggers, *map(options.pop, Request._fields[1:]))
        return function(request=request, **options)

    return with_options(command, *_OPTIONS)


def picked_jobs(suite: Suite, choice: Choice, request: Request) -> Picked:
    """The jobs to run. No picks without `failed` is a normal result: the change needs none."""
    selected_jobs(suite, choice)  # Says which filter matches nothing.
    if "" in request.triggers.changed:
        raise click.BadParameter("the path is empty", param_hint="--changed")
    return pick_jobs(suite, choice.filters, choice.overrides, request, say)

"""What one run of a pipeline does: the jobs that its labels let through, on their runners."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from specgen.ci.settings import CiSettings
from specgen.ci.units import Unit, make_units
from specgen.core.wording import plural
from specgen.plan.groups import split_labels
from specgen.plan.picking import gpu_hours
from specgen.plan.request import Picked, Request, Tell, over_budget
from specgen.plan.runners import read_runners
from specgen.plan.schedule import one_per_runner, packed
from specgen.render.settings import PORT_POOL, read_launcher, read_run
from specgen.suite.suite import Suite


class Packing(NamedTuple):
    together: bool
    smallest: bool
    most: int
    """CI jobs in one pipeline."""


class Plan(NamedTuple):
    units: list[Unit]
    waiting: int
    """The picked jobs that the gate keeps from running. A pipeline with any must not pass."""
    gate: Sequence[str]
    options: list[str]
    """The words that this run's labels add to `specgen run`."""

    @property
    def totals(self) -> str:
        picks = [pick for unit in self.units for pick in unit.picks]
        jobs, hours = plural(len(picks), "job"), gpu_hours(picks)
        return f"{jobs} in {plural(len(self.units), 'CI job')}, {hours:,.2f} GPU-hours"

    @property
    def waiting_text(self) -> str:
        labels = " or ".join(self.gate)
        return f"{plural(self.waiting, 'job')} will not run without the label {labels}"


def plan_pipeline(
    suite: Suite,
    request: Request,
    settings: CiSettings,
    packing: Packing,
    pick: Callable[[Request], Picked],
    tell: Tell,
    added: str | None = None,
) -> Plan | None:
    """Plans one run. None, after saying why, if it would leave a job out or break the budget.

    `added` holds the labels that were just added, where the CI system tells them.
    """
    known = [*settings.gate, *settings.ungated_labels, *settings.label_options]
    labels = split_labels(request.triggers.labels, known)
    picked = pick(request._replace(max_gpu_hours=None))
    picks = picked.picks
    # A label that is left over from before a push approved other code.
    approving = labels
    if added is not None and not settings.keep_approval:
        approving = [label for label in split_labels([added], known) if label in labels]
    # The gate is for pull requests, which alone give --label, if only with an empty list.
    if settings.gate and request.triggers.labels and set(approving).isdisjoint(settings.gate):
        ungated = [label for label in approving if label in settings.ungated_labels]
        allowed = picked.picker.labelled(ungated)
        picks = [each for each in picks if each.job.id in allowed]
    runners = read_runners(suite.project.settings)
    if packing.together:
        schedule = packed(picks, runners, smallest=packing.smallest)
    else:
        schedule = one_per_runner(picks, runners)
    for each, problem in schedule.unplaced:
        tell(f"{each.job.id} cannot fit: {problem}")
    if picked.failed or over_budget(picks, request.max_gpu_hours, tell) or schedule.unplaced:
        return None
    by_label = settings.label_options
    options = [word for label in by_label if label in labels for word in by_label[label]]
    units = [
        unit._replace(minutes=_timeout(suite, settings, unit, options))
        for unit in make_units(schedule.lanes, packing.most)
    ]
    plan = Plan(units, len(picked.picks) - len(picks), settings.gate, options)
    tell(plan.totals)
    if plan.waiting:
        tell(plan.waiting_text)
    return plan


def _timeout(suite: Suite, settings: CiSettings, unit: Unit, options: Sequence[str]) -> int:
    """Return a CI job's timeout in minutes. Its tests may have to run one after another."""
    ports = sum(read_run(suite.project.settings, pick.job).ports for pick in unit.picks)
    words = [*unit.options, *settings.run_options, *options]
    limited = any(word.startswith("--gpus") for word in words) or ports > len(PORT_POOL)
    serial = suite.project.settings.container_only and not read_launcher(suite.project.settings)
    seconds = unit.longest_seconds(side_by_side=not (limited or serial))
    return math.ceil(seconds / 60) + settings.spare_minutes

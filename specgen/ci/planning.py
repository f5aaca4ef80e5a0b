"""What one run of a pipeline does: the jobs that its labels let through, on their runners."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from specgen.ci.settings import CiSettings
from specgen.ci.units import Unit, make_units
from specgen.core.wording import plural
from specgen.plan.groups import split_labels
from specgen.plan.picking import gpu_hours
from specgen.plan.request import Picked, Request, Tell, over_budget
from specgen.plan.runners import read_runners
from specgen.plan.schedule import apart, packed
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
) -> Plan | None:
    """None, after saying why, where a pipeline would leave a job out or break the budget."""
    known = [*settings.gate, *settings.ungated_labels, *settings.label_options]
    labels = split_labels(request.triggers.labels, known)
    picked = pick(request._replace(max_gpu_hours=None))
    picks = picked.picks
    # The gate is for pull requests, which alone give --label, if only with an empty list.
    if settings.gate and request.triggers.labels and set(labels).isdisjoint(settings.gate):
        ungated = [label for label in labels if label in settings.ungated_labels]
        allowed = picked.picker.labelled(ungated)
        picks = [each for each in picks if each.job.id in allowed]
    runners = read_runners(suite.project.settings)
    if packing.together:
        schedule = packed(picks, runners, smallest=packing.smallest)
    else:
        schedule = apart(picks, runners)
    for each, problem in schedule.unplaced:
        tell(f"{each.job.id} cannot fit: {problem}")
    if picked.failed or over_budget(picks, request.max_gpu_hours, tell) or schedule.unplaced:
        return None
    by_label = settings.label_options
    options = [word for label in by_label if label in labels for word in by_label[label]]
    units = make_units(schedule.lanes, packing.most)
    plan = Plan(units, len(picked.picks) - len(picks), settings.gate, options)
    tell(plan.totals)
    if plan.waiting:
        tell(plan.waiting_text)
    return plan

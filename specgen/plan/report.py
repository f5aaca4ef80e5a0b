"""A schedule as `plan` prints it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from specgen.core.wording import duration, plural, printable
from specgen.output.terminal import Paint, table
from specgen.plan.packing import Slot
from specgen.plan.picking import Pick, gpu_hours
from specgen.plan.schedule import Lane, Schedule
from specgen.plan.why import Answer

_BAR = 20


class Cost(NamedTuple):
    jobs: int
    gpu_hours: float
    all_jobs: int
    all_gpu_hours: float

    @property
    def saving(self) -> float:
        return 1 - self.gpu_hours / self.all_gpu_hours if self.all_gpu_hours else 0.0


def cost(picks: Sequence[Pick], rest: Sequence[Pick]) -> Cost:
    """Compares the picks with the whole selection, of which `rest` is left out."""
    return Cost(len(picks), gpu_hours(picks), len(picks) + len(rest), gpu_hours([*picks, *rest]))


def plan_document(schedule: Schedule, cost: Cost) -> dict[str, Any]:
    lanes = schedule.lanes
    return {
        "runner": lanes[0].runner.name if len(lanes) == 1 else None,
        "runners": [
            {
                "name": lane.runner.name,
                "platform": lane.platform,
                "nodes": lane.runner.nodes,
                "gpus": lane.runner.gpus,
                "seconds": lane.seconds,
            }
            for lane in lanes
        ],
        "jobs": [
            {
                **_job(slot.pick),
                "runner": lane.runner.name,
                "devices": slot.devices,
                "start": slot.start,
                "end": slot.end,
            }
            for lane in lanes
            for slot in lane.slots
        ],
        "unplaced": [{**_job(pick), "problem": problem} for pick, problem in schedule.unplaced],
        "seconds": schedule.seconds,
        "gpu_hours": round(cost.gpu_hours, 4),
        "all_gpu_hours": round(cost.all_gpu_hours, 4),
        "saving": round(cost.saving, 4),
    }


def _job(pick: Pick) -> dict[str, Any]:
    job = pick.job
    return {
        "id": job.id,
        "name": job.name,
        "reason": pick.reason,
        "platform": job.platform,
        "nodes": job.nodes,
        "gpus": pick.gpus,
    }


def plan_text(schedule: Schedule, cost: Cost, paint: Paint) -> str:
    seconds = schedule.seconds
    lines = [line for lane in schedule.lanes for line in (*_lane(lane, seconds, paint), "")]
    if schedule.unplaced:
        rows = [(pick.job.id, problem) for pick, problem in schedule.unplaced]
        lines += [*table(("CANNOT FIT", "WHY"), rows, paint=paint), ""]
    total = f"{cost.jobs:,} of {plural(cost.all_jobs, 'job')}, {cost.gpu_hours:,.2f} GPU-hours"
    if not cost.jobs:
        total = f"nothing to run: {total}"
    if cost.saving:
        share = min(cost.saving, 0.99) if cost.gpu_hours else 1
        total += f"; saves {share:.0%} of the {cost.all_gpu_hours:,.2f} that all would take"
    return "\n".join([*lines, total])


def _lane(lane: Lane, seconds: int, paint: Paint) -> list[str]:
    """Print one runner's jobs. `seconds` is the width of the timeline, which all lanes share."""
    title = f"{lane.platform} on {lane.runner.title}" if lane.platform else lane.runner.title
    title += f": {plural(len(lane.slots), 'job')} in {duration(lane.seconds)}"
    rows = [
        (
            _bar(slot, seconds),
            duration(slot.start),
            duration(slot.end),
            _ranges(slot.devices),
            slot.pick.job.id,
            slot.pick.reason,
        )
        for slot in lane.slots
    ]
    header = ("TIMELINE", "START", "END", "DEVICES", "JOB", "WHY")
    return [paint(printable(title), "cyan"), *table(header, rows, right=header[1:3], paint=paint)]


def _bar(slot: Slot, seconds: int) -> str:
    first = slot.start * _BAR // seconds
    filled = max(1, slot.end * _BAR // seconds - first)
    return ("." * first + "#" * filled).ljust(_BAR, ".")


def _ranges(devices: Sequence[int]) -> str:
    """Write device numbers as ranges, such as `0-3,6`."""
    runs = (
        [device for _, device in run]
        for _, run in groupby(enumerate(devices), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs) or "-"


def answers_text(answers: Sequence[Answer]) -> str:
    lines = []
    for answer in answers:
        lines.append(f"{answer.id} is {'picked' if answer.picked else 'left out'}")
        lines += [f"  {printable(reason)}" for reason in answer.reasons]
    return "\n".join(lines)

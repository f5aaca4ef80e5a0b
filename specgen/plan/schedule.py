"""Picked jobs to runners: one runner for each platform, or the right size for each job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from specgen.core.grouping import grouped
from specgen.plan.packing import Slot, length, pack
from specgen.plan.picking import Pick
from specgen.plan.runners import Runner, usable_runners, why_no_runner


class Lane(NamedTuple):
    """A runner and what it runs, all of one platform."""

    platform: str | None
    runner: Runner
    slots: list[Slot]

    @property
    def seconds(self) -> int:
        return length(self.slots)


class Unplaced(NamedTuple):
    pick: Pick
    problem: str


class Schedule(NamedTuple):
    """The lanes, which run side by side, and the jobs that fit no runner."""

    lanes: list[Lane]
    unplaced: list[Unplaced]

    @property
    def seconds(self) -> int:
        return max((lane.seconds for lane in self.lanes), default=0)


def packed(
    picks: Sequence[Pick],
    runners: Sequence[Runner],
    asked: Runner | None = None,
    *,
    smallest: bool = False,
) -> Schedule:
    """Pack each platform's jobs on a runner: the fastest, or with `smallest` the smallest."""
    schedule = Schedule([], [])
    for platform, same in grouped((pick.job.platform, pick) for pick in picks).items():
        choices = usable_runners(runners, asked, platform, same)
        left = _placeable(same, choices, schedule)
        # A second lane is needed only where no runner is both the widest and the tallest.
        while left:
            lane = (_smallest_lane if smallest else _fastest_lane)(platform, left, choices)
            schedule.lanes.append(lane)
            left = [pick for pick in left if not lane.runner.holds(pick)]
    return schedule


def one_per_runner(picks: Sequence[Pick], runners: Sequence[Runner]) -> Schedule:
    """Each job alone on the smallest runner that holds it. Jobs with the same lock share one."""
    schedule = Schedule([], [])
    together = grouped(((pick.lock, None if pick.lock else pick.job.id), pick) for pick in picks)
    for same in together.values():
        alone = packed(same, runners, smallest=True)
        schedule.lanes.extend(alone.lanes)
        schedule.unplaced.extend(alone.unplaced)
    return schedule


def _placeable(picks: Sequence[Pick], runners: Sequence[Runner], schedule: Schedule) -> list[Pick]:
    """Return the picks that fit a runner, and add the others to `schedule.unplaced`."""
    fitting = []
    for pick in picks:
        if any(runner.holds(pick) for runner in runners):
            fitting.append(pick)
        else:
            schedule.unplaced.append(Unplaced(pick, why_no_runner(pick, runners)))
    return fitting


def _smallest_lane(platform: str | None, picks: Sequence[Pick], runners: Sequence[Runner]) -> Lane:
    """Pack on the smallest of the runners that can hold the most jobs, one after another."""
    runner = max(runners, key=lambda runner: sum(map(runner.holds, picks)))
    return Lane(platform, runner, pack([pick for pick in picks if runner.holds(pick)], runner))


def _fastest_lane(platform: str | None, picks: Sequence[Pick], runners: Sequence[Runner]) -> Lane:
    """Pack on the smallest runner that holds all jobs at once, or else on the largest."""
    needed = sum(pick.job.nodes * pick.gpus for pick in picks)
    for runner in runners:
        if needed <= runner.size[0] and all(map(runner.holds, picks)):
            slots = pack(picks, runner)
            if slots[-1].start == 0:
                return Lane(platform, runner, slots)
    runner = max(runners, key=lambda runner: (sum(map(runner.holds, picks)), runner.size))
    return Lane(platform, runner, pack([pick for pick in picks if runner.holds(pick)], runner))

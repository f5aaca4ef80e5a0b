"""The CI jobs of a pipeline. Each runs one test, or several."""

from __future__ import annotations

import heapq
import re
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.grouping import grouped
from specgen.core.wording import plural
from specgen.plan.picking import Pick, split_evenly
from specgen.plan.runners import Runner
from specgen.plan.schedule import Lane


class Unit(NamedTuple):
    """One CI job. `name` is unique, and safe as a job name, an artifact name and a shell word."""

    name: str
    platform: str | None
    runner: Runner
    executor: str
    options: tuple[str, ...]
    """The words that the tier gives to `specgen run`, the same for all its tests."""
    picks: Sequence[Pick]
    minutes: int = 0
    """Its timeout. That is a backstop, since `specgen run` enforces each test's own limit."""

    @property
    def ids(self) -> str:
        return ",".join(pick.job.id for pick in self.picks)

    @property
    def allow_failure(self) -> bool:
        return all(pick.job.allow_failure for pick in self.picks)

    @property
    def labels(self) -> list[str]:
        """The runner's labels. Empty where the project lists no runners."""
        return list(self.runner.labels or filter(None, [self.runner.name]))

    def longest_seconds(self, *, side_by_side: bool) -> int:
        """The most time that its tests can take, in whichever order they start and end."""
        total, gpus = sum(pick.job.time_limit for pick in self.picks), self.runner.gpus
        if not side_by_side or self.executor != "local":
            return total
        if any(pick.lock or not pick.gpus for pick in self.picks):
            return total
        longest = {p.gpus: p.job.time_limit for p in sorted(self.picks, key=_limit)}
        if sum(pick.gpus for pick in self.picks) <= gpus:
            return max(longest.values())
        # A test waits only while the others keep at least `busy` GPUs, which leaves it too few.
        ends = []
        for width, limit in longest.items():
            busy = gpus - width + 1
            work = sum(_limit(pick) * min(pick.gpus, busy) for pick in self.picks)
            ends.append(limit + -(-(work - limit * min(width, busy)) // busy))
        return max(ends)


def _limit(pick: Pick) -> int:
    return pick.job.time_limit


def make_units(lanes: Sequence[Lane], most: int) -> list[Unit]:
    """Make a CI job of each lane. Past `most`, bundle the lanes that need the same machine."""
    units = [unit for lane in lanes for unit in _units(lane)]
    if len(units) > most:
        # Bundling would part the jobs that share a lock.
        locked = [unit for unit in units if any(pick.lock for pick in unit.picks)]
        free = [unit for unit in units if not any(pick.lock for pick in unit.picks)]
        if len(locked) >= most:
            raise over_limit(f"the jobs have more locks than the {most} jobs of a pipeline")
        units = locked + _bundled(free, most - len(locked))
    for unit in units:
        if len(unit.ids) > limits.JOB_LIST_BYTES:
            message = f"one CI job would run {len(unit.picks):,} tests, and their ids pass the "
            raise over_limit(message + f"limit of {limits.JOB_LIST_BYTES:,} characters")
    return [unit._replace(name=_name(unit, number)) for number, unit in enumerate(units, 1)]


def over_limit(message: str) -> SpecgenError:
    return SpecgenError(message, hint="select fewer jobs, or split them with --shard I/N")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:100]


def _units(lane: Lane) -> list[Unit]:
    """Split a lane by the options of its tests, because one `specgen run` has one set of them."""
    executor = "slurm" if any(max(slot.nodes) > 0 for slot in lane.slots) else "local"
    alike = grouped((slot.pick.run_options, slot.pick) for slot in lane.slots)
    return [Unit("", lane.platform, lane.runner, executor, *each) for each in alike.items()]


def _name(unit: Unit, number: int) -> str:
    if len(unit.picks) == 1:
        return unit.picks[0].job.id
    where = slug(unit.runner.name or unit.platform or "")
    return " ".join(filter(None, [f"bundle {number}", where, f"({len(unit.picks)} jobs)"]))


def _bundled(units: Sequence[Unit], most: int) -> list[Unit]:
    kinds = grouped((unit._replace(picks=()), pick) for unit in units for pick in unit.picks)
    if len(kinds) > most:
        message = f"the jobs need {len(kinds):,} kinds of runner, and a pipeline holds at most "
        raise over_limit(message + plural(most, "job"))
    counts = _allot(list(kinds.values()), most)
    return [
        kind._replace(picks=share)
        for (kind, picks), count in zip(kinds.items(), counts, strict=True)
        for share in split_evenly(picks, count)
    ]


def _allot(kinds: Sequence[Sequence[Pick]], most: int) -> list[int]:
    """How many bundles each kind gets: one, and every further one where they are longest."""
    counts = [1] * len(kinds)
    totals = [sum(pick.seconds for pick in picks) for picks in kinds]
    longest = sorted((-float(total), kind) for kind, total in enumerate(totals))
    spare = most - len(kinds)
    while spare and longest:
        _, kind = heapq.heappop(longest)
        if counts[kind] < len(kinds[kind]):
            counts[kind] += 1
            spare -= 1
            heapq.heappush(longest, (-totals[kind] / counts[kind], kind))
    return counts

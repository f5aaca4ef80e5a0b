"""The CI jobs of a pipeline. Each runs one test, or several."""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.plan.picking import Pick, split_evenly
from specgen.plan.runners import Runner
from specgen.plan.schedule import Lane


class Unit(NamedTuple):
    """`name` is unique, and safe as a job name, an artifact name and a shell word."""

    name: str
    platform: str | None
    runner: Runner
    executor: str
    picks: Sequence[Pick]

    @property
    def ids(self) -> str:
        return ",".join(pick.job.id for pick in self.picks)

    @property
    def allow_failure(self) -> bool:
        return all(pick.job.allow_failure for pick in self.picks)

    @property
    def labels(self) -> list[str]:
        """Empty where the project lists no runners."""
        return list(self.runner.labels or filter(None, [self.runner.name]))

    def minutes(self, spare: int) -> int:
        """A backstop: `specgen run` enforces each job's own limit."""
        return math.ceil(sum(pick.job.time_limit for pick in self.picks) / 60) + spare


def make_units(lanes: Sequence[Lane], most: int) -> list[Unit]:
    """One for each lane. Past `most`, lanes that ask for the same machine are bundled."""
    units = [_unit(lane) for lane in lanes]
    if len(units) > most:
        units = _bundled(units, most)
    for unit in units:
        if len(unit.ids) > limits.JOB_LIST_BYTES:
            message = f"one CI job would run {len(unit.picks):,} tests, and their ids pass the "
            raise over_limit(message + f"limit of {limits.JOB_LIST_BYTES:,} characters")
    return [unit._replace(name=_name(unit, number)) for number, unit in enumerate(units, 1)]


def over_limit(message: str) -> SpecgenError:
    return SpecgenError(message, hint="select fewer jobs, or split them with --shard I/N")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:100]


def _unit(lane: Lane) -> Unit:
    executor = "slurm" if any(max(slot.nodes) > 0 for slot in lane.slots) else "local"
    return Unit("", lane.platform, lane.runner, executor, [slot.pick for slot in lane.slots])


def _name(unit: Unit, number: int) -> str:
    if len(unit.picks) == 1:
        return unit.picks[0].job.id
    where = slug(unit.runner.name or unit.platform or "")
    return " ".join(filter(None, [f"bundle {number}", where, f"({len(unit.picks)} jobs)"]))


def _bundled(units: Sequence[Unit], most: int) -> list[Unit]:
    kinds: dict[Unit, list[Pick]] = defaultdict(list)
    for unit in units:
        kinds[unit._replace(picks=())] += unit.picks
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

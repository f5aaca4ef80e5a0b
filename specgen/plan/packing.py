"""Gives each job its GPUs and its start on one runner."""

from __future__ import annotations

import heapq
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from specgen.plan.picking import Pick
from specgen.plan.runners import Runner


class Slot(NamedTuple):
    pick: Pick
    start: int
    nodes: tuple[int, ...]
    devices: tuple[int, ...]
    """Numbered through the runner: on nodes of 8, the second node has 8 to 15."""

    @property
    def end(self) -> int:
        return self.start + self.pick.seconds


def pack(picks: Sequence[Pick], runner: Runner) -> list[Slot]:
    """Slots in order of start. The runner must hold each of the jobs.

    Longest first can leave wide jobs waiting while narrow ones trickle out, so the widest-first
    order is tried as well and kept where it ends sooner.
    """
    best = _schedule(picks, runner, lambda pick: (pick.seconds, pick.job.nodes, pick.gpus))
    if len({(pick.job.nodes, pick.gpus) for pick in picks}) > 1:
        other = _schedule(picks, runner, lambda pick: (pick.job.nodes, pick.gpus, pick.seconds))
        if (length(other), other[-1].start > 0) < (length(best), best[-1].start > 0):
            return other
    return best


def length(slots: Sequence[Slot]) -> int:
    return max((slot.end for slot in slots), default=0)


def _schedule(
    picks: Sequence[Pick], runner: Runner, priority: Callable[[Pick], tuple[int, ...]]
) -> list[Slot]:
    """Whenever GPUs are free, start the first job in line that fits them."""
    # One line per size and lock, so that backfill looks at heads only.
    lines: dict[tuple[int, int, str | None], deque[tuple[int, Pick]]] = defaultdict(deque)
    for rank, pick in enumerate(sorted(picks, key=priority, reverse=True)):
        lines[pick.job.nodes, pick.gpus, pick.lock].append((rank, pick))
    machine, now = _Machine(runner), 0
    slots: list[Slot] = []
    running: list[tuple[int, int]] = []
    while lines:
        heads = [(line[0][0], size) for size, line in lines.items() if machine.has_room(*size)]
        if heads:
            _, size = min(heads)
            slot = machine.start(lines[size].popleft()[1], now)
            if not lines[size]:
                del lines[size]
            heapq.heappush(running, (slot.end, len(slots)))
            slots.append(slot)
            continue
        now = running[0][0]
        while running and running[0][0] == now:
            machine.finish(slots[heapq.heappop(running)[1]])
    return slots


class _Machine:
    """Free GPUs. A node without any counts as one place, for jobs that take whole nodes."""

    def __init__(self, runner: Runner) -> None:
        self.width = max(runner.gpus, 1)
        self.free = [self._all_of(node) for node in range(runner.nodes)]
        self.by_room = [(self.width, node) for node in range(runner.nodes)]
        self.locks: set[str | None] = set()

    def has_room(self, nodes: int, gpus: int, lock: str | None) -> bool:
        if lock and lock in self.locks:
            return False
        return self.by_room[-nodes][0] >= (self.width if nodes > 1 else gpus)

    def start(self, pick: Pick, now: int) -> Slot:
        self.locks.add(pick.lock)
        if pick.job.nodes == 1 and not pick.gpus:
            return Slot(pick, now, (0,), ())
        taken = self.width if pick.job.nodes > 1 else pick.gpus
        nodes, devices = [], []
        for _ in range(pick.job.nodes):
            # The fullest node that has room, which keeps whole nodes free.
            node = self.by_room[bisect_left(self.by_room, (taken, 0))][1]
            nodes.append(node)
            devices += self.free[node][: pick.gpus]
            self._set(node, self.free[node][taken:])
        return Slot(pick, now, tuple(nodes), tuple(devices))

    def finish(self, slot: Slot) -> None:
        self.locks.discard(slot.pick.lock)
        if len(slot.nodes) > 1:
            for node in slot.nodes:
                self._set(node, self._all_of(node))
        elif slot.devices:
            self._set(slot.nodes[0], sorted([*self.free[slot.nodes[0]], *slot.devices]))

    def _all_of(self, node: int) -> list[int]:
        return list(range(node * self.width, (node + 1) * self.width))

    def _set(self, node: int, free: list[int]) -> None:
        del self.by_room[bisect_left(self.by_room, (len(self.free[node]), node))]
        insort(self.by_room, (len(free), node))
        self.free[node] = free

"""Keeps count of tuples: the pairs, or triples, of values from different axes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations, product

from specgen.cover.solver import Solver, Values

_LANE = 16
_COUNT = (1 << _LANE) - 1
_CANDIDATES = 8


def _lanes(values: Iterable[int]) -> int:
    return sum(1 << value * _LANE for value in values)


def tuples_with(solver: Solver, values: Values, size: int) -> Iterator[Values]:
    """The tuples of that size that hold all of `values`."""
    taken = {solver.axis_of[value] for value in values}
    others = (each for axis, each in enumerate(solver.axes) if axis not in taken)
    for axes in combinations(others, size - len(values)):
        yield from (tuple(sorted(values + rest)) for rest in product(*axes))


class Missing:
    """The tuples that no combination holds yet.

    For each tuple less one value, an integer has a 16-bit lane for every value, which is 1 if that
    value completes a missing tuple. One addition then scores all the values at once.
    """

    def __init__(self, solver: Solver, strength: int) -> None:
        self.solver, self.strength = solver, strength
        axes = [_lanes(values) for values in solver.axes]
        every = sum(axes)
        self._rest = {
            part: every - sum(axes[solver.axis_of[value]] for value in part)
            for part in tuples_with(solver, (), strength - 1)
        }

    def discard(self, values: Values) -> None:
        """Mark all the tuples within `values` as covered."""
        keep = ~_lanes(values)
        for part in combinations(values, self.strength - 1):
            self._rest[part] &= keep

    def next(self) -> Values | None:
        """Return a missing tuple, from the values that have the most missing ones."""
        part = max(self._rest, key=lambda each: self._rest[each].bit_count())
        if not (rest := self._rest[part]):
            return None
        values = [v for v in range(len(self.solver.axis_of)) if rest >> v * _LANE & 1]
        return tuple(sorted((*part, self.solver.random.choice(values))))

    def best_around(self, fixed: Values) -> list[int]:
        return max(self._fill(fixed) for _ in range(_CANDIDATES))[1]

    def _fill(self, fixed: Values) -> tuple[int, list[int]]:
        """The other axes in random order, each with its best value. Also the tuples gained."""
        solver, random = self.solver, self.solver.random
        taken = {solver.axis_of[value] for value in fixed}
        free = [values for axis, values in enumerate(solver.axes) if axis not in taken]
        chosen: list[int] = []
        scores = mask = gained = 0
        for options in [*([value] for value in fixed), *random.sample(free, len(free))]:
            allowed = [value for value in options if solver.allows(value, mask)] or options
            gain, _, value = max(
                (scores >> v * _LANE & _COUNT, random.random(), v) for v in allowed
            )
            if self.strength == 2:
                scores += self._rest[value,]
            elif self.strength == 3:
                scores += sum(self._rest[(v, value) if v < value else (value, v)] for v in chosen)
            chosen.append(value)
            mask |= 1 << value
            gained += gain
        return gained, sorted(chosen)


def all_pairs(solver: Solver) -> Iterator[Values]:
    """Combinations that hold every pair between them, whether valid or not."""
    missing = Missing(Solver(list(map(len, solver.axes))), min(2, len(solver.axes)))
    while target := missing.next():
        yield (found := tuple(missing.best_around(target)))
        missing.discard(found)

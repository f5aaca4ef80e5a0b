"""Adds one valid combination at a time, each with as many missing tuples as it can take.

A tuple is a pair or a triple of values. The method is that of AETG (Cohen and others, 1997).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from specgen.cover.explorer import Explorer
from specgen.cover.solver import Proof, Solver, Values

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
        """All the tuples within `values`."""
        keep = ~_lanes(values)
        for part in combinations(values, self.strength - 1):
            self._rest[part] &= keep

    def next(self) -> Values | None:
        """One whose values have the most left to do."""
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


class Filled(NamedTuple):
    combinations: list[Values]
    impossible: dict[Values, Proof]
    """Tuples, or the part of one that no valid combination holds."""
    undecided: list[Values]


def fill(
    explorer: Explorer, strength: int, kept: Sequence[Values], suspects: Iterable[Values] = ()
) -> Filled:
    """`kept` may lack values for some axes, and comes first in the result, if still valid.

    `suspects` are tried first for a proof, so that no combination is shaped to gain them.
    """
    solver = explorer.solver
    missing, filled = Missing(solver, strength), Filled([], {}, [])

    def settle(found: Values | Proof | None) -> None:
        if isinstance(found, Proof):
            part = tuple(v for v in range(len(solver.axis_of)) if found.mask >> v & 1)
            filled.impossible[part] = found
            for each in tuples_with(solver, part, strength):
                missing.discard(each)
        elif found:
            filled.combinations.append(found)
            missing.discard(found)

    for values in suspects:
        if isinstance(proof := solver.complete(values, solver.any_combination()), Proof):
            settle(proof)
    for values in kept:
        if len(values) == len(solver.axes):
            settle(values if explorer.is_valid(values) else None)
        elif not isinstance(found := explorer.find(values, missing.best_around(values)), Proof):
            settle(found)
    while target := missing.next():
        settle(found := explorer.find(target, missing.best_around(target)))
        if found is None:
            filled.undecided.append(target)
            missing.discard(target)
    return filled

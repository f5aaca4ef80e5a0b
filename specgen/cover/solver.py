"""Completes a combination so that it avoids those that are known to be refused.

The values of all axes are numbered in one sequence, and a set of values is the bits of an integer.
The search is forward checking with conflict-directed backjumping (Prosser, 1993).
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

from specgen.core import limits

Values = tuple[int, ...]
"""In the order of the axes. A combination has one for every axis."""


def bits(values: Iterable[int]) -> int:
    return sum(1 << value for value in values)


class RefusedValues(NamedTuple):
    rule: str
    message: str


class Ban:
    """Refuses each combination that has one of the given values on each of the given axes."""

    def __init__(self, parts: Mapping[int, Sequence[int]], refusal: RefusedValues) -> None:
        self.parts, self.refusal = parts, refusal
        self.mask, self.size = sum(map(bits, parts.values())), len(parts)

    def matches(self, chosen: int) -> bool:
        return (self.mask & chosen).bit_count() == self.size


class Proof(NamedTuple):
    """Between them, the bans refuse every combination that holds the values in `mask`."""

    mask: int
    bans: dict[Ban, None]


class Solver:
    def __init__(self, sizes: Sequence[int]) -> None:
        ends = accumulate(sizes)
        self.axes = [range(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.axis_of = [axis for axis, values in enumerate(self.axes) for _ in values]
        self.random = Random(0)
        self.bans: dict[Ban, None] = {}
        self.by_value: list[list[Ban]] = [[] for _ in self.axis_of]

    def add(self, ban: Ban) -> None:
        self.bans[ban] = None
        for values in ban.parts.values():
            for value in values:
                self.by_value[value].append(ban)

    def remove(self, ban: Ban) -> None:
        del self.bans[ban]
        for values in ban.parts.values():
            for value in values:
                self.by_value[value].remove(ban)

    def allows(self, value: int, others: int) -> bool:
        """Whether no ban on `value` is met by it and the values of `others`."""
        chosen = others | 1 << value
        return all((ban.mask & chosen).bit_count() < ban.size for ban in self.by_value[value])

    def any_combination(self) -> Values:
        return tuple(map(self.random.choice, self.axes))

    def complete(
        self, fixed: Values, wanted: Sequence[int], ignored: Container[Ban] = ()
    ) -> Values | Proof | None:
        """A combination with the `fixed` values, near to `wanted`. None if it takes too long."""
        result = list(wanted)
        for value in fixed:
            result[self.axis_of[value]] = value
        if not self.bans:
            return tuple(result)
        banned: dict[int, Ban] = {}
        for ban in self.bans:
            if ban.size <= 1 and ban not in ignored:
                if not ban.size:
                    return Proof(0, {ban: None})
                banned |= {value: ban for values in ban.parts.values() for value in values}
        options = {}
        for axis in self.random.sample(range(len(result)), len(result)):
            values, first = self.axes[axis], result[axis]
            if first in fixed:
                options[axis] = [first]
            elif any(self.by_value[value] for value in values):
                others = [value for value in values if value != first]
                options[axis] = [first, *self.random.sample(others, len(others))]
        search = _Search(self, ignored, options, bits(fixed))
        try:
            proof = search.run(
                {a: _urgency(each, banned) for a, each in options.items()}, 0, banned
            )
        except _TooLong:
            return None
        return proof or tuple(search.found.get(axis, value) for axis, value in enumerate(result))


class _TooLong(Exception):
    pass


class _Search:
    def __init__(
        self, solver: Solver, ignored: Container[Ban], options: dict[int, list[int]], fixed: int
    ) -> None:
        self.solver, self.ignored, self.options, self.fixed = solver, ignored, options, fixed
        self.found: dict[int, int] = {}
        self.steps = 0

    def run(self, urgency: dict[int, int], chosen: int, banned: dict[int, Ban]) -> Proof | None:
        """Gives the axes in `urgency` their values in `found`, or proves that there are none."""
        if not urgency:
            return None
        self.steps += 1
        if self.steps > limits.COVER_SOLVER_STEPS:
            raise _TooLong
        axis = min(urgency, key=urgency.__getitem__)
        conflict, used = 0, dict[Ban, None]()
        for value in self.options[axis]:
            bit = 1 << value
            if ban := banned.get(value):
                proof: Proof | None = Proof(ban.mask & chosen | bit, {ban: None})
            else:
                self.found[axis], rest = value, urgency.copy()
                del rest[axis]
                proof = self.run(rest, chosen | bit, self._after(value, chosen | bit, rest, banned))
            if proof is None or not proof.mask & bit:
                return proof
            conflict |= proof.mask if self.fixed & bit else proof.mask ^ bit
            used |= proof.bans
        return Proof(conflict, used)

    def _after(
        self, value: int, chosen: int, urgency: dict[int, int], banned: dict[int, Ban]
    ) -> dict[int, Ban]:
        """The values that are banned once `value` is chosen. It updates `urgency` for them."""
        further = {
            each: ban
            for ban in self.solver.by_value[value]
            if (ban.mask & chosen).bit_count() == ban.size - 1 and ban not in self.ignored
            for axis, values in ban.parts.items()
            if axis in urgency
            for each in values
        }
        banned = further | banned if further else banned
        for axis in {self.solver.axis_of[each] for each in further}:
            urgency[axis] = _urgency(self.options[axis], banned)
        return banned


def _urgency(values: list[int], banned: Container[int]) -> int:
    """Rank an axis: one with no choice left comes first, then one that has lost a value."""
    left = sum(value not in banned for value in values)
    return left if left < len(values) or left == 1 else left + len(values)

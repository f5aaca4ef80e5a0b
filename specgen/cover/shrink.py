"""Takes a combination away from a complete set, and changes the others until it is complete again.

It is a tabu search like that of TCA (Lin and others, 2015). Its work is counted and not timed, so
the result is the same on every machine. Moves go by the known bans, and the judge is asked only
about a set that is complete.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import comb

from specgen.core import limits
from specgen.cover.explorer import Explorer
from specgen.cover.solver import Proof, Values, bits

_TABU_STEPS = 3
_STUCK_CHANCE = 0.1
"""Of rewriting a random row, where no row is one change away from a missing tuple."""
_STEPS_PER_CELL = 60
_MOVE_COST = 40
"""What a move costs besides its tuples, in the time that one tuple takes."""


def shrink(
    explorer: Explorer,
    strength: int,
    rows: Sequence[Values],
    kept: Sequence[Values],
    optional: Collection[Values],
) -> list[Values]:
    """Return fewer rows with the same tuples, but for `optional` ones. The `kept` values stay."""
    best, search = list(rows), _TabuSearch(explorer, strength, rows, kept, optional)
    least = max(len(kept), _least(explorer, strength, rows))
    while len(best) > least and search.drop_row() and search.repair():
        best = [tuple(row) for row in search.rows.values()]
    return best


def _least(explorer: Explorer, strength: int, rows: Sequence[Values]) -> int:
    """Return a lower bound for the rows: each holds only one tuple of the longest axes."""
    axes = explorer.solver.axes
    longest = sorted(range(len(axes)), key=lambda axis: len(axes[axis]))[-strength:]
    return len({tuple(row[axis] for axis in longest) for row in rows})


class _TabuSearch:
    def __init__(
        self,
        explorer: Explorer,
        strength: int,
        rows: Sequence[Values],
        kept: Sequence[Values],
        optional: Collection[Values],
    ) -> None:
        self.explorer, self.solver, self.strength = explorer, explorer.solver, strength
        self.rows = dict(enumerate(map(list, rows)))
        self.kept, self.optional = dict(enumerate(kept)), optional
        self.holders = [0] * len(self.solver.axis_of)
        """For each value, the rows that hold it, as bits."""
        for index, row in self.rows.items():
            for value in row:
                self.holders[value] |= 1 << index
        self.missing: dict[Values, None] = {}
        self.changed_at: dict[tuple[int, int], int] = {}
        self.step = self.work = 0
        self.cost = _MOVE_COST + comb(len(self.solver.axes) - 1, strength - 1)
        self.most_answers = len(explorer.answers) + limits.COVER_SHRINK_CHECKS

    def drop_row(self) -> bool:
        """Drop the row with the fewest tuples of its own. Return False if the work limit is hit."""
        free = [index for index in self.rows if index not in self.kept]
        axes = range(len(self.solver.axes))
        sample = self.solver.random.sample(free, min(len(free), 10))
        index = min(sample, key=lambda i: sum(self._loss(i, self.rows[i][a]) for a in axes))
        for value in self.rows[index]:
            self.missing.update(dict.fromkeys(self._own_tuples(index, value)))
        for value in self.rows.pop(index):
            self.holders[value] ^= 1 << index
        return self.work < limits.COVER_SHRINK_WORK

    def repair(self) -> bool:
        """Change rows until the set is complete and valid. Return whether that worked."""
        cells = sum(len(row) - len(self.kept.get(i, ())) for i, row in self.rows.items())
        for _ in range(_STEPS_PER_CELL * cells + 1):
            if self.work > limits.COVER_SHRINK_WORK:
                break
            if self.missing:
                self._move(self.solver.random.choice(list(self.missing)))
                continue
            if len(self.explorer.answers) > self.most_answers:
                break
            wrong = [i for i, row in self.rows.items() if not self.explorer.is_valid(tuple(row))]
            if not wrong:
                return True
            for index in wrong:
                self._jump(index, ())
        return False

    def _move(self, target: Values) -> None:
        """Gain `target` by the best change of one value, or else by several changes."""
        self.step += 1
        random = self.solver.random
        moves = sorted(self._moves(target))
        for _, _, index, value in moves:
            if self._allows(index, value):
                self._set(index, value)
                return
        free = [i for i in self.rows if len(self.kept.get(i, ())) < len(self.solver.axes)]
        if moves:
            self._jump(moves[0][2], target)
        elif free and random.random() < _STUCK_CHANCE:
            self._jump(random.choice(free), target)

    def _moves(self, target: Values) -> Iterator[tuple[int, float, int, int]]:
        """Yield each move: its net loss, a random number for ties, the row and its new value."""
        for value in target:
            axis = self.solver.axis_of[value]
            gains = [self._holding(each, value) for each in self.missing if value in each]
            self.work += len(self.missing) + _MOVE_COST
            for index in _indexes(self._holding(target, value)):
                old, changed = self.rows[index][axis], self.changed_at.get((index, axis))
                rested = changed is None or self.step - changed > _TABU_STEPS
                if rested and old not in self.kept.get(index, ()):
                    net = self._loss(index, old) - sum(rows >> index & 1 for rows in gains)
                    yield net, self.solver.random.random(), index, value

    def _allows(self, index: int, value: int) -> bool:
        solver, row = self.solver, self.rows[index]
        self.work += len(solver.bans)
        return not solver.bans or solver.allows(value, bits(row) ^ 1 << row[solver.axis_of[value]])

    def _jump(self, index: int, target: Values) -> None:
        """Give a row the values of `target`, and whatever else the bans then ask for."""
        fixed = tuple({*self.kept.get(index, ()), *target})
        if len({self.solver.axis_of[value] for value in fixed}) == len(fixed):
            self.work += (_MOVE_COST + len(self.solver.bans)) * len(self.solver.axes)
            found = self.solver.complete(fixed, self.rows[index])
            if found and not isinstance(found, Proof):
                for value in set(found).difference(self.rows[index]):
                    self._set(index, value)

    def _set(self, index: int, value: int) -> None:
        row, axis = self.rows[index], self.solver.axis_of[value]
        self.missing.update(dict.fromkeys(self._own_tuples(index, row[axis])))
        self.holders[row[axis]] ^= 1 << index
        self.holders[value] |= 1 << index
        row[axis] = value
        self.changed_at[index, axis] = self.step
        for each in [
            t for t in self.missing if value in t and self._holding(t, value) >> index & 1
        ]:
            del self.missing[each]

    def _holding(self, values: Values, but: int) -> int:
        rows = -1
        for value in values:
            if value != but:
                rows &= self.holders[value]
        return rows

    def _loss(self, index: int, value: int) -> int:
        """The number of `_own_tuples`. The search spends most of its time here."""
        self.work += self.cost
        holders, others = self.holders, self.holders[value] ^ 1 << index
        shared = [holders[each] & others for each in self.rows[index] if each != value]
        if self.strength == 3:
            shared = [first & second for first, second in combinations(shared, 2)]
        return shared.count(0)

    def _own_tuples(self, index: int, value: int) -> list[Values]:
        """The tuples with `value` that only this row holds."""
        self.work += 2 * self.cost
        holders, others = self.holders, self.holders[value] ^ 1 << index
        rest = combinations([v for v in self.rows[index] if v != value], self.strength - 1)
        own = (part for part in rest if not others & holders[part[0]] & holders[part[-1]])
        return [t for part in own if (t := tuple(sorted((*part, value)))) not in self.optional]


def _indexes(mask: int) -> Iterator[int]:
    while mask:
        yield (index := mask.bit_length() - 1)
        mask ^= 1 << index

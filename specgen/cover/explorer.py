"""Learns which combinations are refused, from a judge that only answers for whole ones.

An error that stays the same, word for word, while some axes are changed does not depend on them.
It then bans all the combinations that agree on the remaining axes, which are its scope. Errors
that differ only in their numbers are of one kind and share a scope. A ban is a guess that guides
the search, until `confirm` has tested it. Only the judge can call a combination valid.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from itertools import islice
from math import prod

from specgen.core import limits
from specgen.cover.missing import all_pairs
from specgen.cover.solver import Ban, Proof, RefusedValues, Solver, Values, bits

Judge = Callable[[Values], Sequence[RefusedValues]]
EXCLUDE = "exclude"
"""Stands in the place of a rule for what the recipe leaves out. The solver knows these at once."""
_NUMBER = re.compile(r"\d[\d.,]*")
_PAIR_ROUNDS = 2
_MOST_PAIR_PROBES = 50
_RETRIES = 3
_CHALLENGES = 16
"""For one value. A pair gets a quarter as many, and a triple one."""


def _kind(refusal: RefusedValues) -> RefusedValues:
    return RefusedValues(refusal.rule, _NUMBER.sub("0", refusal.message))


class Explorer:
    def __init__(self, solver: Solver, judge: Judge, budget: int) -> None:
        """`budget` is the number of combinations to judge before the search tries less hard."""
        self.solver, self._judge, self._budget = solver, judge, budget
        self.answers: dict[Values, Sequence[RefusedValues]] = {}
        self._excluded = list(solver.bans)
        self._valid: list[Values] = []
        self._scopes: dict[RefusedValues, set[int]] = {}
        self._guesses: dict[Ban, Values] = {}
        """Each ban that was learned, with the combination that it was learned from."""
        self._confirmed: set[Ban] = set()
        self._confirmations: Counter[RefusedValues] = Counter()
        self._hides: dict[RefusedValues, set[RefusedValues]] = {}
        """For each kind, the kinds whose probes have kept away from its bans."""
        self._exact = prod(map(len, solver.axes)) <= limits.COVER_EXACT

    @property
    def exhausted(self) -> bool:
        return len(self.answers) >= self._budget

    def is_valid(self, combination: Values) -> bool:
        """Judge a combination. The solver avoids an invalid one from now on."""
        for refusal in (refusals := self._ask(combination)):
            self._learn(combination, refusal)
        return not refusals

    def find(self, fixed: Values, wanted: Sequence[int]) -> Values | Proof | None:
        """A valid combination with the `fixed` values, or why there is none. None is giving up."""
        solver = self.solver
        for attempt in range(limits.COVER_TRIES):
            found = solver.complete(fixed, wanted)
            if found is None or isinstance(found, Proof):
                return found
            if self.exhausted and attempt >= _RETRIES:
                break
            if self.is_valid(found):
                return found
            if attempt >= _RETRIES:
                near_valid = self._valid and attempt % 2
                wanted = (
                    solver.random.choice(self._valid) if near_valid else solver.any_combination()
                )
        return None

    def is_certain(self, ban: Ban) -> bool:
        return ban in self._confirmed or (ban in self.solver.bans and ban not in self._guesses)

    def challenge(self, values: Values, proof: Proof) -> None:
        """Put values that seem impossible into valid combinations, whatever the guesses say."""
        if all(map(self.is_certain, proof.bans)) or self.exhausted:
            return
        count = min(len(self._valid), _CHALLENGES >> 2 * max(len(values) - 1, 0))
        for valid in self.solver.random.sample(self._valid, count):
            found = self.solver.complete(values, valid, self._guesses)
            if found and not isinstance(found, Proof):
                self._ask(found)

    def confirm(self, bans: Iterable[Ban]) -> bool:
        """Test the guesses among `bans`. False if one was too wide, and has been corrected."""
        held = True
        for ban in bans:
            if ban in self._guesses and ban not in self._confirmed and not self.exhausted:
                if self._test(self._guesses[ban], ban.refusal, self._probes_for(ban)):
                    held = False
                else:
                    self._confirmed.add(ban)
        return held

    def _probes_for(self, ban: Ban) -> list[Values]:
        """Return the probes: all pairs of values for the first bans of a kind, then all values."""
        kind, random, axes = _kind(ban.refusal), self.solver.random, self.solver.axes
        self._confirmations[kind] += 1
        longest = max((len(v) for axis, v in enumerate(axes) if axis not in ban.parts), default=1)
        probes = [
            *self._rotated(self._guesses[ban], range(1, longest)),
            self.solver.any_combination(),
        ]
        for _ in range(_PAIR_ROUNDS + 1 - self._confirmations[kind]):
            order = [value for values in axes for value in random.sample(values, len(values))]
            probes += (tuple(order[value] for value in row) for row in self._all_pairs)
        return probes

    @cached_property
    def _all_pairs(self) -> list[Values]:
        return list(islice(all_pairs(self.solver), _MOST_PAIR_PROBES))

    def _rotated(self, combination: Values, turns: Iterable[int]) -> list[Values]:
        """For each number, the combination with every axis moved on by that many values."""
        places = list(zip(self.solver.axes, combination, strict=True))
        return [tuple(a[(value - a[0] + n) % len(a)] for a, value in places) for n in turns]

    def _ask(self, combination: Values) -> Sequence[RefusedValues]:
        if combination not in self.answers:
            mask = bits(combination)
            excluded = [ban.refusal for ban in self._excluded if ban.matches(mask)]
            self.answers[combination] = excluded or self._judge(combination)
            if not self.answers[combination]:
                self._valid.append(combination)
                self._confirmed -= {ban for ban in self._confirmed if ban.matches(mask)}
        return self.answers[combination]

    def _learn(self, combination: Values, refusal: RefusedValues) -> None:
        kind = _kind(refusal)
        if refusal.rule == EXCLUDE:
            return
        if kind not in self._scopes:
            self._scopes[kind] = set(range(len(combination))) if self._exact else set()
            self._test(combination, refusal, self._rotated(combination, (1, -1)))
        self._ban(combination, refusal)

    def _ban(self, combination: Values, refusal: RefusedValues) -> None:
        ban = Ban({axis: [combination[axis]] for axis in self._scopes[_kind(refusal)]}, refusal)
        if not any(each.mask == ban.mask and each.refusal == refusal for each in self._guesses):
            self._guesses[ban] = combination
            self.solver.add(ban)
            if ban.size == len(combination):
                self._confirmed.add(ban)

    def _test(self, refused: Values, refusal: RefusedValues, probes: Sequence[Values]) -> bool:
        """Widen the scope until the error stays near each of `probes`. True if it grew."""
        scope = self._scopes[_kind(refusal)]
        before = len(scope)
        for wanted in probes:
            while len(scope) < len(refused) and (
                lifted := self._valid_twin(refused, scope) or self._probe(refused, refusal, wanted)
            ):
                scope.add(self._culprit(refused, lifted, refusal))
        if len(scope) > before:
            for kind in self._hides.pop(_kind(refusal), ()):  # Their tests avoided too much.
                del self._confirmations[kind]
                self._confirmed -= {ban for ban in self._guesses if _kind(ban.refusal) == kind}
            for ban in [each for each in self._guesses if _kind(each.refusal) == _kind(refusal)]:
                self.solver.remove(ban)
                self._confirmed.discard(ban)
                self._ban(self._guesses.pop(ban), ban.refusal)
        return len(scope) > before

    def _valid_twin(self, refused: Values, scope: set[int]) -> Values | None:
        return next((v for v in self._valid if all(v[a] == refused[a] for a in scope)), None)

    def _probe(self, refused: Values, refusal: RefusedValues, wanted: Values) -> Values | None:
        """A combination that agrees on the scope and lacks the error, if one is near `wanted`.

        One error can hide another, so a probe that meets a further error is made again, and then
        avoids the other guesses. The first try does not, or two wrong ones could shield each other.
        """
        solver, kind, mask = self.solver, _kind(refusal), bits(refused)
        fixed = tuple(refused[axis] for axis in self._scopes[kind])
        ignored: Container[Ban] = self._guesses
        for _ in range(1 + _RETRIES):
            found = solver.complete(fixed, wanted, ignored)
            if found is None or isinstance(found, Proof) or refusal in self._ask(found):
                return None
            probe = found
            if not (others := self._may_hide(probe, refused, refusal)):
                break
            for other in others:
                self._learn(probe, other)
                self._hides.setdefault(_kind(other), set()).add(kind)
            ignored = {ban for ban in self._guesses if ban.matches(mask)}
        return probe

    def _may_hide(
        self, probe: Values, refused: Values, refusal: RefusedValues
    ) -> list[RefusedValues]:
        """The new errors of a probe, behind which `refusal` may still be there."""
        kind, known = _kind(refusal), self.answers[refused]
        return [each for each in self._ask(probe) if _kind(each) != kind and each not in known]

    def _culprit(self, refused: Values, lifted: Values, refusal: RefusedValues) -> int:
        """Find by bisection an axis whose change takes the error away."""
        while len(axes := [a for a, value in enumerate(refused) if value != lifted[a]]) > 1:
            for _ in range(_RETRIES):
                half = self.solver.random.sample(axes, len(axes) // 2)
                middle = tuple(lifted[a] if a in half else v for a, v in enumerate(refused))
                if refusal in self._ask(middle) or not self._may_hide(middle, refused, refusal):
                    break
            refused, lifted = (
                (middle, lifted) if refusal in self._ask(middle) else (refused, middle)
            )
        return axes[0]

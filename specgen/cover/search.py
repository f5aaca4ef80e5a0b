"""The whole search for one matrix, in numbers alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from specgen.core import limits
from specgen.cover.explorer import Explorer, Judge
from specgen.cover.greedy import Filled, fill
from specgen.cover.missing import tuples_with
from specgen.cover.shrink import shrink
from specgen.cover.solver import Ban, Proof, RefusedValues, Solver, Values


class SearchSpace(NamedTuple):
    sizes: Sequence[int]
    strength: int
    """2 for pairs and 3 for triples, or the number of axes if that is less."""
    excluded: Sequence[Ban]
    judge: Judge

    def explorer(self, budget: int) -> Explorer:
        solver = Solver(self.sizes)
        for ban in self.excluded:
            solver.add(ban)
        return Explorer(solver, self.judge, budget)


class Impossible(NamedTuple):
    values: Values
    """A tuple, or a part that makes all the tuples with it impossible."""
    refusals: list[RefusedValues]
    """An example for each rule that it takes to show it."""
    tuples: list[Values]
    """Those that hold `values`, and no earlier entry's."""


class Covering(NamedTuple):
    combinations: list[Values]
    impossible: list[Impossible]
    undecided: list[Values]
    """The tuples that the search gave up on."""


def quick_check(matrix: SearchSpace, rows: Sequence[Values]) -> Filled:
    """The rows that are valid, then further ones for the tuples that they miss.

    Its bans are not confirmed, so it can overlook a tuple. Each that it does find is possible.
    """
    return fill(matrix.explorer(limits.COVER_QUICK_CHECKS), matrix.strength, sorted(rows))


def first_missing(row: Values, rows: Sequence[Values], strength: int) -> Values:
    """A tuple of `row` that none of `rows` holds."""
    sets = list(map(set, rows))
    return next(t for t in combinations(row, strength) if not any(s.issuperset(t) for s in sets))


def cover(matrix: SearchSpace, kept: Sequence[Values], offer: Sequence[Values] = ()) -> Covering:
    """Cover a matrix. The valid ones of `kept` stay. `offer` is taken if it is complete.

    Neither `quick_check` nor a second call adds anything to the result.
    """
    if offer and not kept:
        kept = offer if quick_check(matrix, offer).combinations == sorted(offer) else ()
    while True:
        found = _cover_once(matrix, sorted(kept))
        rows = found.combinations
        if rows and (found.impossible or found.undecided):
            rows = sorted(quick_check(matrix, rows).combinations)
        if rows == found.combinations and (not found.undecided or rows == sorted(kept)):
            return found
        kept = rows


def _cover_once(matrix: SearchSpace, kept: Sequence[Values]) -> Covering:
    explorer = matrix.explorer(limits.COVER_CHECKS)
    filled = _confirmed(explorer, matrix.strength, kept)
    rows, stay = filled.combinations, list[Values]()
    for values in kept:
        if len(stay) < len(rows) and set(values) <= set(rows[len(stay)]):
            stay.append(values)
    rows = shrink(explorer, matrix.strength, rows, stay, set(filled.undecided))
    return _covering(explorer, matrix.strength, sorted(rows), filled)


def _confirmed(explorer: Explorer, strength: int, kept: Sequence[Values]) -> Filled:
    """Start again with what was learned, until every proof has been tested."""
    filled = fill(explorer, strength, kept)
    while filled.impossible or _against(explorer, kept):
        filled = fill(explorer, strength, kept, filled.impossible)
        rules = _plainest_first(explorer)
        for values, proof in filled.impossible.items():
            filled.impossible[values] = _fewest_rules(explorer.solver, rules, values, proof)
            explorer.challenge(values, filled.impossible[values])
        proofs = [*filled.impossible.values(), *_against(explorer, kept)]
        if explorer.confirm(ban for proof in proofs for ban in proof.bans):
            break
    return filled


def _against(explorer: Explorer, kept: Sequence[Values]) -> list[Proof]:
    """Why no value of a new axis suits an old combination."""
    solver = explorer.solver
    partial = (values for values in kept if len(values) < len(solver.axes))
    found = (solver.complete(values, solver.any_combination()) for values in partial)
    return [each for each in found if isinstance(each, Proof)]


def _plainest_first(explorer: Explorer) -> list[str]:
    """Sort the rules: those about few axes first, then those that are reported first."""
    sizes = {ban.refusal.rule: ban.size for ban in explorer.solver.bans}
    later = {
        each.rule
        for answer in explorer.answers.values()
        for each in answer
        if each.rule != answer[0].rule
    }
    return sorted(sizes, key=lambda rule: (sizes[rule], rule in later))


def _fewest_rules(solver: Solver, rules: Sequence[str], values: Values, proof: Proof) -> Proof:
    """Return a proof that needs fewer rules, if there is one. The first `rules` are preferred."""
    needed = set(rules)
    for rule in reversed(rules):
        if all(ban.refusal.rule != rule for ban in proof.bans):
            needed.remove(rule)
        elif len(needed) > 1:
            others = needed - {rule}
            ignored = {ban for ban in solver.bans if ban.refusal.rule not in others}
            shorter = solver.complete(values, solver.any_combination(), ignored)
            if isinstance(shorter, Proof):
                proof, needed = shorter, others
    return proof


def _examples(proof: Proof) -> list[RefusedValues]:
    """Return an error for each rule of the proof. The rule with the most bans comes first."""
    bans = sorted(proof.bans, key=lambda ban: ban.mask)
    rules = Counter(ban.refusal.rule for ban in bans).most_common()
    return [next(ban.refusal for ban in bans if ban.refusal.rule == rule) for rule, _ in rules]


def _covering(explorer: Explorer, strength: int, rows: list[Values], filled: Filled) -> Covering:
    sets, seen = list(map(set, rows)), set()

    def uncovered(tuples: Iterable[Values]) -> list[Values]:
        new = [t for t in tuples if t not in seen and not any(s.issuperset(t) for s in sets)]
        seen.update(new)
        return new

    impossible, undecided = [], list(filled.undecided)
    for values, proof in sorted(filled.impossible.items(), key=lambda e: (len(e[0]), e[0])):
        tuples = tuples_with(explorer.solver, values, strength)
        held = any(each.issuperset(values) for each in sets)
        if held or not all(map(explorer.is_certain, proof.bans)):
            undecided += tuples
        elif new := uncovered(tuples):
            impossible.append(Impossible(values, _examples(proof), new))
    return Covering(rows, impossible, uncovered(sorted(set(undecided))))

"""The whole search for one matrix, in numbers alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.cover.explorer import Explorer, Judge
from specgen.cover.greedy import Filled, fill, tuples_with
from specgen.cover.shrink import shrink
from specgen.cover.solver import Ban, Proof, Refusal, Solver, Values


class Matrix(NamedTuple):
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
    refusals: list[Refusal]
    """An example for each rule that it takes to show it."""
    tuples: list[Values]
    """Those that hold `values`, and no earlier entry's."""


class Covering(NamedTuple):
    combinations: list[Values]
    impossible: list[Impossible]
    undecided: list[Values]
    """The tuples that the search gave up on."""


def quick_check(matrix: Matrix, combinations: Sequence[Values]) -> Filled:
    """The combinations that are valid, then further ones for the tuples that they miss.

    Its bans are not confirmed, so it can overlook a tuple. Each that it does find is possible.
    """
    return fill(matrix.explorer(limits.COVER_QUICK_CHECKS), matrix.strength, combinations)


def cover(matrix: Matrix, kept: Sequence[Values], offer: Sequence[Values] = ()) -> Covering:
    """The valid ones of `kept` stay, and may lack some axes. `offer` is taken if it is complete."""
    explorer = matrix.explorer(limits.COVER_CHECKS)
    filled = _confirmed(explorer, matrix.strength, kept or offer)
    if offer and not kept and filled.combinations != list(offer):
        offer, filled = (), _confirmed(explorer, matrix.strength, ())
    rows, stay = filled.combinations, list[Values]()
    for values in kept or offer:
        if len(stay) < len(rows) and set(values) <= set(rows[len(stay)]):
            stay.append(values)
    rows = shrink(explorer, matrix.strength, rows, stay, set(filled.undecided))
    # `validate` runs the quick check, which must not find what this search did not.
    while (filled.impossible or filled.undecided) and rows:
        if (checked := quick_check(matrix, rows).combinations) == rows:
            break
        rows = checked
    return _covering(explorer, matrix.strength, rows, filled)


def _confirmed(explorer: Explorer, strength: int, kept: Sequence[Values]) -> Filled:
    """Start again with what was learned, until every proof has been tested."""
    filled = fill(explorer, strength, kept)
    while filled.impossible or _against(explorer, kept):
        filled = fill(explorer, strength, kept, filled.impossible)
        for values, proof in filled.impossible.items():
            filled.impossible[values] = _fewest_rules(explorer.solver, values, proof)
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


def _fewest_rules(solver: Solver, values: Values, proof: Proof) -> Proof:
    """A proof takes the bans that it meets first, though one rule may be enough."""
    rules = Counter(ban.refusal.rule for ban in proof.bans)
    needed = set(rules)
    for rule, _ in reversed(rules.most_common()):
        if len(needed) > 1:
            ignored = {ban for ban in solver.bans if ban.refusal.rule not in needed - {rule}}
            shorter = solver.complete(values, solver.any_combination(), ignored)
            if isinstance(shorter, Proof):
                proof, needed = shorter, needed - {rule}
    return proof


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
            examples = {ban.refusal.rule: ban.refusal for ban in reversed(proof.bans)}
            impossible.append(Impossible(values, sorted(examples.values()), new))
    return Covering(rows, impossible, uncovered(sorted(set(undecided))))

"""Adds one valid combination at a time, each with as many missing tuples as it can take.

The method is that of AETG (Cohen and others, 1997).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from specgen.cover.explorer import Explorer
from specgen.cover.missing import Missing, tuples_with
from specgen.cover.solver import Proof, Values


class Filled(NamedTuple):
    combinations: list[Values]
    impossible: dict[Values, Proof]
    """Tuples, or the part of one that no valid combination holds."""
    undecided: list[Values]


def fill(
    explorer: Explorer, strength: int, kept: Sequence[Values], suspects: Mapping[Values, Proof] = {}
) -> Filled:
    """Add combinations to the valid ones of `kept`, which may lack values for some axes.

    `suspects` seemed impossible before. They are settled first, so that they shape no combination.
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

    for values, old in suspects.items():
        stands = all(ban in solver.bans for ban in old.bans)
        proof = old if stands else solver.complete(values, solver.any_combination())
        settle(proof if isinstance(proof, Proof) else None)
    for values in kept:
        if len(values) == len(solver.axes):
            settle(values if explorer.is_valid(values) else None)
        elif not isinstance(found := explorer.find(values, missing.best_around(values)), Proof):
            settle(found)
    while target := missing.next():
        found = solver.complete(target, solver.any_combination()) if solver.bans else ()
        if not isinstance(found, Proof):  # A proof is much quicker than the search for a good row.
            found = explorer.find(target, missing.best_around(target))
        settle(found)
        if found is None:
            filled.undecided.append(target)
            missing.discard(target)
    return filled

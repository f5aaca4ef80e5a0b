"""The search against brute force, with rules that it sees only as a black box."""

import random
from itertools import combinations, product

import pytest

from specgen.core import limits
from specgen.cover.search import SearchSpace, cover, quick_check
from specgen.cover.solver import Ban, RefusedValues, Solver


@pytest.fixture(autouse=True)
def _little_shrinking(monkeypatch):
    monkeypatch.setattr(limits, "COVER_SHRINK_WORK", 50_000)


def matrix(sizes, strength, errors, excluded=()):
    """`errors` is given each axis's index of its value."""
    axes = Solver(sizes).axes
    bans = [
        Ban(
            {axis: [axes[axis][value]] for axis, value in each.items()},
            RefusedValues("exclude", ""),
        )
        for each in excluded
    ]
    return SearchSpace(sizes, strength, bans, lambda row: errors(indexes(sizes, row)))


def indexes(sizes, values):
    return tuple(
        value - axis[0] for axis in Solver(sizes).axes for value in values if value in axis
    )


def numbers(sizes, row):
    return tuple(axis[index] for axis, index in zip(Solver(sizes).axes, row, strict=True))


def tuples(rows, strength):
    return {each for row in rows for each in combinations(row, strength)}


def random_rules(chance, count):
    """Forbidden values, a budget on a sum, and a value that needs two others."""
    forbidden = [
        {axis: chance.randrange(2) for axis in chance.sample(range(count), chance.randint(2, 3))}
        for _ in range(chance.randint(0, 4))
    ]
    summed, most = chance.sample(range(count), 3), chance.randint(2, 5)
    wants, first, second = chance.sample(range(count), 3)
    only_first = chance.random() < 0.5

    def errors(row):
        found = [
            RefusedValues("forbidden", "abcd"[index])
            for index, each in enumerate(forbidden)
            if all(row[axis] == value for axis, value in each.items())
        ]
        if (total := sum(row[axis] for axis in summed)) > most:
            found.append(RefusedValues("budget", f"{total} is over {most}"))
        if row[wants] == 1 and not (row[first] == 1 and row[second] == 0):
            found.append(RefusedValues("needs", "it needs two others"))
        return found[:1] if only_first else found

    return errors


@pytest.mark.parametrize("seed", range(25))
def test_the_choice_agrees_with_brute_force(seed):
    chance = random.Random(seed)
    sizes = [chance.randint(2, 3) for _ in range(chance.randint(4, 7))]
    strength, errors = chance.choice([2, 2, 3]), random_rules(chance, len(sizes))
    excluded = [dict.fromkeys(chance.sample(range(len(sizes)), 2), 1)]
    rows = []
    for _ in range(2):
        valid = {
            numbers(sizes, row)
            for row in product(*map(range, sizes))
            if not errors(row) and not all(row[axis] == 1 for axis in excluded[0])
        }
        kept = [numbers(sizes, row) for row in rows]
        found = cover(matrix(sizes, strength, errors, excluded), kept)
        assert set(kept) <= set(found.combinations) <= valid
        assert tuples(found.combinations, strength) == tuples(valid, strength)
        impossible = [values for each in found.impossible for values in each.tuples]
        every = tuples(product(*Solver(sizes).axes), strength)
        assert sorted(impossible) == sorted(every - tuples(valid, strength))
        assert found.undecided == []
        rows = [indexes(sizes, row) for row in found.combinations]
        sizes[chance.randrange(len(sizes))] += 1


def test_a_new_axis_extends_the_old_jobs():
    old = cover(matrix([3] * 3, 2, lambda row: []), []).combinations
    new = cover(matrix([3] * 4, 2, lambda row: []), old).combinations
    assert set(old) <= {row[:3] for row in new}
    assert len(tuples(new, 2)) == 6 * 9


def test_a_new_value_adds_one_job_for_each_value_of_the_longest_other_axis():
    old = cover(matrix([3] * 6, 2, lambda row: []), []).combinations
    assert len(cover(matrix([3] * 5 + [4], 2, lambda row: []), old).combinations) == len(old) + 3


def test_sixty_axes_take_few_checks_and_an_impossible_pair_gets_its_rule():
    asked = []

    def errors(row):
        asked.append(row)
        return [RefusedValues("grid", f"{row[7]} and {row[41]}")] if row[7] + row[41] > 3 else []

    found = cover(matrix([3] * 60, 2, errors), [])
    assert [(each.values, each.refusals[0].rule) for each in found.impossible] == [
        ((23, 125), "grid")
    ]
    assert len(tuples(found.combinations, 2)) == 1770 * 9 - 1
    assert len(asked) < 1_000


def test_a_pair_that_cannot_be_decided_is_not_called_impossible(monkeypatch):
    monkeypatch.setattr(limits, "COVER_TRIES", 10)

    def errors(row):
        return [RefusedValues("memory", f"it needs {row}")] if row[:2] == (1, 1) else []

    problem = matrix([2] * 14, 2, errors)
    found = cover(problem, [])
    assert (found.impossible, found.undecided) == ([], [(1, 3)])
    assert quick_check(problem, found.combinations).combinations == found.combinations
    assert cover(problem, found.combinations).combinations == found.combinations

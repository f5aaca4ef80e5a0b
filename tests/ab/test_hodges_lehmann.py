"""scipy is the oracle for the exact distributions and for the bounds that invert them."""

import random
from bisect import bisect_right
from math import inf

import pytest
from scipy import stats

from specgen.ab.hodges_lehmann import paired, rank_sum_cdf, signed_rank_cdf, unpaired

SIZES = (5, 8, 12, 20, 30)
LEVELS = (0.05, 0.005, 0.005 / 12)
STEP = 1e-9


def draw(size, seed):
    rng = random.Random(seed)
    return [rng.gauss(0.1, 0.1) for _ in range(size)]


def signed_rank_p(differences, shift, side):
    moved = [difference - shift for difference in differences]
    return stats.wilcoxon(moved, alternative=side, method="exact").pvalue


def rank_sum_p(base, head, shift, side):
    moved = [value - shift for value in head]
    return stats.mannwhitneyu(moved, base, alternative=side, method="exact").pvalue


def assert_inverts(shift, level, p_value):
    """The test rejects every shift outside a bound, and none just inside it."""
    low, high = shift.lower(level), shift.upper(level)
    if low == -inf:
        assert high == inf
        assert p_value(-100, "greater") > level
        return
    assert p_value(low - STEP, "greater") <= level < p_value(low + STEP, "greater")
    assert p_value(high + STEP, "less") <= level < p_value(high - STEP, "less")


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("size", [*SIZES, 3, 7, 50])
def test_paired_bounds_invert_scipys_signed_rank_test(size, level):
    differences = draw(size, size)
    assert_inverts(paired(differences), level, lambda *at: signed_rank_p(differences, *at))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("size", [*SIZES, 3, 7, 50])
def test_unpaired_bounds_invert_scipys_rank_sum_test(size, level):
    base, head = draw(size, "base"), draw(size, "head")
    assert_inverts(unpaired(base, head), level, lambda *at: rank_sum_p(base, head, *at))


def test_whole_distributions_agree_with_scipy():
    base, head = draw(6, 1), draw(9, 2)
    candidates = unpaired(base, head).candidates
    expected = [rank_sum_p(base, head, each - STEP, "greater") for each in candidates]
    assert rank_sum_cdf(6, 9) == pytest.approx([*expected, 1])
    expected = [signed_rank_p(head, each - STEP, "greater") for each in paired(head).candidates]
    assert signed_rank_cdf(9) == pytest.approx([*expected, 1])


def test_critical_values_at_the_five_looks():
    def needed(cdf):
        rank = bisect_right(cdf, 0.005)
        return len(cdf) - rank if rank else None

    assert [needed(rank_sum_cdf(n, n)) for n in SIZES] == [25, 57, 117, 295, 624]
    assert [needed(signed_rank_cdf(n)) for n in SIZES] == [None, 36, 71, 173, 356]


def test_estimates_are_medians_of_the_candidates():
    assert paired([1, 2, 9]).estimate == (2 + 5) / 2
    assert unpaired([1, 2, 3], [2, 4, 60]).estimate == 2

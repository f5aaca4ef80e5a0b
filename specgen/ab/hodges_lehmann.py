"""Hodges-Lehmann estimates of a shift, with exact distribution-free bounds."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from math import inf
from typing import NamedTuple


class ShiftEstimate(NamedTuple):
    """Sorted candidates for the shift, and the null distribution of how many lie below it."""

    candidates: Sequence[float]
    cumulative: Sequence[float]

    @property
    def estimate(self) -> float:
        count = len(self.candidates)
        return (self.candidates[(count - 1) // 2] + self.candidates[count // 2]) / 2

    def lower(self, level: float) -> float:
        """The true shift is below this with probability at most `level`."""
        rank = bisect_right(self.cumulative, level)
        return self.candidates[rank - 1] if rank else -inf

    def upper(self, level: float) -> float:
        rank = bisect_right(self.cumulative, level)
        return self.candidates[-rank] if rank else inf


def paired(differences: Sequence[float]) -> ShiftEstimate:
    """Inverts Wilcoxon's signed-rank test: the candidates are all means of two differences."""
    halves = sorted(difference / 2 for difference in differences)
    means = [one + other for index, one in enumerate(halves) for other in halves[index:]]
    means.sort()
    return ShiftEstimate(means, signed_rank_cdf(len(halves)))


def unpaired(base: Sequence[float], head: Sequence[float]) -> ShiftEstimate:
    """Inverts the rank-sum test: the candidates are all of head less all of base."""
    # Ascending stretches make the sort a merge.
    falling = sorted(base, reverse=True)
    differences = [one - other for one in sorted(head) for other in falling]
    differences.sort()
    return ShiftEstimate(differences, rank_sum_cdf(len(base), len(head)))


@cache
def signed_rank_cdf(size: int) -> list[float]:
    """P(W <= w) for each w, from the coefficients of the product of (1 + q^i)."""
    counts = [1] + [0] * (size * (size + 1) // 2)
    for rank in range(1, size + 1):
        counts[rank:] = [a + b for a, b in zip(counts[rank:], counts, strict=False)]
    return _cumulative(counts)


@cache
def rank_sum_cdf(one: int, other: int) -> list[float]:
    """P(U <= u) for each u, from the product of (1 - q^(other + i)) / (1 - q^i)."""
    counts = [1] + [0] * (one * other)
    for step in range(1, one + 1):
        power = other + step
        counts[power:] = [a - b for a, b in zip(counts[power:], counts, strict=False)]
        for start in range(step):
            counts[start::step] = accumulate(counts[start::step])
    return _cumulative(counts)


def _cumulative(counts: list[int]) -> list[float]:
    total = sum(counts)
    return [count / total for count in accumulate(counts)]

"""The sequential rule that decides one metric. docs/commands/ab.md gives the reasons for it."""

from __future__ import annotations

from collections.abc import Sequence
from math import copysign, expm1, inf, log, log1p
from typing import Literal, NamedTuple

from specgen.ab.hodges_lehmann import ShiftEstimate, paired, unpaired

Verdict = Literal["pass", "regression", "inconclusive"]

DEFAULT_ROUNDS = 30
LOOKS = (5, 8, 12, 20, 30, 50, 75, 100)
ERROR_RATE = 0.05
INTERVAL_LEVEL = 0.005
"""On each side of the interval that is reported."""

# Stands for the logarithm of 0. Unlike -inf it can be subtracted from itself.
_LOG_ZERO = -1e6
# A bound this close to a limit is on it, and a tie supports neither verdict.
_TIE = 1e-9


class Criterion(NamedTuple):
    """What fails a metric. `threshold` 0.15 is 1.15 times the time, or throughput over 1.15."""

    threshold: float = 0.15
    higher_is_better: bool = False

    @property
    def limit(self) -> float:
        """The threshold as a change of the metric's own value."""
        return 1 / (1 + self.threshold) - 1 if self.higher_is_better else self.threshold


class Decision(NamedTuple):
    """A metric's verdict. `change` is head / base - 1. A bound that is not known is None."""

    verdict: Verdict
    rounds: int
    change: float | None = None
    low: float | None = None
    high: float | None = None


def looks(cap: int) -> list[int]:
    """The rounds after which a run of at most `cap` rounds is judged."""
    return [*(look for look in LOOKS if look < cap), cap]


def decide(
    base: Sequence[float], head: Sequence[float], criterion: Criterion, metrics: int, cap: int
) -> Decision:
    """The first verdict that the rounds reach, when `metrics` metrics are judged together.

    `base` and `head` hold one value per round, none negative. A run that ends between two
    looks spends the later look on its last round, so it takes no more looks than were planned.
    """
    sign = -1 if criterion.higher_is_better else 1
    base_costs = [sign * (log(value) if value else _LOG_ZERO) for value in base]
    head_costs = [sign * (log(value) if value else _LOG_ZERO) for value in head]
    differences = [_bounded(h - b) for b, h in zip(base_costs, head_costs, strict=True)]
    level = ERROR_RATE / (2 * len(looks(max(cap, DEFAULT_ROUNDS))))
    for rounds in looks(len(base)):
        shifts = unpaired(base_costs[:rounds], head_costs[:rounds]), paired(differences[:rounds])
        verdict, evidence = _look(shifts, criterion.threshold, level, metrics)
        if verdict != "inconclusive":
            break
    shift = min(evidence, key=lambda each: each.upper(INTERVAL_LEVEL) - each.lower(INTERVAL_LEVEL))
    change = _change(sign * shift.estimate)
    bounds = shift.lower(INTERVAL_LEVEL), shift.upper(INTERVAL_LEVEL)
    if inf in bounds:
        return Decision(verdict, rounds, change)
    return Decision(verdict, rounds, change, *sorted(_change(sign * bound) for bound in bounds))


def _look(
    shifts: Sequence[ShiftEstimate], threshold: float, level: float, metrics: int
) -> tuple[Verdict, Sequence[ShiftEstimate]]:
    """The verdict, and the estimates that support it."""
    limit, floor = log1p(threshold), log1p(threshold / 3)
    if worse := [
        shift
        for shift in shifts
        if shift.estimate > limit + _TIE and shift.lower(level / metrics) > floor + _TIE
    ]:
        return "regression", worse
    if cleared := [shift for shift in shifts if shift.upper(level) < limit - _TIE]:
        return "pass", cleared
    return "inconclusive", shifts


def _bounded(difference: float) -> float:
    """Give every step from or to 0 the same size, so that one up and one down cancel."""
    return difference if abs(difference) < -_LOG_ZERO / 2 else copysign(_LOG_ZERO, difference)


def _change(log_ratio: float) -> float:
    return inf if log_ratio > 700 else expm1(log_ratio) + 0.0

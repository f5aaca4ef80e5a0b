"""What a comparison is asked to check, and what it finds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from specgen.core.wording import listing, plural
from specgen.golden.compare.tolerance import Tolerance
from specgen.results.values import NonNumber

Verdict = Literal["pass", "fail", "skipped"]
Kind = Literal[
    "incomplete", "nan", "uncomparable", "out-of-bounds", "regression", "improvement", "drift"
]
"""Why a metric failed, the most serious first."""
KINDS: tuple[Kind, ...] = get_args(Kind)
SHIFTS: tuple[Kind, ...] = ("regression", "improvement", "drift")
"""The kinds in which both sides are sound, and differ."""

CANNOT_COMPARE = "cannot compare: "

_LAST_DIGITS = 1e-4
_LAST_DECIMAL = 1.5e-5


class Sides(NamedTuple):
    """What messages call the two things that are compared."""

    expected: str = "the golden"
    actual: str = "the run"
    refreshable: bool = True
    """Whether the expected side is a file that `golden update` can rewrite."""
    after: int = 0
    """The steps up to this one were left out of both sides."""


class Checks(NamedTuple):
    mode: str
    """pretraining, rl, inference or perf."""
    tolerances: Mapping[str, Tolerance | None]
    """The metrics to compare. None where no tolerance is known."""
    strict: bool = True
    last_step: int | None = None
    platform: str | None = None
    ignored: frozenset[str] = frozenset()
    """The listed metrics that Megatron-LM passes over, if its verdict is asked for."""
    sides: Sides = Sides()


class ComparedPoint(NamedTuple):
    """One compared pair. A value that is absent is None."""

    where: str
    step: int | None
    expected: float | None
    actual: float | None

    @property
    def error(self) -> float | None:
        if self.expected is None or self.actual is None:
            return None
        error = self.actual - self.expected
        return error if math.isfinite(error) else None

    @property
    def relative(self) -> float | None:
        if self.error is None or not self.expected:
            return None
        relative = self.error / abs(self.expected)
        return relative if math.isfinite(relative) else None

    @property
    def size(self) -> tuple[float, float]:
        """Orders misses: a missing number is worst, then any move away from 0, then by ratio."""
        if self.error is None:
            return math.inf, math.inf
        return math.inf if self.relative is None else abs(self.relative), abs(self.error)

    def change(self) -> str:
        if self.error is None:
            return ""
        relative = "" if self.relative is None else f" ({percent(self.relative)})"
        return f"{self.error:+.3g}{relative}"

    def __str__(self) -> str:
        error = f", error {self.change()}" if self.error is not None else ""
        return f"{self.where}: expected {figure(self.expected)}, got {figure(self.actual)}{error}"


class Curve(NamedTuple):
    """What a chart shows, thinned to a few hundred points."""

    golden: Sequence[tuple[int, float]]
    actual: Sequence[tuple[int, float]]
    bad: Sequence[tuple[int, float]]
    tolerance: Tolerance
    reduced: tuple[int, int, float, float] | None = None
    """For a median or maximum: its first and last step, the golden's and the run's."""
    difference: Sequence[tuple[int, float]] = ()
    """Actual less golden at the shared steps. Empty if they are equal."""
    relative: bool = False
    """Whether the difference is a share of the golden. It cannot be where that moves from 0."""


class MetricResult(NamedTuple):
    name: str
    verdict: Verdict
    reason: str
    kind: Kind | None = None
    tolerance: str = ""
    first: ComparedPoint | None = None
    worst: ComparedPoint | None = None
    advisory: bool = False
    """The failure is shown, and does not fail the comparison."""
    resumed: bool = False
    """The resumed run was compared with the first, not the run with its golden."""
    curve: Curve | None = None
    is_check: bool = False
    """It was judged against fixed bounds, and not against a golden."""

    @property
    def label(self) -> str:
        return f"{self.name} (resumed run)" if self.resumed else self.name

    @property
    def blocks(self) -> bool:
        return self.verdict == "fail" and not self.advisory

    def details(self) -> list[str]:
        if self.first is None or self.verdict != "fail":
            return []
        if self.worst is None or self.worst.where == self.first.where:
            return [str(self.first)]
        return [f"first, {self.first}", f"worst, {self.worst}"]


class Comparison(NamedTuple):
    """A verdict on a run. With "skipped", nothing is to be compared, and `reason` says why."""

    verdict: Verdict
    reason: str
    metrics: tuple[MetricResult, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind | None:
        if self.verdict != "fail":
            return None
        return next((each.kind for each in self.failures), "uncomparable")

    @property
    def failures(self) -> list[MetricResult]:
        """The metrics that fail the comparison, the most serious first."""
        failed = (metric for metric in self.metrics if metric.blocks)
        return sorted(failed, key=lambda metric: KINDS.index(metric.kind or "uncomparable"))


def conclude(metrics: Iterable[MetricResult], notes: Iterable[str] = ()) -> Comparison:
    results = tuple(metrics)
    if failed := Comparison("fail", "", results).failures:
        reason = f"{failed[0].label}: {failed[0].reason}"
        if others := listing(dict.fromkeys(result.label for result in failed[1:]), 4):
            reason += f"; also {others}"
        return Comparison("fail", reason, results, tuple(notes))
    passed = [result for result in results if result.verdict == "pass"]
    compared = {result.name for result in passed if not result.is_check}
    parts = [f"{plural(len(compared), 'metric')} within tolerance"]
    if any(result.is_check for result in results):
        held = f"{plural(sum(result.is_check for result in passed), 'check')} within bounds"
        parts = [*parts, held] if compared else [held]
    reason = ", ".join(parts)
    advisory = [result for result in results if result.verdict == "fail"]
    for is_check, state in (False, "moved"), (True, "out of bounds"):
        if labels := [result.label for result in advisory if result.is_check == is_check]:
            reason += f"; advisory: {listing(labels, 4)} {state}"
    if skipped := [result.label for result in results if result.verdict == "skipped"]:
        reason += f"; not compared: {listing(skipped, 4)}"
    return Comparison("pass", reason, results, tuple(notes))


def cannot_compare(reason: str) -> Comparison:
    return Comparison("fail", CANNOT_COMPARE + reason)


def failure(name: str, kind: Kind, reason: str, first: ComparedPoint | None = None) -> MetricResult:
    prefix = {"incomplete": "incomplete run: ", "uncomparable": CANNOT_COMPARE}.get(kind, "")
    return MetricResult(name, "fail", prefix + reason, kind, first=first, worst=first)


def judge(
    name: str,
    tolerance: Tolerance,
    sides: Sides,
    count: int,
    differing: Sequence[ComparedPoint],
    noun: str = "step",
) -> tuple[MetricResult, list[ComparedPoint]]:
    """The verdict on `count` pairs, of which `differing` are not equal, and the pairs at fault."""
    outside = [point for point in differing if not _accepted(tolerance, point)]
    budget = tolerance.budget(count)
    fails = len(outside) > budget or (tolerance.exact and bool(differing))
    at_fault = outside or (list(differing) if fails else [])
    worst = max(at_fault or differing, key=lambda point: point.size, default=None)
    band = "exact" if tolerance.exact else tolerance.band()
    first = next(iter(differing if tolerance.exact else at_fault), None)
    if not fails or worst is None:
        reason = _agreement(tolerance, count, noun, worst, len(outside))
        return MetricResult(name, "pass", reason, None, band, first, worst), at_fault
    kind, reason = _disagreement(name, tolerance, sides, count, noun, differing, outside)
    advisory = tolerance.advisory and kind in SHIFTS
    return MetricResult(name, "fail", reason, kind, band, first, worst, advisory), at_fault


def _accepted(tolerance: Tolerance, point: ComparedPoint) -> bool:
    if point.expected is None or point.actual is None:
        return False
    return tolerance.accepts(point.expected, point.actual)


def _agreement(
    tolerance: Tolerance, count: int, noun: str, worst: ComparedPoint | None, out: int
) -> str:
    if worst is None:
        return f"equal at {plural(count, noun)}" if count > 1 else f"the {noun} is equal"
    if out:
        within = f"within {tolerance.band()} except for {plural(out, 'outlier')}"
        return f"{within}, which the budget allows; worst, {worst}"
    if count == 1:
        return f"{worst.where} is within {tolerance.band()}: {worst.change()}"
    return f"within {tolerance.band()} at {plural(count, noun)}; largest error {worst.change()}"


def _disagreement(
    name: str,
    tolerance: Tolerance,
    sides: Sides,
    count: int,
    noun: str,
    differing: Sequence[ComparedPoint],
    outside: Sequence[ComparedPoint],
) -> tuple[Kind, str]:
    def share(points: Sequence[ComparedPoint]) -> str:
        return f"at {len(points):,} of {plural(count, noun)}" if count > 1 else f"in the {noun}"

    band = f"the tolerance of {tolerance.band()}"
    if holes := [point for point in outside if point.error is None]:
        if holes[0].actual is not None and math.isfinite(holes[0].actual):
            return "uncomparable", f"{CANNOT_COMPARE}{sides.expected} has no number {share(holes)}"
        return "nan", f"{sides.actual} has no number {share(holes)}"
    if all(map(_in_last_digits, differing)):
        needed = "an exact match is required" if tolerance.exact else f"outside {band}"
        return "drift", f"last-digit drift {share(differing)}; {needed}"
    if not outside:
        return "drift", f"drift {share(differing)}, within {band}; an exact match is required"
    if all(_is_better(name, point) for point in outside):
        advice = "; refresh the golden" if sides.refreshable else ""
        return "improvement", f"improvement beyond {band} {share(outside)}{advice}"
    budget = 0 if tolerance.exact else tolerance.budget(count)
    allowed = f" ({budget:,} allowed)" if budget else ""
    return "regression", f"regression: outside {band} {share(outside)}{allowed}"


def _in_last_digits(point: ComparedPoint) -> bool:
    if point.error is None or point.expected is None:
        return False
    size = abs(point.expected)
    # At 5 decimals, one unit in the last place is more than that ratio of a value under 0.1.
    return abs(point.error) <= max(size * _LAST_DIGITS, _LAST_DECIMAL if size >= 0.001 else 0)


def _is_better(name: str, point: ComparedPoint) -> bool:
    """Tell whether speed or memory improved. A loss that falls unexpectedly is a fault."""
    if point.error is None or not point.actual or point.actual < 0:
        return False
    if name.startswith("throughput"):
        return point.error > 0
    return point.error < 0 and (name == "iteration-time" or name.startswith("mem-"))


def figure(value: float | None) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, NonNumber):
        return value.text if value.text in ("nan", "null") else repr(value.text[:30])
    return f"{value:.12g}"


def percent(ratio: float) -> str:
    return f"{ratio * 100:+,.0f}%" if 10 <= abs(ratio) < 1e6 else f"{ratio * 100:+.3g}%"

"""What makes a curve unfit to compare, however well two of them match."""

from __future__ import annotations

import math
from itertools import filterfalse

from specgen.core.wording import plural
from specgen.golden.compare.tolerance import Tolerance
from specgen.golden.compare.verdict import ComparedPoint, MetricResult, Sides, failure, figure
from specgen.results.evidence import stops_short
from specgen.results.values import NonNumber, Series, finite


def golden_fault(series: Series, tolerance: Tolerance | None) -> str | None:
    """Say what makes a golden's curve unfit, as the rest of the sentence "the golden ..."."""
    if not series:
        return "has no values"
    if all(map(math.isfinite, series.values())):
        return None
    numbers = finite(series)
    if quoted := _quoted_number(series):
        return f"stores numbers as text, such as {quoted}"
    if not numbers:
        return "is nan at every step"
    if tolerance and tolerance.reduce and _logged_at_an_interval(series, numbers):
        return None
    if (reached := max(numbers)) < max(series):
        start = min(step for step in series if step > reached)
        return f"is nan from step {start:,} to its end at step {max(series):,}"
    if len(numbers) * 2 <= len(series):
        return f"is nan at {len(series) - len(numbers):,} of its {len(series):,} steps"
    return None


def _logged_at_an_interval(series: Series, numbers: Series) -> bool:
    """Tell whether nan stands only between the steps of a logging interval, such as 2."""
    interval = math.gcd(*(step for step in numbers if step > 1))
    due = {step for step in series if interval and step % interval == 0}
    return interval > 1 and len(due) > 1 and due <= numbers.keys()


def _quoted_number(series: Series) -> str | None:
    for value in dict.fromkeys(filterfalse(math.isfinite, series.values())):
        if (
            isinstance(value, NonNumber)
            and value.text != "nan"
            and any(map(str.isdigit, value.text))
        ):
            return figure(value)
    return None


def run_fault(
    name: str,
    golden: Series,
    run: Series,
    tolerance: Tolerance,
    last_step: int | None,
    sides: Sides,
) -> MetricResult | None:
    """Return the failure of a run that died, turned nan or lacks steps that the golden has."""
    expected, numbers = finite(golden), finite(run)
    if not run:
        return failure(name, "incomplete", "it logged no value")
    if len(numbers) < len(run) and (quoted := _quoted_number(run)):
        reason = f"{sides.actual} stores numbers as text, such as {quoted}"
        return failure(name, "uncomparable", reason)
    reached, end = max(numbers, default=-1), max(expected, default=-1)
    holes = sorted(expected.keys() - numbers.keys())
    if tolerance.reduce and holes[:1] == [min(golden)] and not _is_nan(run.get(holes[0])):
        # Megatron no longer times the first step of a run, though older goldens hold it.
        holes = holes[1:]
    first = _point(holes[0], golden, run) if holes else None
    # Placeholders between the steps of a slower logging interval are not a nan tail.
    sparse = bool(tolerance.reduce) and reached >= end and _logged_at_an_interval(run, numbers)
    blanks = sorted(run.keys() - numbers.keys())
    if not sparse and (tail := [step for step in blanks if step > reached]):
        point = _point(tail[0], golden, run)
        if _is_nan(point.actual):
            return failure(name, "nan", f"{sides.actual} is nan from step {tail[0]:,} on", point)
        # Older test scripts stored "nan" for every step that a run did not reach.
        return failure(name, "incomplete", f"it has only nan from step {tail[0]:,} on", point)
    if holes and reached < end:
        return failure(name, "incomplete", _stopped(reached, expected, last_step, sides), first)
    if holes:
        count = plural(len(holes), "step")
        reason = f"{sides.actual} has no number at {count} where {sides.expected} has one"
        return failure(name, "nan" if holes[0] in run else "incomplete", reason, first)
    for step in blanks:
        if _is_nan(run[step]) or (step > end and not sparse):
            reason = f"{sides.actual} is nan at step {step:,}"
            return failure(name, "nan", reason, _point(step, golden, run))
    if last_step and numbers and stops_short(name, numbers, last_step):
        return failure(name, "incomplete", f"it stops at step {reached:,} of {last_step:,}")
    return None


def _is_nan(value: float | None) -> bool:
    """Whether the trainer computed nan or infinity, as opposed to logging nothing."""
    return value is not None and not math.isfinite(value) and not isinstance(value, NonNumber)


def _stopped(reached: int, expected: Series, last_step: int | None, sides: Sides) -> str:
    start, end = min(step for step in expected if step > reached), max(expected)
    missing = f"steps {start:,} to {end:,} are" if start < end else f"step {end:,} is"
    reason = f"it stops at step {reached:,}, so {sides.expected}'s {missing} missing"
    if last_step is not None and last_step < end:
        reason += f"; the config runs only {last_step:,} steps, "
        reason += f"so {sides.expected} comes from a longer run"
    return reason


def _point(step: int, golden: Series, run: Series) -> ComparedPoint:
    return ComparedPoint(f"step {step:,}", step, golden.get(step), run.get(step))

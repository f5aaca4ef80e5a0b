"""Checks that need no golden: one figure of a curve against fixed bounds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import did_you_mean, listing, plural
from specgen.files.nodes import MapNode, elements, is_on
from specgen.golden.compare.curves import thin
from specgen.golden.compare.tolerance import Tolerance
from specgen.golden.compare.verdict import Comparison, Curve, MetricResult, conclude, failure
from specgen.recipes.model_config import ModelConfig
from specgen.results import evidence
from specgen.results.values import RunFault, Series, Values, in_order

_FIGURES: dict[str, tuple[str, Callable[[list[float]], float]]] = {
    "min": ("minimum", min),
    "max": ("maximum", max),
    "mean": ("mean", lambda values: math.fsum(value / len(values) for value in values)),
    "median": ("median", median),
    "last": ("last value", operator.itemgetter(-1)),
}
_LOWER = {"above": operator.gt, "at_least": operator.ge}
_UPPER = {"below": operator.lt, "at_most": operator.le}
_RELATIONS = _LOWER | _UPPER


class Check(NamedTuple):
    metric: str
    take: str
    """A key of _FIGURES. Unused if `share_above` is set."""
    share_above: float | None
    first: int | None
    last: int
    """Both ends count. A negative one counts logged values from the end, where -1 is the last."""
    bounds: Mapping[str, float]
    advisory: bool


def declared_checks(config: ModelConfig | None) -> list[Check]:
    """Read METRIC_CHECKS. Raises for a check that is misspelled, or that no run could pass."""
    entries = elements(config.checked("METRIC_CHECKS")) if config else []
    return [_parse(entry) for entry in entries if isinstance(entry, MapNode)]


def _parse(entry: MapNode) -> Check:
    steps = [int(float(word)) for word in entry.texts("steps")]
    bounds = {key: _number(entry, key) for key in _RELATIONS if entry.get(key)}
    check = Check(
        entry.text("metric") or "",
        entry.text("take") or "last",
        _number(entry, "share_above") if entry.get("share_above") else None,
        steps[0] if steps else None,
        steps[-1] if steps else -1,
        bounds,
        is_on(entry.text("advisory")),
    )
    for message, hint in _mistakes(check, states_take=bool(entry.get("take"))):
        raise SpecgenError(message, entry.span, hint=hint, rule="invalid-shape")
    return check


def _number(entry: MapNode, key: str) -> float:
    text = entry.text(key) or ""
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not math.isfinite(value):
        raise SpecgenError(f"`{key}` is too large", entry.values[key].span, rule="invalid-shape")
    return value


def _mistakes(check: Check, *, states_take: bool) -> Iterator[tuple[str, str | None]]:
    first, last, is_share = check.first, check.last, check.share_above is not None
    low, high = _band(check)
    if not check.bounds:
        yield "the check has no bound", f"add one of {listing(_RELATIONS)}"
    if states_take and is_share:
        yield "a check has `take` or `share_above`, and not both", None
    if not (states_take or is_share or first == last):
        yield "the check does not say which figure to judge", f"add `take`: {listing(_FIGURES)}"
    if first is not None and (first < 0) == (last < 0) and first > last:
        yield "`steps` ends before it starts", None
    if first is not None and first < 0 <= last:
        yield "`steps` starts from the end of the run, and so must end there too", None
    if low > high or (low == high and not _holds(check, low)):
        yield "no value is within these bounds", None
    if is_share and not all(0 <= bound <= 1 for bound in check.bounds.values()):
        yield "a share lies between 0 and 1", "write 2% or 0.02"


def _band(check: Check) -> tuple[float, float]:
    lows, highs = ([v for k, v in check.bounds.items() if k in side] for side in (_LOWER, _UPPER))
    return max(lows, default=-math.inf), min(highs, default=math.inf)


def _holds(check: Check, value: float) -> bool:
    return all(_RELATIONS[key](value, bound) for key, bound in check.bounds.items())


def with_checks(
    comparison: Comparison | None, run: Values, checks: Sequence[Check], last_step: int | None
) -> Comparison:
    """The comparison with a golden, if there is one, and the verdicts of the checks."""
    if comparison and not checks:
        return comparison
    results = [_judge(check, run, last_step)._replace(is_check=True) for check in checks]
    if comparison is None:
        return conclude(results, run.notes)
    if comparison.verdict == "fail" and not comparison.metrics:
        results.insert(0, MetricResult("golden", "fail", comparison.reason, "uncomparable"))
    return conclude([*comparison.metrics, *results], comparison.notes)


def _judge(check: Check, run: Values, last_step: int | None) -> MetricResult:
    name = check.metric
    if name not in run.metrics:
        meant = did_you_mean(name, run.metrics)
        hint = f"; {meant}" if meant else f", only {listing(run.metrics, 6)}"
        return failure(name, "uncomparable", f"the run did not log it{hint if run.metrics else ''}")
    series = in_order(run.series(name))
    steps = _window(check, list(series))
    if fault := _run_fault(check, run, series, last_step):
        return failure(name, fault.kind, fault.reason)._replace(
            curve=Curve([], thin(series), [], Tolerance())
        )
    values = [series[step] for step in steps]
    where = f"step {steps[0]:,}" if len(steps) == 1 else f"steps {steps[0]:,} to {steps[-1]:,}"
    if check.share_above is None:
        noun, take = _FIGURES[check.take]
        value = take(values)
        subject = f"the {noun} of {where}" if len(steps) > 1 else f"the value at {where}"
        curve = _chart(check, series, (steps[0], steps[-1]), value)
    else:
        over = {step: series[step] for step in steps if series[step] > check.share_above}
        value = len(over) / len(steps)
        subject = f"the share of {where} above {check.share_above:g}"
        curve = Curve([], thin(series), thin(over), Tolerance())
    return _verdict(check, subject, value)._replace(curve=curve)


def _verdict(check: Check, subject: str, value: float) -> MetricResult:
    def shown(number: float) -> str:
        if check.share_above is not None:
            return f"{number * 100:.4g}%"
        # More digits where six would make a value look like its bound.
        short = f"{number:.6g}"
        return repr(number) if number != float(short) in check.bounds.values() else short

    wanted = " and ".join(f"{k.replace('_', ' ')} {shown(v)}" for k, v in check.bounds.items())
    if _holds(check, value):
        reason = f"{subject} is {shown(value)}, {wanted}"
        return MetricResult(check.metric, "pass", reason, None, wanted)
    reason = f"{subject} is {shown(value)}, and must be {wanted}"
    return MetricResult(
        check.metric, "fail", reason, "out-of-bounds", wanted, advisory=check.advisory
    )


def _window(check: Check, logged: list[int]) -> list[int]:
    if check.first is not None and check.first < 0:
        return logged[check.first : len(logged) + check.last + 1]
    kept = logged[: max(len(logged) + check.last + 1, 0)] if check.last < 0 else logged
    return [s for s in kept if s >= (check.first or 0) and (check.last < 0 or s <= check.last)]


def _missing(check: Check, logged: list[int], steps: list[int]) -> RunFault | None:
    """A step of the window that the metric's usual interval would have given a value."""
    first, last = check.first, check.last
    interval = evidence.usual_interval(logged)
    reason = None
    if not logged:
        reason = "it logged no value"
    elif first is not None and len(logged) < -first:
        reason = f"it has {plural(len(logged), 'value')}, and the check needs the last {-first:,}"
    elif last >= 0 and logged[-1] + interval <= last:
        reason = f"it stops at step {logged[-1]:,}, and the check needs step {last:,}"
    elif not steps:
        reason = "it has no value at " + (f"step {last:,}" if first == last else "those steps")
    elif first is not None and first >= 0 and steps[0] - max(first, 1) >= interval:
        reason = f"it has no value from step {first:,} to {steps[0] - 1:,}"
    else:
        ends = [*steps, last + 1] if last >= 0 else steps
        if hole := next(((a, b) for a, b in pairwise(ends) if b - a >= 2 * interval), None):
            reason = f"it has no value between steps {hole[0]:,} and {hole[1]:,}"
    return RunFault("incomplete", reason) if reason else None


def _run_fault(check: Check, run: Values, series: Series, last_step: int | None) -> RunFault | None:
    """Return the fault that makes a check meaningless: missing numbers, or an incomplete run."""
    name, logged = check.metric, list(series)
    steps, to_the_end = _window(check, logged), check.last < 0
    # A metric that is checked at early steps need not go on, provided that the run does.
    return (
        evidence.non_finite(series, [*steps, *logged[-1:]])
        or _missing(check, logged, steps)
        or run.fault(name, last_step)
        or evidence.too_short(run, [name] if to_the_end else [name, *run.metrics], last_step)
        or (evidence.ends_early(run, name) if to_the_end else None)
        or (evidence.starts_late(run, name) if check.first is None else None)
    )


def _chart(check: Check, series: Series, window: tuple[int, int], value: float) -> Curve:
    """Return the chart of a check, with its bounds drawn as the band of a tolerance."""
    low, high = _band(check)
    if math.isinf(high):
        centre, band = low, Tolerance(direction="higher-is-better")
    elif math.isinf(low):
        centre, band = high, Tolerance(direction="lower-is-better")
    else:
        centre, band = low / 2 + high / 2, Tolerance(atol=high / 2 - low / 2)
    return Curve([], thin(series), [], band, (*window, centre, value))

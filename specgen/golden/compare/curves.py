"""Compares training and RL curves, and a resumed run with the first."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from specgen.core.wording import listing, suggestion
from specgen.golden.compare.soundness import golden_fault, run_fault
from specgen.golden.compare.tolerance import HOW_TO_SET, MEMORY, RECORDED, Tolerance
from specgen.golden.compare.verdict import (
    SHIFTS,
    Checks,
    ComparedPoint,
    Curve,
    MetricResult,
    Sides,
    failure,
    judge,
)
from specgen.results.names import LOSS
from specgen.results.values import NonNumber, Series, Values, finite

DECIMALS = 5
CHART_POINTS = 400
FEWEST_STEPS_FOR_OUTLIER = 10
_RL_LOSS = ("lm-loss", "lm loss")


def compare_curves(golden: Values, run: Values, checks: Checks) -> list[MetricResult]:
    results = [_metric(name, golden, run, checks) for name in checks.tolerances]
    if checks.mode == "rl":
        lacking = [name for name in golden.metrics if name not in run.metrics]
        reason = f"{checks.sides.expected} has it, and {checks.sides.actual} did not log it"
        results += [
            failure(n, "uncomparable", reason) for n in lacking if n not in checks.tolerances
        ]
    return results


def compare_resumed(first: Values, second: Values, checks: Checks) -> list[MetricResult]:
    """Compare a resumed run with the second half of the first run."""
    reached = max((max(first.series(name), default=0) for name in first.metrics), default=0)
    half = (checks.last_step or reached) // 2

    def second_half(run: Values) -> Values:
        curves = {
            name: {step: value for step, value in recorded(run, name).items() if step > half}
            for name in run.metrics
            if name in checks.tolerances
        }
        kept = Values(run.path, curves=curves, faults=run.faults if run is second else ())
        kept.printed, kept.second_lines = run.printed, run.second_lines
        return kept

    if any(map(first.positional, first.metrics)):
        checks = checks._replace(last_step=None)
    sides = Sides("the first run", "the resumed run", refreshable=False, after=half)
    results = compare_curves(second_half(first), second_half(second), checks._replace(sides=sides))
    return [result._replace(resumed=True) for result in results]


def started_from_scratch(first: Values, second: Values, checks: Checks) -> bool:
    """Tell whether the resumed run started at the first step, and so loaded no checkpoint."""
    curves = [
        (finite(first.series(name)), finite(second.series(name)))
        for name in checks.tolerances
        if name in first.metrics and name in second.metrics and not second.positional(name)
    ]
    anew = [min(one) in other for one, other in curves if len(one) > 1]
    return bool(anew) and all(anew)


def recorded(run: Values, metric: str) -> Series:
    """A run's curve as a golden would store it."""
    series = run.series(metric)
    if run.data or metric not in RECORDED:
        return series
    return {s: v if isinstance(v, NonNumber) else round(v, DECIMALS) for s, v in series.items()}


def _matching_steps(run: Values, printed: Series, stored: Series, decimals: int) -> list[int]:
    """The steps at which a loss that is stored with `decimals` can have been printed so.

    Rounding twice can end one digit away from rounding once. And from Megatron Core 0.16 on, the
    first line does not reset the sums, so the second holds the mean of both steps.
    """
    steps = []
    for step in printed.keys() & stored.keys():
        if not (printed[step] and math.isfinite(printed[step])):
            continue
        # A line has 7 digits.
        slack = 10.0 ** (math.floor(math.log10(abs(printed[step]))) - 6) + 10.0**-decimals
        before = stored.get(step - 1, math.nan) if step in run.second_lines else math.nan
        mean = (before + stored[step]) / 2
        if abs(printed[step] - stored[step]) < slack * 0.499 or abs(printed[step] - mean) < slack:
            steps.append(step)
    return steps


def aligned(golden: Values, run: Values, metric: str) -> tuple[Series, Series]:
    """Both curves by step, the run's rounded if the golden's is."""
    expected, actual = golden.series(metric), run.series(metric)
    if not run.data and all(round(v, DECIMALS) == v for v in finite(expected).values()):
        unrounded, actual = actual, recorded(run, metric)
        if run.printed and metric.endswith("loss"):
            same = _matching_steps(run, unrounded, expected, DECIMALS)
            actual = actual | {step: expected[step] for step in same}
    if (
        golden.positional(metric)
        and not run.positional(metric)
        and actual.keys() != expected.keys()
    ):
        # The list form counts logged values, and an fp16 run logs no num-zeros at first.
        logged = sorted(step for step, value in actual.items() if not isinstance(value, NonNumber))
        offset = logged[-1] - len(logged) if logged else 0
        expected = {
            logged[position - 1] if position <= len(logged) else position + offset: value
            for position, value in expected.items()
        }
    return expected, actual


def stored_name(name: str, golden: Values, checks: Checks) -> str:
    """Return the golden's name for a metric. Megatron-LM's RL loss has two spellings."""
    if checks.mode == "rl" and checks.strict and name in _RL_LOSS:
        return next((each for each in (name, *_RL_LOSS) if each in golden.metrics), name)
    return name


def _metric(name: str, golden: Values, run: Values, checks: Checks) -> MetricResult:
    tolerance, stored = checks.tolerances[name], stored_name(name, golden, checks)
    sides = checks.sides
    passed_over = name not in run.metrics or name in checks.ignored
    lacking = name in golden.metrics and name not in run.metrics
    if checks.mode == "rl" and not checks.strict and passed_over and not lacking:
        return MetricResult(name, "skipped", "Megatron-LM does not compare it in RL mode")
    if stored not in golden.metrics:
        reasons = (f"{sides.expected} lacks it", suggestion(name, golden.metrics))
        return failure(name, "uncomparable", "; ".join(filter(None, reasons)))
    if stored not in run.metrics:
        only = f", only {listing(run.metrics, 6)}" if run.metrics else ""
        return failure(name, "uncomparable", f"{sides.actual} did not log it{only}")
    if tolerance is None:
        reason = "no tolerance is known for it; set one under `metrics` in specgen.yaml"
        return failure(name, "uncomparable", reason)
    expected, actual = aligned(golden, run, stored)
    if name == "lm-loss" and not checks.strict and len(finite(expected)) < len(expected):
        return failure(name, "uncomparable", "Megatron-LM's RL comparer crashes on a nan golden")
    if run.positional(stored):
        checks = checks._replace(last_step=None)
    result = _curve(name, expected, actual, tolerance, checks)
    fault = run.fault(stored, checks.last_step) if checks.strict else None
    if fault and result.kind not in ("incomplete", "nan"):
        unsound = failure(name, fault.kind, fault.reason)
        return unsound._replace(tolerance=result.tolerance, curve=result.curve)
    if tolerance.is_guess and result.kind in SHIFTS:
        reason = f"it differs, and must be equal while it has no tolerance; {HOW_TO_SET}"
        return result._replace(reason=reason)
    return result


def _curve(
    name: str, golden: Series, run: Series, tolerance: Tolerance, checks: Checks
) -> MetricResult:
    strict, sides = checks.strict, checks.sides
    expected, actual = after_warmup(golden, tolerance), after_warmup(run, tolerance)
    if not expected:
        left_out = tolerance.warmup if golden else sides.after
        after = f" after step {left_out:,}" if left_out else ""
        return failure(name, "uncomparable", f"{sides.expected} has no values{after}")
    if strict and tolerance.outliers is None and len(expected) < FEWEST_STEPS_FOR_OUTLIER:
        tolerance = tolerance._replace(outliers=0)
    tolerance, reduced, bad = tolerance._replace(small_outliers_only=strict), None, []
    if tolerance.reduce:
        result, reduced = _reduced(name, expected, actual, tolerance, sides)
    else:
        result, at_fault = _stepwise(name, expected, actual, tolerance, sides)
        bad = [point.step for point in at_fault if point.step is not None]
    # Megatron-LM's verdict stands under its policy, but a failure still gets its true cause.
    if strict or result.blocks:
        fault = golden_fault(expected, tolerance)
        unsound = failure(name, "uncomparable", f"{sides.expected} {fault}") if fault else None
        last_step = checks.last_step if strict else None
        stopped = run_fault(name, expected, actual, tolerance, last_step, sides)
        if unsound := unsound or stopped:
            result = unsound._replace(tolerance=result.tolerance)
            bad = sorted({*bad, *(step for step in finite(expected) if step not in actual)})
            bad += [step for step in [result.first and result.first.step] if step is not None]
        elif strict and name in MEMORY and reduced and reduced[3] <= 0 < reduced[2]:
            result = failure(name, "incomplete", "it reports no memory in use")
    marks = [(step, run.get(step, math.nan)) for step in _thin_marks(bad, result)]
    return result._replace(
        curve=chart_curve(golden, run, tolerance)._replace(bad=marks, reduced=reduced)
    )


def after_warmup(series: Series, tolerance: Tolerance) -> Series:
    if not tolerance.warmup:
        return series
    return {step: value for step, value in series.items() if step > tolerance.warmup}


def _missing_as_inf(value: float | None) -> float:
    """Turn text and a missing step into infinity, as Megatron-LM does, so that they match."""
    return math.inf if value is None or isinstance(value, NonNumber) else value


def _stepwise(
    name: str, golden: Series, run: Series, tolerance: Tolerance, sides: Sides
) -> tuple[MetricResult, list[ComparedPoint]]:
    differing = [
        ComparedPoint(f"step {step:,}", step, golden[step], run.get(step))
        for step in sorted(golden)
        if golden[step] != run.get(step)
        and _missing_as_inf(golden[step]) != _missing_as_inf(run.get(step))
    ]
    result, outside = judge(name, tolerance, sides, len(golden), differing)
    if tolerance.small_outliers_only and result.verdict == "pass":
        for point in outside:
            if excess := _why_no_outlier(name, point, max(golden), tolerance):
                none_allowed = tolerance._replace(outliers=0)
                result = judge(name, none_allowed, sides, len(golden), differing)[0]
                return result._replace(reason=f"{result.reason}; {excess}"), outside
    return result, outside


def _why_no_outlier(name: str, point: ComparedPoint, end: int, tolerance: Tolerance) -> str | None:
    """Say why an outlier is not allowed: it is too far off, or is the last step of a loss."""
    if point.step == end and LOSS.search(name):
        return "the last step of a loss is never an outlier"
    if point.expected is None or point.actual is None or point.error is None:
        return None  # `run_fault` and `golden_fault` say what is missing.
    if not tolerance.forgives(point.expected, point.actual):
        return f"{point.where} is too far off for an outlier"
    return None


def window_steps(golden: Series, tolerance: Tolerance) -> list[int]:
    """The golden's steps that a median or maximum is taken over."""
    if tolerance.skip:
        return list(golden)[tolerance.skip :]
    steps = sorted(finite(golden))
    if tolerance.window is None or not steps:
        return steps
    if tolerance.window != "steady":
        return [step for step in steps if tolerance.window[0] <= step <= tolerance.window[1]]
    first, last = (5, 20) if steps[-1] <= 25 else (30, 45)
    later = [step for step in steps if step >= first]
    return [step for step in later if step <= last] or later[:4]


def reduce_values(values: Iterable[float], tolerance: Tolerance) -> float:
    ordered = sorted(values)
    if not ordered or any(map(math.isnan, ordered)):
        return math.nan
    if tolerance.reduce == "max":
        return ordered[-1]
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


def _reduced(
    name: str, golden: Series, run: Series, tolerance: Tolerance, sides: Sides
) -> tuple[MetricResult, tuple[int, int, float, float] | None]:
    steps = window_steps(golden, tolerance)
    noun = "maximum" if tolerance.reduce == "max" else "median"
    if not steps:
        reason = f"{sides.expected} has no step in the window of its {noun}"
        return failure(name, "uncomparable", reason), None
    expected = reduce_values((golden[step] for step in steps), tolerance)
    if tolerance.scaled and not tolerance.window:
        actual = reduce_values(list(run.values())[tolerance.skip :], tolerance)
    else:
        actual = reduce_values((_missing_as_inf(run.get(step)) for step in steps), tolerance)
    where = f"the {noun} of steps {min(steps):,} to {max(steps):,}"
    differing = [ComparedPoint(where, None, expected, actual)] if expected != actual else []
    result = judge(name, tolerance, sides, 1, differing, noun)[0]
    return result, (min(steps), max(steps), expected, actual)


def chart_curve(golden: Series, run: Series, tolerance: Tolerance | None) -> Curve:
    """Return a chart's curves. The difference is taken before they are thinned out."""
    curve = Curve(thin(golden), thin(run), [], tolerance or Tolerance())
    errors = finite({step: run[step] - golden[step] for step in golden if step in run})
    if not any(errors.values()):
        return curve
    if relative := all(golden[step] for step, error in errors.items() if error):
        errors = {step: error and error / abs(golden[step]) for step, error in errors.items()}
    return curve._replace(difference=thin(errors), relative=relative)


def thin(series: Series) -> list[tuple[int, float]]:
    """The lowest and highest value of each stretch, so that no spike disappears."""
    points = sorted(finite(series).items())
    if len(points) <= CHART_POINTS:
        return points
    width = math.ceil(len(points) * 2 / CHART_POINTS)
    kept = {points[0], points[-1]}
    for start in range(0, len(points), width):
        stretch = sorted(points[start : start + width], key=lambda point: point[1])
        kept |= {stretch[0], stretch[-1]}
    return sorted(kept)


def _thin_marks(steps: Sequence[int], result: MetricResult) -> list[int]:
    named = (point.step for point in (result.first, result.worst) if point and point.step in steps)
    spread = steps[:: max(1, len(steps) * 4 // CHART_POINTS)]
    return sorted({*spread, *(step for step in named if step is not None)})

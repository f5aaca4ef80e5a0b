"""The one judgement of what a run logged: it ended well, is long enough, and has its numbers.

`run`, `ab` and the `golden` commands all ask here. `golden/locate/provenance.py` adds what only a
results folder can tell: how the job ended, and whether it ran today's files.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from specgen.results.names import BY_SAMPLES, SKIPPED_STEPS
from specgen.results.values import NonNumber, RunFault, Series, Values, finite

# Megatron does not time the first step, and counts no zeros while fp16 overflows.
_START_LATE = ("iteration-time", "num-zeros")


def curve_fault(
    run: Values, metric: str, last_step: int | None, *, warmup: int = 0
) -> RunFault | None:
    """Why the whole curve is no evidence of a good run. Steps up to `warmup` are not judged."""
    if (fault := run.fault(metric, last_step)) or run.positional(metric):
        return fault
    series = run.series(metric)
    return (
        non_finite(series, nan_steps(series))
        or too_short(run, [metric], last_step)
        or ends_early(run, metric)
        or starts_late(run, metric, warmup)
        or _gap(run, metric, warmup)
    )


def non_finite(series: Series, steps: Sequence[int]) -> RunFault | None:
    """The first of `steps` that holds nan, infinity or a placeholder."""
    for step in steps:
        if isinstance(series[step], NonNumber):
            return RunFault("incomplete", f"it has no number at step {step:,}")
        if not math.isfinite(series[step]):
            return RunFault("nan", f"the run is {series[step]} at step {step:,}")
    return None


def nan_steps(series: Series) -> list[int]:
    """List the steps at which the trainer computed nan or infinity. Placeholders do not count."""
    blank = (step for step, value in series.items() if not math.isfinite(value))
    return sorted(step for step in blank if not isinstance(series[step], NonNumber))


def turns_nan(series: Series) -> int | None:
    """Return the first such step, or the last step if that holds the placeholder "nan"."""
    end = max(series, default=0)
    ends_blank = isinstance(last := series.get(end), NonNumber) and last.text == "nan"
    return next(iter(nan_steps(series)), end if ends_blank else None)


def stops_short(name: str, series: Series, last_step: int) -> bool:
    """Whether a curve lacks a step that its own interval would have reached by `last_step`."""
    before, end = [0, 0, *sorted(series)][-2:]
    # A step in which fp16 overflows has no count of zeros, and that can be the last one.
    slack = (0 in series) + (name == "num-zeros")
    return end + max(end - before, 1) + slack <= last_step


def too_short(run: Values, metrics: Sequence[str], last_step: int | None) -> RunFault | None:
    """The fault of a run in which none of `metrics` reaches the last step."""
    last, reached = run.length(last_step), 0
    if not last or not metrics:
        return None
    for name in metrics:
        numbers = finite(run.series(name))
        if not stops_short(name, numbers, last):
            return None
        reached = max(reached, max(numbers, default=0))
    return RunFault("incomplete", f"it stops at step {reached:,} of {last:,}")


def unknown_length(run: Values, last_step: int | None = None) -> tuple[str, ...]:
    """The note for curves that would look the same if the run had been killed at their end."""
    if last_step or run.states_length or run.kind != "curves" or not run.metrics:
        return ()
    end = max(max(run.series(name), default=0) for name in run.metrics)
    return (f"not checked: whether step {end:,} was the last one; nothing states the run's length",)


def usual_interval(logged: Sequence[int]) -> int:
    gaps = [after - before for before, after in pairwise(logged)]
    return median_low(gaps) if gaps else max(*logged, 1, 1)


def ends_early(run: Values, metric: str) -> RunFault | None:
    """The fault of a metric that stops while the run goes on."""
    if not (logged := sorted(finite(run.series(metric)))):
        return None
    end, interval = logged[-1], usual_interval(logged) if len(logged) > 1 else 1
    due = end + interval + (metric == "num-zeros")
    for name, steps, related in _curves_on_same_steps(run, metric):
        # An older verl logs its last validation one step after the last training step.
        goes_on = sum(step > end for step in steps) > (0 if related else 1)
        unsure = run.counted_apart is None
        if goes_on and (end in steps and due in steps if unsure else max(steps) >= due):
            reason = f"it stops at step {end:,}, and {name} goes on to step {max(steps):,}"
            return RunFault("incomplete", reason)
    return None


def starts_late(run: Values, metric: str, warmup: int = 0) -> RunFault | None:
    """The fault of a metric that lacks the steps with which the run begins."""
    logged = sorted(finite(run.series(metric)))
    if not logged or metric in _START_LATE:
        return None
    gaps = [after - before for before, after in pairwise(logged)]
    # One or two values may be those of an evaluation that is seldom due, and of the last one.
    is_regular = len(gaps) > 1 or gaps == [1]
    for name, steps, related in _curves_on_same_steps(run, metric):
        earlier = [step for step in steps if warmup < step < logged[0]]
        if not earlier or not (is_regular or (related and _prefix(metric))):
            continue
        if logged[0] - min(earlier) >= max(gaps, default=1):
            reason = f"it starts at step {logged[0]:,}, and {name} at step {min(earlier):,}"
            return RunFault("incomplete", reason)
    return None


def _gap(run: Values, metric: str, warmup: int) -> RunFault | None:
    """Return the fault of a metric that is logged at a regular interval, and has a gap."""
    # A step in which fp16 overflows has no loss in Megatron's log.
    skipped = run.series(SKIPPED_STEPS) if SKIPPED_STEPS in run.metrics else {}
    steps = {*finite(run.series(metric)), *(step for step, count in skipped.items() if count)}
    logged = sorted(step for step in steps if step > warmup)
    if metric in _START_LATE or len(logged) < 2:
        return None
    interval, pairs = usual_interval(logged), list(pairwise(logged))
    holes = [(before, after) for before, after in pairs if after - before >= 2 * interval]
    if holes and 4 * sum(after - before == interval for before, after in pairs) >= 3 * len(pairs):
        return RunFault(
            "incomplete", "it has no value between steps {:,} and {:,}".format(*holes[0])
        )
    return None


def _curves_on_same_steps(run: Values, metric: str) -> Iterator[tuple[str, Series, bool]]:
    """The other curves that count the same steps, and whether each has the metric's prefix.

    In event files only a shared prefix shows that, because slime has two counters.
    """
    apart = run.counted_apart
    for name in run.metrics:
        related = _prefix(name) == _prefix(metric)
        alike = apart is not None and name.startswith(apart) == metric.startswith(apart)
        if name != metric and (related or alike) and not name.endswith(BY_SAMPLES):
            yield name, finite(run.series(name)), related


def _prefix(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""

"""Whether a run that exited with 0 really worked. A trainer that dies or turns nan looks fast."""

from __future__ import annotations

from math import isfinite
from typing import NamedTuple

from specgen.ab.command import RunFailed
from specgen.ab.metrics import BenchmarkOutput
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.results.evidence import too_short
from specgen.results.names import LOSS, is_performance
from specgen.results.readers.ending import hidden_crash
from specgen.results.values import Metrics, NonNumber, RunFault, Series, is_number

# A benchmark that runs for a fixed time takes a few steps more or less in each run.
_SAME_LENGTH = 0.8


class _CurveSummary(NamedTuple):
    """All that is kept of a curve, so that a long log is never in memory whole."""

    length: int
    has_number: bool
    nan_from: int | None
    """The step from which it is nan to its end."""


class RoundCurves(NamedTuple):
    """What a run logged step by step, whichever source its metrics come from."""

    by_name: dict[str, _CurveSummary]
    faults: tuple[RunFault, ...] = ()

    @property
    def steps(self) -> int:
        return max((each.length for each in self.by_name.values()), default=0)

    @property
    def ending_in_nan(self) -> list[str]:
        return [name for name, each in self.by_name.items() if each.nan_from is not None]


def read_curves(output: BenchmarkOutput) -> RoundCurves:
    """Summarise the run's curves. It may have none, as metrics can come from elsewhere."""
    crashes = tuple(filter(None, map(hidden_crash, output.logs)))
    try:
        run = output.results()
    except SpecgenError:
        return RoundCurves({}, crashes)
    summaries = {
        name: summary
        for name in run.metrics
        if not run.positional(name)
        if (summary := _summary(run.series(name)))
    }
    with_numbers = [name for name, each in summaries.items() if each.has_number]
    faults = [too_short(run, with_numbers, output.last_step)]
    faults += (run.fault(name, output.last_step) for name in run.metrics)
    return RoundCurves(summaries, tuple(filter(None, [*faults, *crashes])))


def _summary(stored: Series) -> _CurveSummary | None:
    # A NonNumber stands for a step that was not logged.
    series = {step: value for step, value in stored.items() if not isinstance(value, NonNumber)}
    if not series:
        return None
    last_number = max((step for step, value in series.items() if isfinite(value)), default=-1)
    return _CurveSummary(
        length=len(series),
        has_number=last_number >= 0,
        nan_from=min((step for step in series if step > last_number), default=None),
    )


def require_complete(curves: RoundCurves) -> None:
    """Fail a run that stops early. A script can hide that its trainer died."""
    for fault in curves.faults:
        if fault.kind == "incomplete":
            raise RunFailed(fault.reason)


def require_finite_loss(curves: RoundCurves, reported: Metrics) -> None:
    """Fail a run whose loss turns nan. One that is never a number may only be unused."""
    for fault in curves.faults:
        if fault.kind == "nan":
            raise RunFailed(fault.reason)
    losses = [name for name in curves.by_name if LOSS.search(name)]
    broken = [name for name in curves.ending_in_nan if name in losses]
    for name in broken:
        summary = curves.by_name[name]
        if summary.has_number or broken == losses:
            raise RunFailed(f"its {name} is nan from step {summary.nan_from:,} on")
    single = [name for name in reported if LOSS.search(name) and name not in curves.by_name]
    if single and not any(is_number(reported[name]) for name in single):
        raise RunFailed(f"its {single[0]} is not a finite number")


def sign_of_failure(base: RoundCurves, head: RoundCurves) -> str | None:
    """How head's run looks worse than base's, where that may also be a change made on purpose."""
    if base.steps > 1 and head.steps < _SAME_LENGTH * base.steps:
        return f"logged {head.steps:,} of the {base.steps:,} steps that base did"
    # Without a config, a log that ends early may be that of a run that was told to exit early.
    if head.faults:
        return f"may not have worked: {head.faults[0].reason}"
    sound = base.by_name.keys() - set(base.ending_in_nan)
    if names := [name for name in head.ending_in_nan if name in sound]:
        return f"ends with nan in {listing(names, 5)}, and base does not"
    return None


def only_zeros(base: Metrics, head: Metrics) -> str | None:
    """Return a warning if head reports only zeros, as a benchmark that did no work can."""
    timed = any(value and is_performance(name) for name, value in base.items())
    return "reports 0 for every metric" if timed and head and not any(head.values()) else None

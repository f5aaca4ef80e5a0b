"""Whether a run that exited with 0 really worked. A trainer that dies or turns nan looks fast."""

from __future__ import annotations

from math import isfinite
from typing import NamedTuple

from specgen.ab.command import RunFailed
from specgen.ab.metrics import Output
from specgen.ab.policy import LOSS
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.golden.compare.soundness import stops_short
from specgen.results.values import Metrics, RunFault, Series, Word, finite, is_number

# A benchmark that runs for a fixed time takes a few steps more or less in each run.
_SAME_LENGTH = 0.8


class Curves(NamedTuple):
    """What a run logged step by step, whichever source its metrics come from."""

    by_name: dict[str, Series]
    faults: tuple[RunFault, ...] = ()

    @property
    def steps(self) -> int:
        return max(map(len, self.by_name.values()), default=0)

    @property
    def ending_in_nan(self) -> list[str]:
        return [name for name, each in self.by_name.items() if not isfinite(each[max(each)])]


def read_curves(output: Output) -> Curves:
    """Results that cannot be read are no fault here: the metrics may come from elsewhere."""
    try:
        run = output.results()
        stored = {name: run.series(name) for name in run.metrics if not run.positional(name)}
    except SpecgenError:
        return Curves({})
    # A Word stands for a step that was not logged.
    logged = {
        name: {step: value for step, value in series.items() if not isinstance(value, Word)}
        for name, series in stored.items()
    }
    faults = tuple(filter(None, (run.fault(name, output.last_step) for name in run.metrics)))
    return Curves({name: series for name, series in logged.items() if series}, faults)


def require_last_step(curves: Curves, last_step: int) -> None:
    """A script can hide its trainer's death, and the steps before it may be quick."""
    series = curves.by_name
    if series and all(stops_short(name, each, last_step) for name, each in series.items()):
        reached = max(map(max, series.values()))
        raise RunFailed(f"its results stop at step {reached:,} of {last_step:,}")
    for fault in curves.faults:
        if fault.kind == "incomplete":
            raise RunFailed(fault.reason)


def require_finite_loss(curves: Curves, reported: Metrics) -> None:
    """A loss that is never a number, beside one that is, is merely not in use."""
    for fault in curves.faults:
        if fault.kind == "nan":
            raise RunFailed(fault.reason)
    losses = [name for name in curves.by_name if LOSS.search(name)]
    broken = [name for name in curves.ending_in_nan if name in losses]
    for name in broken:
        series = curves.by_name[name]
        if (numbers := finite(series)) or broken == losses:
            start = min(step for step in series if step > max(numbers, default=-1))
            raise RunFailed(f"its {name} is nan from step {start:,} on")
    single = [name for name in reported if LOSS.search(name) and name not in curves.by_name]
    if single and not any(is_number(reported[name]) for name in single):
        raise RunFailed(f"its {single[0]} is not a finite number")


def sign_of_failure(base: Curves, head: Curves) -> str | None:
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

"""Whether a run that exited with 0 really worked. A trainer that dies or turns nan looks fast."""

from __future__ import annotations

from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

from specgen.ab.command import RunFailed
from specgen.ab.policy import LOSS
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.golden.compare.soundness import stops_short
from specgen.results.values import Series, Values, Word, finite

# A benchmark that runs for a fixed time takes a few steps more or less in each run.
_SAME_LENGTH = 0.8


class Curves(NamedTuple):
    """What a run logged step by step, whichever source its metrics come from."""

    by_name: dict[str, Series]

    @property
    def steps(self) -> int:
        return max(map(len, self.by_name.values()), default=0)

    @property
    def ending_in_nan(self) -> list[str]:
        return [name for name, each in self.by_name.items() if not isfinite(each[max(each)])]


def read_curves(results: Callable[[], Values]) -> Curves:
    """Results that cannot be read are no fault here: the metrics may come from elsewhere."""
    try:
        run = results()
        stored = {name: run.series(name) for name in run.metrics if not run.positional(name)}
    except SpecgenError:
        return Curves({})
    # A Word stands for a step that was not logged.
    logged = {
        name: {step: value for step, value in series.items() if not isinstance(value, Word)}
        for name, series in stored.items()
    }
    return Curves({name: series for name, series in logged.items() if series})


def require_last_step(curves: Curves, last_step: int) -> None:
    """A script can hide its trainer's death, and the steps before it may be quick."""
    series = curves.by_name
    if series and all(stops_short(name, each, last_step) for name, each in series.items()):
        reached = max(map(max, series.values()))
        raise RunFailed(f"its results stop at step {reached:,} of {last_step:,}")


def require_finite_loss(curves: Curves) -> None:
    """A loss that is nan at every step, beside one that is not, is merely not in use."""
    losses = [name for name in curves.by_name if LOSS.search(name)]
    broken = [name for name in curves.ending_in_nan if name in losses]
    for name in broken:
        series = curves.by_name[name]
        if (numbers := finite(series)) or broken == losses:
            start = min(step for step in series if step > max(numbers, default=-1))
            raise RunFailed(f"its {name} is nan from step {start:,} on")


def sign_of_failure(base: Curves, head: Curves) -> str | None:
    """How head's run looks worse than base's, where that may also be a change made on purpose."""
    if base.steps > 1 and head.steps < _SAME_LENGTH * base.steps:
        return f"logged {head.steps:,} of the {base.steps:,} steps that base did"
    sound = base.by_name.keys() - set(base.ending_in_nan)
    if names := [name for name in head.ending_in_nan if name in sound]:
        return f"ends with nan in {listing(names, 5)}, and base does not"
    return None

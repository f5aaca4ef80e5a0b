"""Whether a run that belongs to no job may become a golden, and may replace a given file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from specgen.core.diagnostics import Span, SpecgenError
from specgen.results.evidence import curve_fault, turns_nan
from specgen.results.names import LOSS
from specgen.results.readers.json_document import read_any_golden
from specgen.results.values import NoResults, Values, finite


def reasons_to_refuse(run: Values, metrics: Sequence[str]) -> Iterator[str]:
    """Say why the run is unfit. Without `metrics`, only the losses in use are judged."""
    yield from (f.reason for f in run.faults if not metrics or f.metric in (None, *metrics))
    for name in () if run.faults else metrics:
        if fault := curve_fault(run, name, None):
            yield f"`{name}`: {fault.reason}"
    losses = {name: run.series(name) for name in run.metrics if not metrics and LOSS.search(name)}
    in_use = [name for name, series in losses.items() if finite(series)]
    for name in in_use or losses:
        if (step := turns_nan(losses[name])) is not None:
            yield f"`{name}` is nan at step {step:,}"


def lost_by_replacing(path: Path, shown: str, run: Values, metrics: Sequence[str]) -> Iterator[str]:
    """What the golden at `path` has and the run lacks. Raises if the file is no golden."""
    if not path.is_file():
        return
    try:
        old = read_any_golden(path, shown)
    except NoResults:
        return
    except SpecgenError as error:
        message = f"this file is not a golden, so it is not replaced: {error.message}"
        raise SpecgenError(message, Span(shown), hint="delete it, or name another") from None
    for name in (name for name in old.metrics if not metrics or name in metrics):
        if not (before := finite(old.series(name))) or old.positional(name):
            continue
        series = run.series(name) if name in run.metrics else {}
        numbers = finite(series)
        if not numbers:
            yield f"{shown} has numbers for `{name}`, and the run has none"
        elif nans := (before.keys() & series.keys()) - numbers.keys():
            yield f"`{name}` is nan at step {min(nans):,}, where {shown} has a number"
        elif max(numbers) < max(before):
            yield f"`{name}` stops at step {max(numbers):,}, and in {shown} at {max(before):,}"
        elif holes := sorted(before.keys() - numbers.keys())[name == "iteration-time" :]:
            yield f"`{name}` lacks step {holes[0]:,}, which {shown} has"

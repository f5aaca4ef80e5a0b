"""Turns a run's results into the content of a golden file."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import plural, suggestion
from specgen.golden.compare.curves import recorded
from specgen.golden.compare.inference import SAMPLED_TOKENS, sampled_routing
from specgen.golden.compare.perf import batches, platform_key
from specgen.results.names import BY_SAMPLES
from specgen.results.values import (
    NonNumber,
    Series,
    Values,
    curve_entry,
    dump_curves,
    dump_golden,
    stride,
)

RELEASE_INTERVAL = 5


def extract(run: Values, metrics: Sequence[str], interval: int) -> tuple[str, list[str]]:
    """A golden's text, and notes that name the curves which would make it a bad one.

    It has the named curves or else all, at the first step and every `interval`th.
    """
    if run.kind != "curves":
        if metrics or interval > 1:
            message = f"the file holds {run.kind} results, which are taken whole"
            raise SpecgenError(message, Span(run.path))
        return dump_golden(run.data), []
    for name in metrics:
        if name not in run.metrics:
            hint = suggestion(name, run.metrics)
            raise SpecgenError(f"the run did not log `{name}`", Span(run.path), hint=hint)
    names = metrics or [name for name in run.metrics if not name.endswith(BY_SAMPLES)]
    notes = []

    def curves() -> Iterator[tuple[str, Series]]:
        for name in dict.fromkeys(names):
            if series := _sampled(_logged(run, name), interval):
                if nans := [step for step, value in series.items() if not math.isfinite(value)]:
                    count = plural(len(nans), "step")
                    notes.append(f"`{name}` is nan at {count}, from step {min(nans):,}")
                yield name, series

    return dump_curves(curves()), notes


def _logged(run: Values, name: str) -> Series:
    """Return a curve without the placeholders of unlogged steps. A nan tail is kept."""
    series = recorded(run, name)
    if all(map(math.isfinite, series.values())):
        return series
    series = {step: _unquoted(value) for step, value in series.items()}
    end = max((step for step, value in series.items() if math.isfinite(value)), default=-1)
    return {s: v for s, v in series.items() if s > end or not isinstance(v, NonNumber)}


def _unquoted(value: float) -> float:
    try:
        return float(value.text) if isinstance(value, NonNumber) and value.text != "nan" else value
    except ValueError:
        return value


def _sampled(series: Series, interval: int, also: Series | None = None) -> Series:
    if interval == 1:
        return series
    kept = {0, 1, *(also or ())}
    return {s: value for s, value in series.items() if s % interval == 0 or s in kept}


def _entry(series: Series) -> dict[str, Any]:
    if not series:
        return {"start_step": 0, "end_step": 0, "step_interval": 1, "values": {}}
    return curve_entry(series)


def record_curves(
    run: Values,
    old: Values | None,
    names: Sequence[str],
    *,
    last_step: int | None,
    interval: int = 1,
    keep_lists: bool = True,
) -> dict[str, Any]:
    """Return a golden's new curves. They keep their order and their sampling interval."""
    data: dict[str, Any] = {}
    for name in dict.fromkeys([*(old.data if old else ()), *names, *run.data]):
        if name in run.data:
            data[name] = run.data[name]
        elif old and name in old.data and name not in old.metrics:
            data[name] = old.data[name]  # Such as a comment that a person added.
        elif name in run.metrics:
            series = recorded(run, name)
            if broken := [s for s, v in series.items() if not math.isfinite(v)]:
                raise SpecgenError(f"{name}: the run is nan at step {min(broken):,}")
            series = {s: v for s, v in series.items() if last_step is None or s <= last_step}
            if old is None or name not in old.metrics:
                data[name] = _entry(_sampled(series, interval))
            elif old.positional(name) and keep_lists:
                every = old.data[name].get("step_interval", 1)
                header = {"start_step": 0, "end_step": len(series), "step_interval": every}
                data[name] = {**header, "values": list(series.values())[::every]}
            else:
                grid = {} if old.positional(name) else old.series(name)
                data[name] = _entry(_sampled(series, stride(grid), grid))
    return data


def record_answers(run: Values, old: Values | None) -> dict[str, Any]:
    """Return a golden's new answers, with the routing of only the tokens that it samples."""
    data = dict(run.data)
    for key, request in run.requests.items():
        before = old.requests.get(key, {}) if old else {}
        if key in data and SAMPLED_TOKENS in before and "routing_indices" in request:
            try:
                rows = sampled_routing(before, request)
            except (IndexError, TypeError):
                message = f"request {key} lacks the routing of the tokens that the golden samples"
                raise SpecgenError(message, Span(run.path)) from None
            data[key] = {**request, "routing_indices": rows, SAMPLED_TOKENS: before[SAMPLED_TOKENS]}
    return data


def record_baseline(run: Values, old: Values | None, platform: str) -> dict[str, Any]:
    """Return a baseline with one platform's new results. The others stay as they are."""
    key = platform_key(platform)
    return {**(old.data if old else {}), key: batches(run, key) or {}}

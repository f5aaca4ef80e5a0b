"""Reads results that are one JSON value: a golden, a list of rows, or values by metric and step."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import read_text
from specgen.results.readers import step_table
from specgen.results.readers.source import ResultsSource
from specgen.results.values import STEP, Series, Values, from_json, in_order, number, parse_stored

_START = re.compile(r'\s*(\{|\[\s*\{|"\{|\Z)')


def accepts(source: ResultsSource) -> bool:
    return source.suffix == ".json" or bool(_START.match(source.head))


def read(source: ResultsSource) -> Values:
    text, shown = source.text(), source.shown
    data = parse_stored(text, shown)
    step = data.get(step_table.step_column(data) or "") if isinstance(data, dict) else None
    if isinstance(step, int | float) or step_table.STEP_OF_TOTAL.fullmatch(str(step)[:40]):
        data = [data]
    if isinstance(data, list):
        return step_table.from_objects(((1, row) for row in data), shown)
    return _from_any_shape(data, shown, text)


def read_any_golden(path: Path, shown: str) -> Values:
    """Read a golden that belongs to no job, and so may be another project's."""
    text = read_text(path, shown, limits.DATA_BYTES)
    return _from_any_shape(parse_stored(text, shown), shown, text)


def _from_any_shape(data: Any, shown: str, text: str) -> Values:
    """A golden of Megatron-LM or Megatron-Bridge, or NeMo-RL's metrics."""
    try:
        return from_json(data, shown, text)
    except SpecgenError:
        curves: dict[str, Series] = {}
        if isinstance(data, dict):
            for name, step, value in _by_metric(data) if _is_by_metric(data) else _by_step(data):
                if isinstance(value, dict | list | bool):
                    message = f"`{name}` is not a number at step {step:,}"
                    raise SpecgenError(message, Span(shown)) from None
                curves.setdefault(name, {})[step] = number(value)
        if not curves:
            raise
    return Values(shown, curves={name: in_order(each) for name, each in curves.items()})


def _is_by_metric(data: dict[str, Any]) -> bool:
    return all(isinstance(each, dict) and all(map(STEP.fullmatch, each)) for each in data.values())


def _by_metric(data: dict[str, Any]) -> Iterator[tuple[str, int, Any]]:
    """Read NeMo-RL's `{"train/loss": {"1": 0.5}}`. It empties each curve, to save memory."""
    for name, entry in data.items():
        yield from ((name, int(step), value) for step, value in entry.items())
        entry.clear()


def _by_step(data: dict[str, Any]) -> Iterator[tuple[str, int, Any]]:
    """Megatron-Bridge's `{"0": {"lm loss": 11.9}, "alloc": 61.2}`, which may be under `baseline`.

    A figure of the whole run, such as `alloc`, counts as a value at the last step.
    """
    data = data["baseline"] if isinstance(data.get("baseline"), dict) else data
    rows = {key: row for key, row in data.items() if isinstance(row, dict)}
    if rows and all(map(STEP.fullmatch, rows)):
        for step, row in rows.items():
            yield from ((name, int(step), value) for name, value in row.items())
        last = max(map(int, rows))
        yield from ((name, last, v) for name, v in data.items() if type(v) in (int, float))

"""Reads the JSON object with which a benchmark ends its output."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.files.json import parse_json
from specgen.results.readers.numbers import parse_number, split_unit, with_unit
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Metrics, NonNumber, is_number


def read(source: ResultsSource) -> Metrics:
    """The object on the last line, or the indented one that ends there."""
    # Only the last line matters, so the log before it may have any size.
    text = source.output(limits.BENCHMARK_JSON_BYTES, only_the_end=True).rstrip()
    last = text.rpartition("\n")[2].strip()
    written = text[text.rfind("\n{") + 1 :] if last == "}" else last
    try:
        document = parse_json(written, "output")
    except SpecgenError as error:
        if last == "}" and written.startswith("{") and error.span:
            line = f"line {error.span.line} of the object that ends its output"
            raise SpecgenError(f"{line}: {error.message}") from None
        document = None
    if not isinstance(document, dict):
        shown = f"is {last[:60]!r}, not a JSON object" if last else "is empty"
        hint = "print one, or choose another source with --read or --regex"
        raise SpecgenError(f"the last line of its output {shown}", hint=hint)
    return dict(figures(document))


def figures(document: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, float]]:
    """Yield each number by its dotted key. A list counts as its median.

    A unit becomes part of the name, so that 900 ms is never compared with 1.2 s. A key without a
    number has a NonNumber.
    """
    if len(path) >= limits.BENCHMARK_JSON_DEPTH:
        raise SpecgenError(f"the JSON nests deeper than the limit of {limits.BENCHMARK_JSON_DEPTH}")
    for key, value in document.items():
        if isinstance(value, dict):
            yield from figures(value, (*path, key))
            continue
        by_unit: dict[str, list[Any]] = {}
        for number, unit in map(_measured, value if isinstance(value, list) else [value]):
            by_unit.setdefault(unit, []).append(number)
        name = ".".join((*path, key))
        types = {type(each) for numbers in by_unit.values() for each in numbers}
        if not types or not types <= {int, float}:
            yield name, NonNumber("not a number")
            continue
        for unit, numbers in by_unit.items():
            middle = median(map(float, numbers)) if all(map(is_number, numbers)) else math.nan
            yield with_unit(name, unit), middle


def _measured(item: Any) -> tuple[Any, str]:
    if not isinstance(item, str):
        return item, ""
    return split_unit(item.strip()) or (parse_number(item), "")

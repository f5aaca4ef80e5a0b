"""Reads rows of a step and its metrics, from CSV and from JSON Lines."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.files.json import parse_bulk_json
from specgen.results.values import LAST_STEP, Series, Values

STEP_NAMES = ("step", "global_step", "_step", "steps", "iteration", "iter")
HEADER_LINES = 50
_NAME_COLUMNS = ("metric", "tag", "name")
_WRAPPERS = ("data", "metrics")
_BLANKS = ("", "-", "n/a", "#n/a", "na", "none", "null")
_NUMBER = re.compile(
    r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)", re.I
)
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}(?:[\s,.'_][0-9]{3})+(?:[.,][0-9]+)?")
_NESTING = 8
_NOTED = 5

Row = tuple[int, Mapping[str, Any]]
"""A line number, and the cells by column."""


def step_column(names: Iterable[str]) -> str | None:
    folded = {re.sub("[ -]", "_", name.strip().lower()): name for name in names}
    return next((folded[name] for name in STEP_NAMES if name in folded), None)


def parse_json_lines(text: str, shown: str) -> Values:
    rows: list[Row] = []
    notes = []
    lines = text.split("\n")
    for index, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows.append((index, parse_bulk_json(line, shown)))
        except SpecgenError:
            if index < len(lines):
                raise SpecgenError("this line is not valid JSON", Span(shown, index)) from None
            notes.append(f"line {index:,} is cut off, and left out")
    return from_objects(rows, shown, notes)


def from_objects(rows: list[Row], shown: str, notes: Iterable[str] = ()) -> Values:
    for line, row in rows:
        if not isinstance(row, dict):
            raise SpecgenError("each row must be a JSON object", Span(shown, line))
    flat = ((line, dict(_flatten(row))) for line, row in rows)
    return _values(flat, shown, notes)


def _flatten(row: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif depth < _NESTING:
            inner = "" if not prefix and key in _WRAPPERS else f"{prefix}{key}/"
            yield from _flatten(value, inner, depth + 1)


def parse_csv(text: str, shown: str) -> Values | None:
    """None if no line near the top is a header with a step column."""
    lines = text.split("\n", HEADER_LINES)
    for index, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in ",;\t|":
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            if len(cells) > 1 and step_column(cells):
                rows = list(_csv_rows("\n".join(lines[index:]), delimiter, index, shown))
                return _values(_decimal_points(rows, shown), shown)
    return None


def _csv_rows(text: str, delimiter: str, skipped: int, shown: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [" ".join(cell.split()) for cell in next(reader)]
        named = [name for name in header if name]
        if len(set(named)) < len(named):
            raise SpecgenError("two columns have the same name", Span(shown, skipped + 1))
        for row in reader:
            cells, line = [cell.strip() for cell in row], skipped + reader.line_num
            if any(cells[len(header) :]):
                message = f"this row has {len(cells)} cells, and the header {len(header)}"
                raise SpecgenError(message, Span(shown, line), hint="write decimals with a point")
            # A restarted logger writes its header again.
            if any(cells) and cells != header and not cells[0].startswith("#"):
                yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise SpecgenError(
            f"invalid CSV: {error}", Span(shown, skipped + reader.line_num)
        ) from None


def _decimal_points(rows: list[Row], shown: str) -> list[Row]:
    """Reads `0,5` as 0.5, where the file shows that its commas do not group thousands."""
    cells = [(line, cell) for line, row in rows for cell in row.values() if "," in cell]
    commas = [(line, cell) for line, cell in cells if _NUMBER.fullmatch(cell.replace(",", "."))]
    if not commas:
        return rows
    grouped = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
    points = any("." in c and _NUMBER.fullmatch(c) for _, row in rows for c in row.values())
    if points or all(grouped.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        message = f"the comma in {cell!r} could mark decimals or thousands"
        raise SpecgenError(message, Span(shown, line), hint="write numbers like 1234.5")
    numbers = {cell: cell.replace(",", ".") for _, cell in commas}
    return [(line, {name: numbers.get(c, c) for name, c in row.items()}) for line, row in rows]


class _Curves:
    """Tells a restart, which goes back once, from ranks or splits that share their steps."""

    def __init__(self) -> None:
        self.series: dict[str, Series] = {}
        self._last: dict[str, int] = {}
        self._rewritten: dict[str, int] = {}
        """The first line that changes a value."""
        self._clashes: dict[str, set[int]] = {}
        """The steps that have two values in a row."""

    def add(self, name: str, step: int, value: float, line: int) -> None:
        series = self.series.setdefault(name, {})
        if step in series and repr(series[step]) != repr(value):
            self._rewritten.setdefault(name, line)
            if self._last[name] == step:
                self._clashes.setdefault(name, set()).add(step)
        series[step], self._last[name] = value, step

    def settle(self) -> list[str]:
        """Drops the curves that are several in one, and says what was done about repeats."""
        mixed = [name for name, steps in self._clashes.items() if len(steps) > 1]
        again = [name for name in self._rewritten if name not in mixed]
        for name in mixed:
            del self.series[name]
        remarks = (
            (mixed, "has several values for each step, and is left out; log one row for each"),
            (again, "is logged again with other values, and the later ones count"),
        )
        return [
            f"from line {self._rewritten[name]:,}, `{name}` {remark}"
            for names, remark in remarks
            for name in names[:_NOTED]
        ]


def _values(rows: Iterable[Row], shown: str, notes: Iterable[str] = ()) -> Values:
    """A column without any number is left out. In any other, text is an error."""
    curves = _Curves()
    first_text: dict[str, tuple[int, str]] = {}
    layouts: dict[tuple[str, ...], tuple[str | None, str | None, str | None]] = {}
    for line, row in rows:
        columns = tuple(row)
        if columns not in layouts:
            layouts[columns] = _layout(columns)
        step_key, name_key, value_key = layouts[columns]
        if step_key is None:
            continue
        step = _step(row[step_key], Span(shown, line))
        cells = {str(row[name_key]): row[value_key]} if name_key and value_key else row
        for name, cell in cells.items():
            if (value := _cell(cell)) is not None and name != step_key:
                curves.add(name, step, value, line)
            elif value is None and isinstance(cell, str) and cell.lower() not in _BLANKS:
                first_text.setdefault(name, (line, cell))
    for name, (line, cell) in first_text.items():
        if name in curves.series or _GROUPED.fullmatch(cell):
            message = f"`{name}` is {cell[:40]!r} here, which is not a number"
            raise SpecgenError(message, Span(shown, line), hint="write numbers like 1234.5")
    if not curves.series:
        hint = f"the step is called one of {listing(STEP_NAMES)}"
        raise SpecgenError("no row has both a step and a number", Span(shown), hint=hint)
    remarks = curves.settle()
    if not curves.series:
        raise SpecgenError(remarks[0], Span(shown))
    ordered = {name: dict(sorted(series.items())) for name, series in curves.series.items()}
    return Values(shown, curves=ordered, notes=(*notes, *remarks))


def _layout(columns: tuple[str, ...]) -> tuple[str | None, str | None, str | None]:
    """The step's column and, for a table with one metric a row, those of its name and value."""
    folded = {column.lower(): column for column in columns}
    name = next((folded[each] for each in _NAME_COLUMNS if each in folded), None)
    return step_column(columns), name, folded.get("value")


def _step(cell: object, span: Span) -> int:
    step = _cell(cell)
    if step is None or not 0 <= step < LAST_STEP or step != int(step):
        raise SpecgenError(f"the step {str(cell)[:40]!r} is not a whole number", span)
    return int(step)


def _cell(cell: object) -> float | None:
    if isinstance(cell, float):
        return cell
    if type(cell) is int or (isinstance(cell, str) and _NUMBER.fullmatch(cell.strip())):
        return float(str(cell))
    return None

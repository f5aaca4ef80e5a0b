"""Finds a CSV table in a command's output, and names each number by its row and column."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from specgen.ab.samples import MOST_METRICS, Metrics
from specgen.core.diagnostics import SpecgenError

MOST_LINES = 20_000
MOST_CELLS = 100_000
# On a tie the first wins, so that a decimal comma does not pass for the delimiter.
_DELIMITERS = ";\t|,"
_DIGITS = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
_PLAIN = re.compile(_DIGITS, re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[-+]?(?:[0-9]+ |[0-9]*[.,][0-9]+ ?)[^\W\d]+(?:/\w+)?")
_NO_RESULT = ("", "-", "n/a", "na", "none", "null", "failed", "error", "timeout", "skipped")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    has_number: bool


def parse_number(text: str) -> float | None:
    """None for text. Reads `1,234.5` and `0,5`, and refuses `1,234`, which could be either."""
    word = text.strip()
    if _PLAIN.fullmatch(word):
        return float(word)
    grouped, decimal = _GROUPED.fullmatch(word), _DECIMAL_COMMA.fullmatch(word)
    if grouped and decimal:
        raise SpecgenError(f"the comma in {word!r} could mark decimals or thousands")
    return float(word.replace(",", "" if grouped else ".")) if grouped or decimal else None


def read_table(text: str) -> Metrics:
    """`ROW.COLUMN`; or just the column for a lone row, and just the row for a lone column."""
    header, rows = _find_table(text)
    columns = list(zip(*(row.cells for row in rows), strict=True))
    labels = _label_columns(columns, rows)
    measured = [i for i, cells in enumerate(columns) if i not in labels and _is_measured(cells)]
    if header is None and (len(measured) != 1 or not labels):
        raise SpecgenError(f"the CSV at line {rows[0].line} of the output has no header")
    _refuse_misreadings(rows, measured)
    titles = header or [""] * len(columns)
    metrics: Metrics = {}
    for row in rows:
        label = "/".join(
            f"{titles[i]}={row.cells[i]}"
            if titles[i] and _is_measured(columns[i])
            else row.cells[i]
            for i in labels
        )
        for index in measured:
            title = "" if label and titles[index].lower() == "value" else titles[index]
            name = ".".join(filter(None, (label, title))) or f"column {index + 1}"
            if name in metrics:
                raise SpecgenError(f"line {row.line} of the output gives {name[:80]!r} again")
            if (value := parse_number(row.cells[index])) is not None:
                metrics[name] = value
            if len(metrics) > MOST_METRICS:
                raise SpecgenError(f"the CSV holds more than the limit of {MOST_METRICS:,} metrics")
    return metrics


def _refuse_misreadings(rows: list[_Row], measured: list[int]) -> None:
    """A number that was taken for text would silently go unjudged."""
    numbers = (row.cells[index] for row in rows for index in measured)
    commas = any(_DECIMAL_COMMA.fullmatch(x) and not _GROUPED.fullmatch(x) for x in numbers)
    of_numbers = set(measured)
    for line, cells, _ in rows:
        for index, cell in enumerate(cells):
            if index not in of_numbers:
                unclear = index > 0 and bool(_WITH_UNIT.fullmatch(cell))
            elif _is_measured([cell]):
                unclear = commas and "." in cell
            else:
                unclear = any(map(str.isdigit, cell))
            if unclear:
                message = f"line {line} of the output has {cell[:40]!r} for a number"
                raise SpecgenError(message, hint="write numbers like 1234.5")


def _find_table(text: str) -> tuple[list[str] | None, list[_Row]]:
    """The table is made of the lines with numbers that most often have the same shape."""
    if text.count("\n") > MOST_LINES or max(map(text.count, _DELIMITERS)) > MOST_CELLS:
        limit = f"{MOST_LINES:,} lines and {MOST_CELLS:,} cells"
        raise SpecgenError(f"the output is longer than the limit of {limit} for CSV")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(" ,;\t")]
    split = {each: _split(lines, each) for each in _DELIMITERS if each in text or each == ","}
    shapes = Counter(
        (each, len(row.cells)) for each, rows in split.items() for row in rows if row.has_number
    )
    if not shapes:
        raise SpecgenError("the output holds no CSV row with a number")
    delimiter, width = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[1]))
    rows = [row for row in split[delimiter] if len(row.cells) > 1 or width == 1]
    start = next(i for i, row in enumerate(rows) if row.has_number and len(row.cells) == width)
    for row in rows[start:]:
        if row.has_number and len(row.cells) != width:
            counts = f"{len(row.cells)} cells, and the other rows {width}"
            raise SpecgenError(f"line {row.line} of the output has {counts}")
    above = [row.cells for row in rows[:start] if len(row.cells) == width]
    # Rows of units, or without any result, can stand between the header and the first number.
    titled = [cells for cells in reversed(above) if _has_text(cells[1:] or cells)]
    header = max(titled, key=lambda cells: _has_text(cells[:1]), default=None)
    return header, [
        row
        for row in rows[start:]
        if len(row.cells) == width and row.cells != header
        if row.has_number or any(cell[:1].isdigit() for cell in row.cells[1:])
    ]


def _split(lines: list[tuple[int, str]], delimiter: str) -> list[_Row]:
    rows = []
    for number, line in lines:
        cells = [line]
        if delimiter in line:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
        cells = [" ".join(cell.split()) for cell in cells]
        has_number = _is_measured(cells)
        # A comment can be the header, but never a result.
        if not (has_number and line.startswith("#")):
            rows.append(_Row(number, cells, has_number))
    return rows


def _has_text(cells: Sequence[str]) -> bool:
    return any(cell.lower() not in _NO_RESULT for cell in cells)


def _is_measured(cells: Sequence[str]) -> bool:
    forms = (_PLAIN, _GROUPED, _DECIMAL_COMMA)
    return any(form.fullmatch(cell) for cell in cells for form in forms)


def _label_columns(columns: list[tuple[str, ...]], rows: list[_Row]) -> list[int]:
    """The text columns before the first number, and as many more as tell the rows apart."""
    first = next(index for index, cells in enumerate(columns) if _is_measured(cells))
    texts = [
        index for index, cells in enumerate(columns) if not _is_measured(cells) and _has_text(cells)
    ]
    labels = [index for index in texts if index < first]
    spare = [index for index in texts if index > first]
    # A message size or the like, which is no result if something else is.
    if all(map(str.isdigit, columns[first])) and any(map(_is_measured, columns[first + 1 :])):
        spare.insert(0, first)
    while len({tuple(row.cells[index] for index in labels) for row in rows}) < len(rows):
        if not spare:
            raise SpecgenError(f"no column tells apart the CSV rows from line {rows[0].line} on")
        labels.append(spare.pop(0))
    return labels

"""Finds a CSV table in a command's output, and names each number by its row and column."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.results.readers import numbers
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Metrics, NonNumber

_NO_RESULT = ("failed", "fail", "error", "timeout", "skipped", "skip", "oom", "crashed")
_PARAMETER = re.compile(
    r"(?!.*(per|/))(.*[^a-z])?(size|bytes|batch|bs|len|length|count|threads|ranks|gpus|[nmk])",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    has_number: bool


def read(source: ResultsSource) -> Metrics:
    """Name each number `ROW.COLUMN`, or by only one of them in a single row or column."""
    header, rows, failed = _find_table(source.output(limits.TEXT_BYTES))
    columns = list(zip(*(row.cells for row in rows), strict=True))
    titles = header or [""] * len(columns)
    labels = _label_columns(titles, columns, rows)
    measured = [i for i, cells in enumerate(columns) if i not in labels and _is_measured(cells)]
    if header is None and (len(measured) != 1 or not labels):
        raise SpecgenError(f"the CSV at line {rows[0].line} of the output has no header")
    _refuse_misreadings(rows, measured)
    with_units = [i for i in range(len(columns)) if i not in (*labels, *measured) and titles[i]]
    titled = {i for i in labels if titles[i] and _is_measured(columns[i])}

    def label_of(row: _Row) -> str:
        cells = row.cells + [""] * len(columns)
        return "/".join(f"{titles[i]}={cells[i]}" if i in titled else cells[i] for i in labels)

    def name_of(label: str, index: int) -> str:
        title = "" if label and titles[index].lower() == "value" else titles[index]
        return ".".join(filter(None, (label, title))) or f"column {index + 1}"

    metrics: Metrics = {}
    for row in rows:
        label = label_of(row)
        for index in measured:
            name = name_of(label, index)
            if name in metrics:
                raise SpecgenError(f"line {row.line} of the output gives {name[:80]!r} again")
            value = numbers.parse_number(row.cells[index])
            metrics[name] = NonNumber(row.cells[index]) if value is None else value
        for index in with_units:
            if split := numbers.split_unit(row.cells[index]):
                name = ".".join(filter(None, (label, titles[index])))
                metrics[numbers.with_unit(name, split[1])] = split[0]
        if len(metrics) > limits.AB_METRICS:
            most = f"{limits.AB_METRICS:,} metrics"
            raise SpecgenError(f"the CSV holds more than the limit of {most}")
    empty = [index for index in with_units if not _has_text(columns[index])]
    lacking = [name_of(label, i) for label in filter(None, map(label_of, failed)) for i in measured]
    lacking += (name_of(label_of(row), index) for row in rows for index in empty)
    return metrics | {name: NonNumber("") for name in lacking if name not in metrics}


def _refuse_misreadings(rows: list[_Row], measured: list[int]) -> None:
    """Refuse a number that would be taken for text, and so would not be judged."""
    commas = any(numbers.has_decimal_comma(row.cells[i]) for row in rows for i in measured)
    of_numbers = set(measured)
    for line, cells, _ in rows:
        for index, cell in enumerate(cells):
            if index not in of_numbers:
                unclear = index > 0 and numbers.has_unit(cell)
            elif _is_measured([cell]):
                unclear = commas and "." in cell
            else:
                unclear = any(map(str.isdigit, cell))
            if unclear:
                message = f"line {line} of the output has {cell[:40]!r} for a number"
                raise SpecgenError(message, hint=numbers.HOW_TO_WRITE)


def _find_table(text: str) -> tuple[list[str] | None, list[_Row], list[_Row]]:
    """The header, the rows with numbers and the rows without.

    The table is made of the lines with numbers that most often have the same shape.
    """
    most_lines, most_cells = limits.BENCHMARK_CSV_LINES, limits.BENCHMARK_CSV_CELLS
    if text.count("\n") > most_lines or max(map(text.count, numbers.DELIMITERS)) > most_cells:
        limit = f"{most_lines:,} lines and {most_cells:,} cells"
        raise SpecgenError(f"the output is longer than the limit of {limit} for CSV")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(" ,;\t")]
    split = {d: _split(lines, d) for d in numbers.DELIMITERS if d in text or d == ","}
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
    top = next((i for i, row in enumerate(rows) if row.cells == header), 0)
    results, failed = [], []
    for index, row in enumerate(rows[top:], top):
        if row.cells == header or (row.cells[0].startswith("#") and not row.has_number):
            continue
        fits = len(row.cells) == width
        has_digits = row.has_number or any(cell[:1].isdigit() for cell in row.cells[1:])
        if index >= start and fits and has_digits:
            results.append(row)
        elif fits or not _has_text(row.cells[1:]):
            failed.append(row)
    return header, results, failed


def _split(lines: list[tuple[int, str]], delimiter: str) -> list[_Row]:
    rows = []
    for number, line in lines:
        cells = [line]
        if delimiter in line:
            try:
                cells = next(numbers.split_rows([line], delimiter))
            except csv.Error:
                continue
        cells = [" ".join(cell.split()) for cell in cells]
        has_number = _is_measured(cells)
        # A comment can be the header, but never a result.
        if not (has_number and line.startswith("#")):
            rows.append(_Row(number, cells, has_number))
    return rows


def _has_text(cells: Sequence[str]) -> bool:
    return any(not numbers.is_blank(cell) and cell.lower() not in _NO_RESULT for cell in cells)


def _is_measured(cells: Sequence[str]) -> bool:
    return any(map(numbers.is_numeral, cells))


def _label_columns(
    titles: list[str], columns: list[tuple[str, ...]], rows: list[_Row]
) -> list[int]:
    """The text columns before the first number, and as many more as tell the rows apart."""
    first = next(index for index, cells in enumerate(columns) if _is_measured(cells))
    texts = [
        index for index, cells in enumerate(columns) if not _is_measured(cells) and _has_text(cells)
    ]
    labels = [index for index in texts if index < first]
    spare = [index for index in texts if index > first]
    # Whole numbers in the first column may be a message size or the like, or a result. They name
    # the rows if their title says so, or if the only other names are values such as dates.
    if all(map(str.isdigit, columns[first])) and any(map(_is_measured, columns[first + 1 :])):
        names = [index for index in spare if all(map(_is_name, columns[index]))]
        by_name = _tell_apart([*labels, *names], rows) and not _PARAMETER.fullmatch(titles[first])
        spare = names if by_name else [first, *spare]
    spare += (
        index
        for index in range(first + 1, len(columns))
        if _PARAMETER.fullmatch(titles[index]) and all(map(str.isdigit, columns[index]))
    )
    while not _tell_apart(labels, rows):
        if not spare:
            raise SpecgenError(f"no column tells apart the CSV rows from line {rows[0].line} on")
        labels.append(spare.pop(0))
    return labels


def _is_name(cell: str) -> bool:
    return _has_text([cell]) and not cell[0].isdigit()


def _tell_apart(labels: list[int], rows: list[_Row]) -> bool:
    return len({tuple(row.cells[index] for index in labels) for row in rows}) == len(rows)

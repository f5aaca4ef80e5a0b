"""Reads rows of a step and its metrics, from CSV and from JSON Lines."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.files.json import parse_bulk_json
from specgen.results.readers import numbers
from specgen.results.readers.curves import Curves, LastNumbers, early_end
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Values

STEP_NAMES = ("step", "global_step", "_step", "steps", "iteration", "iter", "global_step/max_steps")
_NAME_COLUMNS = ("metric", "tag", "name")
_WRAPPERS = ("data", "metrics")
STEP_OF_TOTAL = re.compile("([0-9]{1,15})/([0-9]{1,15})")
_SWIFT_TOTALS = (
    "train_runtime",
    "train_samples_per_second",
    "train_steps_per_second",
    "train_loss",
)

Row = tuple[int, Mapping[str, Any]]
"""A line number, and the cells by column."""


class TableRemarks:
    """What is learned about the file while its rows are read."""

    def __init__(self) -> None:
        self.last = LastNumbers()
        self.cut = 0
        """The number of a last line that is cut off."""


def step_column(names: Iterable[str]) -> str | None:
    folded = {re.sub("[ -]", "_", name.strip().lower()): name for name in names}
    return next((folded[name] for name in STEP_NAMES if name in folded), None)


def is_json_lines(source: ResultsSource) -> bool:
    first, _, rest = source.head.strip().partition("\n")
    one_a_line = first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    named = source.suffix in (".jsonl", ".ndjson") and bool(rest)
    return first.startswith("{") and (one_a_line or named)


def read_json_lines(source: ResultsSource) -> Values:
    remarks = TableRemarks()

    def rows() -> Iterator[Row]:
        for line, text in enumerate(source.table_lines(), 1):
            try:
                if text.strip():
                    yield line, parse_bulk_json(text, source.shown)
            except SpecgenError:
                if text.endswith("\n"):
                    span = Span(source.shown, line)
                    raise SpecgenError("this line is not valid JSON", span) from None
                remarks.cut = line

    return from_objects(rows(), source.shown, remarks)


def from_objects(rows: Iterable[Row], shown: str, remarks: TableRemarks | None = None) -> Values:
    def flat() -> Iterator[Row]:
        for line, row in rows:
            if not isinstance(row, dict):
                raise SpecgenError("each row must be a JSON object", Span(shown, line))
            # ms-swift ends with a summary, which it writes after a crash too.
            if "last_model_checkpoint" in row:
                continue
            # verl's file logger leaves out what is not due, so its null is always nan or infinity.
            null = math.nan if row.keys() == {"step", "data"} else None
            yield line, {name: null if cell is None else cell for name, cell in _flatten(row)}

    return from_rows(flat(), shown, remarks or TableRemarks())


def _flatten(row: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif depth < limits.TABLE_DEPTH:
            inner = "" if not prefix and key in _WRAPPERS else f"{prefix}{key}/"
            yield from _flatten(value, inner, depth + 1)


def read_csv(source: ResultsSource) -> Values | None:
    """Read a CSV file. None if no line near the top is a header with a step column."""
    for index, line in enumerate(source.head.split("\n")[: limits.HEADER_LINES]):
        for delimiter in numbers.DELIMITERS:
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            if len(cells) > 1 and step_column(cells):
                remarks = TableRemarks()
                rows = _csv_rows(source, delimiter, index, remarks)
                return from_rows(rows, source.shown, remarks)
    return None


def _csv_rows(
    source: ResultsSource, delimiter: str, skipped: int, remarks: TableRemarks
) -> Iterator[Row]:
    lines, shown = islice(source.table_lines(), skipped, None), source.shown
    reader, values = numbers.split_rows(lines, delimiter, strict=True), numbers.TableNumbers()
    try:
        header = [" ".join(cell.split()) for cell in next(reader)]
        named = [name for name in header if name]
        if len(set(named)) < len(named):
            raise SpecgenError("two columns have the same name", Span(shown, skipped + 1))
        step_key, name_key, _ = _layout(tuple(named))
        with_text: set[str] = set()
        # A last row is cut off if it lacks a cell that every row before it has.
        fewest, filled = len(header), True
        for row in reader:
            cells, line = [cell.strip() for cell in row], skipped + reader.line_num
            if any(cells[len(header) :]):
                message = f"this row has {len(cells)} cells, and the header {len(header)}"
                raise SpecgenError(message, Span(shown, line), hint="write decimals with a point")
            # A restarted logger writes its header again.
            if any(cells) and cells != header and not cells[0].startswith("#"):
                if line == source.unended and (len(cells) < fewest or (filled and not cells[-1])):
                    remarks.cut = line
                    break
                fewest, filled = min(fewest, len(cells)), filled and bool(cells[-1])
                parsed: dict[str, float | str] = {}
                for name, cell in zip(header, cells, strict=False):
                    # In a column of remarks, `1,000,000` is one more remark.
                    remark = name in with_text and numbers.is_grouped(cell)
                    if name:
                        value = None if name == name_key or remark else values.parse(cell, line)
                        parsed[name] = cell if value is None else value
                        if value is None and not numbers.is_blank(cell):
                            with_text.add(name)
                column = header[min(len(cells), len(header)) - 1]
                if isinstance(parsed.get(column), float) and column != step_key:
                    metric = str(parsed.get(name_key or "", column))
                    remarks.last.add(metric, cells[-1], line, unended=line == source.unended)
                yield line, parsed
    except csv.Error as error:
        span = Span(shown, skipped + reader.line_num)
        raise SpecgenError(f"invalid CSV: {error}", span) from None
    values.refuse_unclear(shown)


def from_rows(rows: Iterable[Row], shown: str, remarks: TableRemarks) -> Values:
    """Turn rows into curves. A column without numbers is left out. In others, text raises."""
    curves, progress = Curves(shown), _Progress()
    first_text: dict[str, tuple[int, str]] = {}
    for line, row in rows:
        step_key, name_key, value_key = _layout(tuple(row))
        if step_key is None:
            continue
        cells, step = row, row[step_key]
        if isinstance(step, str) and (stated := STEP_OF_TOTAL.fullmatch(step)):
            cells, step = progress.add(row, int(stated[1]), int(stated[2])), stated[1]
        step = whole_step(step, shown, line)
        if name_key and value_key:
            cells = {str(row[name_key]): row[value_key]}
        for name, cell in cells.items():
            if name == step_key:
                continue
            if (value := _number(cell)) is not None:
                curves.add(name, step, value, line)
            elif cell is None:
                curves.add_null(name, step, line)
            elif isinstance(cell, list) and cell and _number(cell[0]) is not None:
                curves.add_unread(name, line)
            elif isinstance(cell, str) and not numbers.is_blank(cell):
                first_text.setdefault(name, (line, cell))
    for name, (line, cell) in first_text.items():
        if name in curves or numbers.has_unread_groups(cell):
            message = f"`{name}` is {cell[:40]!r} here, which is not a number"
            raise SpecgenError(message, Span(shown, line), hint=numbers.HOW_TO_WRITE)
        if numbers.first_of_pair(cell) is not None or numbers.has_unit(cell):
            curves.add_unread(name, line)
    faults = [early_end(progress.steps, progress.planned)]
    run = curves.finish(faults, cut=remarks.cut, doubt=remarks.last.doubt)
    if not run.metrics:
        hint = f"the step is called one of {listing(STEP_NAMES)}"
        raise SpecgenError("no row has both a step and a number", Span(shown), hint=hint)
    run.data_ends, run.states_length = progress.stopped_at, bool(progress.planned)
    return run


class _Progress:
    """Follows rows whose step is written as `5/100`, as ms-swift's are."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self.planned = 0
        self.stopped_at: int | None = None

    def add(self, row: Mapping[str, Any], step: int, planned: int) -> Mapping[str, Any]:
        """The row's own metrics: every row also has the epoch, memory and speed of that moment."""
        if _SWIFT_TOTALS[0] in row:
            # Training has ended as it should, perhaps by early stopping.
            self.planned, self.stopped_at = 0, step
            return {name: row[name] for name in _SWIFT_TOTALS if name in row}
        self.planned, self.stopped_at = planned, None
        if self.steps[-1:] != [step]:
            self.steps = [*self.steps[-2:], step]
            return row
        return {name: cell for name, cell in row.items() if name.startswith("eval_")} or row


@lru_cache(maxsize=256)
def _layout(columns: tuple[str, ...]) -> tuple[str | None, str | None, str | None]:
    """The step's column and, for a table with one metric a row, those of its name and value."""
    folded = {column.lower(): column for column in columns}
    name = next((folded[each] for each in _NAME_COLUMNS if each in folded), None)
    value = folded.get("value")
    return step_column(columns), name if value else None, value


def whole_step(cell: object, shown: str, line: int) -> int:
    step = _number(cell)
    if step is None or not 0 <= step < limits.LAST_STEP or step != int(step):
        message = f"the step {str(cell)[:40]!r} is not a whole number below {limits.LAST_STEP:,}"
        raise SpecgenError(message, Span(shown, line))
    return int(step)


def _number(cell: object) -> float | None:
    if isinstance(cell, float):
        return cell
    if type(cell) is int or isinstance(cell, str):
        return numbers.plain_number(str(cell).strip())
    return None

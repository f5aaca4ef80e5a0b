"""Text for people: colour, tables and findings with their source line."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple, TextIO

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.wording import plural, printable
from specgen.files.text import read_text

_MOST_PLACES = 3
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_EXCERPT_WIDTH = 110
_WORKFLOW_COMMAND = re.compile(r"(?m)^([^\S\n]*)::")
"""GitHub would obey a cell that begins a line like this."""
_PIPE_WIDTH = 120
_NARROW = 24
"""A table's column, or the space before it, is not worth a line break up to this width."""
_LAST_COLUMN = 40
"""The space that a table keeps for a last column of long texts."""

Paint = Callable[[str, str], str]
"""Takes a text and one of bold, dim, red, green, yellow, cyan."""


def plain(text: str, style: str) -> str:
    return text


def painter(stream: TextIO) -> Paint:
    """Colours on a terminal, unless NO_COLOR is set."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty():
        return plain
    return lambda text, style: f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    right: Collection[str] = (),
    paint: Paint = plain,
    indent: int = 0,
) -> list[str]:
    """The header and each row, aligned. `right` names the columns of numbers.

    No cell is cut and no word is split. So a row that is too wide for the terminal, or for 120
    columns in a pipe, continues on another line. `indent` is what the caller puts before each line.
    """
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    screen = _terminal_width()
    room = (screen or _PIPE_WIDTH) - indent
    *columns, last = _columns(cells, [title in right for title in header], room)
    lines = []
    for row in cells:
        line, start = "", 0
        for index, width, is_number in columns:
            start += width + 2
            line += (row[index].rjust if is_number else row[index].ljust)(width)
            line += "  " if len(row[index]) <= width else "\n" + " " * start
        text = row[-1].rjust(last.width) if last.is_number else row[-1]
        if start + len(text) > room and not last.is_number:
            if start > _NARROW and start + max(map(len, text.split(" "))) > room:
                line, start = line.rstrip() + "\n    ", 4
            if screen:
                text = _wrapped(text, start, room)
        lines.append(_WORKFLOW_COMMAND.sub(r"\1: :", line + text).rstrip())
    return [paint(lines[0], "bold"), *lines[1:]]


class _Column(NamedTuple):
    at: int
    width: int
    """A longer cell ends its line."""
    is_number: bool


def _columns(cells: list[list[str]], numbers: list[bool], room: int) -> list[_Column]:
    """The columns in the order in which they are printed. The widest one gives way if it must."""
    lengths = [sorted(map(len, column)) for column in zip(*cells, strict=True)]
    columns = [_Column(at, each[-1], numbers[at]) for at, each in enumerate(lengths)]
    *before, last = columns
    excess = sum(each.width + 2 for each in before) + min(last.width, _LAST_COLUMN) - room
    wide = max(before, key=lambda each: each.width, default=None)
    if excess <= 0 or wide is None or wide.width <= _NARROW:
        return columns
    fitting = [length for length in lengths[wide.at] if length <= wide.width - excess]
    if len(fitting) > len(cells) * 3 // 4:
        columns[wide.at] = wide._replace(width=fitting[-1])
        return columns
    # Most rows take two lines, so all do. The long cell must start near the margin.
    is_late = sum(each.width + 2 for each in before[: wide.at]) > _NARROW
    columns.remove(wide)
    columns.insert(0 if is_late else wide.at, wide._replace(width=0))
    return columns


def _terminal_width() -> int:
    """0 if the output does not go to a terminal."""
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns
    except (OSError, ValueError):
        return 0


def _wrapped(text: str, start: int, room: int) -> str:
    from textwrap import wrap

    lines = wrap(text, max(room - start, _NARROW), break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * start).join(lines)


def finding(diagnostic: Diagnostic, root: Path, paint: Paint = plain) -> str:
    colour = "red" if diagnostic.severity == "error" else "yellow"
    label = paint(f"{diagnostic.severity}[{diagnostic.rule}]", colour)
    lines = [
        f"{printable(str(diagnostic.span))}: {label}",
        paint(printable(diagnostic.message), "bold"),
    ]
    lines += _excerpt(diagnostic.span, root, paint, colour)
    lines += _notes(diagnostic, paint)
    closing = [f"affects {plural(len(diagnostic.jobs), 'job')}"] if diagnostic.jobs else []
    if closing := [*closing, *filter(None, [diagnostic.hint])]:
        lines.append("  " + paint(printable("; ".join(closing)), "cyan"))
    return "\n".join(lines)


def _notes(diagnostic: Diagnostic, paint: Paint) -> list[str]:
    placed = [len(note.message) for note in diagnostic.related if note.span]
    width = max((length for length in placed if length < 76), default=0)
    lines = []
    seen: Counter[str] = Counter()
    for message, span, _ in diagnostic.related:
        seen[message] += 1
        if seen[message] > _MOST_PLACES:
            continue
        line = f"  {printable(message)}"
        if span:
            path = os.path.basename(span.path) if span.path == diagnostic.span.path else span.path
            line = line.ljust(width + 2) + "   " + paint(printable(f"{path}:{span.line}"), "dim")
        lines.append(line)
    if more := sum(max(count - _MOST_PLACES, 0) for count in seen.values()):
        lines.append(f"  and in {plural(more, 'more place')}; --format json lists them")
    return lines


def source_lines(path: Path) -> list[str]:
    """The lines of a file, or none if it cannot be read."""
    try:
        status = path.stat()
        return _lines(path, status.st_mtime_ns, status.st_size) if S_ISREG(status.st_mode) else []
    except (OSError, ValueError):
        return []


@lru_cache(maxsize=64)
def _lines(path: Path, modified: int, size: int) -> list[str]:
    try:
        return read_text(path, path.name).split("\n")
    except SpecgenError:
        return []


def _excerpt(span: Span, root: Path, paint: Paint, colour: str) -> list[str]:
    lines = source_lines(root / span.path)
    if span.line > len(lines) or not lines[span.line - 1].strip(" {"):
        return []
    text = lines[span.line - 1].replace("\t", " ")
    start = max(0, span.column - _EXCERPT_WIDTH * 3 // 4) if len(text) > _EXCERPT_WIDTH else 0
    lead = "..." if start else ""
    shown = lead + printable(text[start : start + _EXCERPT_WIDTH])
    shown += "..." if len(text) > start + _EXCERPT_WIDTH else ""
    indent = len(lead + printable(text[start : span.column - 1]))
    gutter = f"  {span.line} |"
    marker = paint("|".rjust(len(gutter)), "dim") + " " * (indent + 1) + paint("^", colour)
    return [f"{paint(gutter, 'dim')} {shown}", marker]

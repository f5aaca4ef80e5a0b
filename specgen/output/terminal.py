"""Text for people: colour, tables and findings with their source line."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import TextIO

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.wording import plural, printable
from specgen.files.text import read_text

_MOST_PLACES = 3
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_EXCERPT_WIDTH = 110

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
) -> list[str]:
    """Aligned lines. `right` names the columns of numbers."""
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    align = [str.rjust if title in right else str.ljust for title in header]
    lines = [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(align, row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
    return [paint(lines[0], "bold"), *lines[1:]]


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

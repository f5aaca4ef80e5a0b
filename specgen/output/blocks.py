"""The parts of a report. A command builds them once, and prints them as text, Markdown or HTML.

All text in a block is users' text: each format escapes it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from specgen.core.grouping import grouped
from specgen.core.wording import printable
from specgen.output.terminal import Paint, plain, table


class Styled(NamedTuple):
    text: str
    style: str
    """One of bold, dim, red, green, yellow, cyan."""


class Paragraph(NamedTuple):
    text: str
    style: str = ""


class Table(NamedTuple):
    header: Sequence[str]
    """In sentence case; a terminal shows it in capitals. Empty titles make it a list."""
    rows: Sequence[Sequence[str | Styled]]
    right: Collection[str] = ()
    """The columns of numbers."""


class Bullets(NamedTuple):
    title: str
    items: Sequence[str]
    style: str = ""
    most: int | None = None
    """Further items are only counted."""

    def shown(self) -> list[str]:
        left = len(self.items) - len(self.items[: self.most])
        return [*self.items[: self.most], *([f"and {left:,} more"] if left else [])]


class Verbatim(NamedTuple):
    """Lines that keep their spaces, such as a command or a part of a log."""

    lines: Sequence[str]
    language: str = ""


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    style: str = "bold"
    folded: bool = False
    """Whether Markdown and HTML show only the title, until it is clicked."""


Block = Paragraph | Table | Bullets | Verbatim | Section


def cell_text(cell: str | Styled) -> str:
    return cell if isinstance(cell, str) else cell.text


def grouped_bullets(
    pairs: Iterable[tuple[str, str]], style: str = "", most: int | None = None
) -> list[Bullets]:
    """One list for each title among the pairs of a title and an item, in order of appearance."""
    return [Bullets(title, items, style, most) for title, items in grouped(pairs).items()]


def as_text(blocks: Iterable[Block], paint: Paint = plain) -> str:
    """Print blocks as text, with an empty line around each table and section of the top level."""
    lines: list[str] = []
    apart = False
    for block in blocks:
        was_apart, apart = apart, isinstance(block, Table | Section)
        if lines and (apart or was_apart):
            lines.append("")
        lines += _lines(block, paint)
    return "\n".join(lines)


def _lines(block: Block, paint: Paint, indent: int = 0) -> list[str]:
    def styled(text: str, style: str) -> str:
        return paint(printable(text), style) if style else printable(text)

    if isinstance(block, Paragraph):
        return [styled(block.text, block.style)]
    if isinstance(block, Verbatim):
        return list(map(printable, block.lines))
    if isinstance(block, Table):
        return _table_lines(block, paint, indent)
    if isinstance(block, Bullets):
        inner = list(map(printable, block.shown()))
    else:
        inner = [line for each in block.blocks for line in _lines(each, paint, indent + 2)]
    title = [styled(block.title, block.style)] if block.title else []
    return [*title, *(f"  {line}" for line in inner)]


def _table_lines(block: Table, paint: Paint, indent: int) -> list[str]:
    header, *body = table(
        [printable(title.upper()) for title in block.header],
        [list(map(cell_text, row)) for row in block.rows],
        right=[title.upper() for title in block.right],
        paint=paint,
        indent=indent,
    )
    for index, row in enumerate(block.rows):
        for cell in row:
            if isinstance(cell, Styled):  # After aligning, because a colour's code has no width.
                text = printable(cell.text)
                body[index] = body[index].replace(text, paint(text, cell.style), 1)
    rows = [header, *body] if any(block.header) else body
    return [line for row in rows for line in row.split("\n")]

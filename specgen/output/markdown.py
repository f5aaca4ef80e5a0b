"""Markdown for a pull request, in which users' text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from specgen.core import limits
from specgen.core.wording import plural, printable
from specgen.output.blocks import Block, Bullets, Paragraph, Section, Table, Verbatim, cell_text

_CUT = "The rest is too long for a comment."
_SLACK = 300
"""Characters by which the headings and closing words of a block may overrun its room."""


def as_markdown(blocks: Sequence[Block]) -> str:
    """Print blocks as Markdown. What does not fit in a comment is left out, with a note."""
    return _blocks(blocks, limits.MARKDOWN_CHARACTERS - 2 * _SLACK, 3)


def _text(text: str) -> str:
    """Escape a text, so that Markdown shows it as it is and it mentions nobody."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", printable(text).replace("&", "&amp;"))
    return escaped.replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def _blocks(blocks: Sequence[Block], room: int, level: int) -> str:
    """Print blocks in `room` characters. A long one leaves a fifth of that to those after it."""
    parts: list[str] = []
    for number, block in enumerate(blocks, 1):
        part = _block(block, room if number == len(blocks) else room * 4 // 5, level)
        if room < _SLACK or len(part) > room + _SLACK:
            return "\n\n".join([*parts, _CUT])
        parts.append(part)
        room -= len(part) + 2
    return "\n\n".join(filter(None, parts))


def _block(block: Block, room: int, level: int) -> str:
    if isinstance(block, Paragraph):
        text = _text(block.text[: room // 10])
        return f"**{text}**" if block.style == "bold" else text
    if isinstance(block, Section):
        inner = _blocks(block.blocks, room, level + 1)
        if block.folded:
            title = html.escape(printable(block.title)).replace("@", "@&#8203;")
            return f"<details><summary>{title}</summary>\n\n{inner}\n\n</details>"
        heading = f"{'#' * min(level, 6)} {_text(block.title)}" if block.title else ""
        return f"{heading}\n\n{inner}".strip()
    if isinstance(block, Bullets):
        title = f"{_text(block.title)}\n\n" if block.title else ""
        items, rest = _fitting([f"- {_text(each)}" for each in block.shown()], room, "item")
        return title + items + rest
    if isinstance(block, Verbatim):
        body, rest = _fitting(list(map(printable, block.lines)), room, "line")
        fence = "`" * max(3, max(map(len, re.findall("`+", body)), default=0) + 1)
        return f"{fence}{block.language}\n{body}\n{fence}{rest}"
    if not any(block.header):
        return _block(Bullets("", [": ".join(map(cell_text, row)) for row in block.rows]), room, 0)
    return _table(block, room)


def _table(block: Table, room: int) -> str:
    """Print a table. Within a cell, a newline breaks the line."""

    def line(cells: Sequence[str]) -> str:
        broken = ("<br>".join(map(_text, cell.split("\n"))) for cell in cells)
        return "| " + " | ".join(broken) + " |"

    rule = "".join("--:|" if title in block.right else "---|" for title in block.header)
    body, rest = _fitting([line(list(map(cell_text, row))) for row in block.rows], room, "row")
    return f"{line(block.header)}\n|{rule}\n{body}{rest}"


def _fitting(lines: Sequence[str], room: int, noun: str) -> tuple[str, str]:
    """The lines that fit in `room` characters, and a paragraph that counts the others."""
    for index, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            left = plural(len(lines) - index, f"more {noun}")
            return "\n".join(lines[:index]), f"\n\nAnd {left}."
    return "\n".join(lines), ""

"""Markdown for a pull request, in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from specgen.core.wording import plural, printable


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, and that mentions nobody."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", printable(text).replace("&", "&amp;"))
    return escaped.replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[str]:
    """As many rows as fit in `room` characters. Within a cell, a newline breaks the line."""
    lines = ["| " + " | ".join(header) + " |", "|" + "---|" * len(header)]
    for index, row in enumerate(rows):
        cells = ("<br>".join(map(markdown_text, cell.split("\n"))) for cell in row)
        line = "| " + " | ".join(cells) + " |"
        if (room := room - len(line) - 1) < 0:
            return [*lines, "", f"And {plural(len(rows) - index, 'more row')}."]
        lines.append(line)
    return lines

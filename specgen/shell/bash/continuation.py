"""Recognises a line that was meant to continue the command before it."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from specgen.core.diagnostics import Span

Cause = Literal["backslash", "blank", "comment", "empty line"]

ARGUMENT = re.compile(r"--?[A-Za-z]|[+~]{0,2}\w+(?:\.[\w-]+)+=|\+{1,2}\w+=", re.ASCII)
"""The start of a flag or of a Hydra override. No program has such a name."""
ESCAPED_BLANK = re.compile(r"(?<!\\)\\[ \t]+(?:#[^\n]*)?\Z")
NEXT_WORD = re.compile(
    r"(?:[ \t\n]|#[^\n]*\n){1,2000}(?P<line>(?:\w+=[\w.${}-]*(?:[ \t]|\\\n){1,80}){0,4})"
    r"""(?=[-+~"'$]|\w+\.)["']?(?P<word>(?:\$\{\w+(?:\[[@*]\])?\}|\$[\w@]|[\w.+~=-]){1,120})""",
    re.ASCII,
)
"""From the end of a line to as much of the next command's name as expands without side effects."""


class Break(NamedTuple):
    """The end of a command whose next line starts with an argument."""

    cause: Cause
    span: Span
    argument: str
    argument_span: Span


def cause(text: str, last_word_end: int, line_end: int) -> tuple[Cause, int]:
    """Return why a command ends at `line_end`, and the offset of what ends it."""
    line_start = text.rfind("\n", 0, line_end) + 1
    blank = ESCAPED_BLANK.search(text, max(line_start, line_end - 500), line_end)
    if blank and blank.start() < last_word_end:
        return "blank", blank.start()
    if (comment := text.find("#", last_word_end, line_end)) >= 0:
        return "comment", comment
    if not text[line_start:line_end].strip():
        return "empty line", line_start
    return "backslash", last_word_end

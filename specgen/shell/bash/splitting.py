"""Word splitting: cuts the results of unquoted expansions at the characters of IFS."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from specgen.shell.bash.state import Scope
from specgen.shell.bash.words import Piece, Source, Text, chars, is_absent, why_unknown

_BLANKS = " \t\n"


class Chunk(NamedTuple):
    text: Text
    quoted: bool
    splits: bool = False
    starts_word: bool = False
    """It is a later item of `"$@"` or of an array."""


def split_words(chunks: Iterable[Chunk], scope: Scope) -> list[Text]:
    fields: list[list[Piece]] = [[]]
    for chunk in chunks:
        if chunk.starts_word and fields[-1]:
            fields.append([])
        if chunk.splits:
            _split_into(fields, chunk.text, scope)
        else:
            fields[-1] += chunk.text
    return [tuple(field) for field in fields if field]


def separators_of(scope: Scope) -> str:
    value = scope.scalar("IFS")
    return _BLANKS if value is None or why_unknown(value) or is_absent(value) else chars(value)


def _split_into(fields: list[list[Piece]], text: Text, scope: Scope) -> None:
    separators, value = separators_of(scope), chars(text)
    if not any(separator in value for separator in separators):
        fields[-1] += [piece for piece in text if piece.text]
        return
    source, start = Source(text), 0
    for gap in separator_pattern(separators).finditer(value):
        scope.run.budget.spend()
        if gap.start() > start or (gap[0].strip(_BLANKS) and not fields[-1]):
            fields[-1] += source.cut(start, gap.start())
        if fields[-1]:
            fields.append([])
        start = gap.end()
    if start < len(value):
        fields[-1] += source.cut(start)


def separator_pattern(separators: str) -> re.Pattern[str]:
    """Return a pattern for one gap between fields, for a non-empty IFS."""
    blank = "".join(char for char in separators if char in _BLANKS)
    other = re.escape("".join(char for char in separators if char not in _BLANKS))
    if blank and other:
        return re.compile(f"[{blank}]*[{other}][{blank}]*|[{blank}]+")
    return re.compile(f"[{other}]" if other else f"[{blank}]+")

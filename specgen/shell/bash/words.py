"""Shell strings that remember where each piece was written, and which pieces are unknown."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from specgen.core.diagnostics import Span

HOLE = "\ufffc"
"""Stands for an unknown piece, so that text with holes can still be searched and parsed."""
BLANK_TO_FILL = re.compile(r"<[A-Za-z][^<>\n]{0,200}>")
"""What an example leaves for its reader to fill in, as in `DATA=<path to data>`."""


class Piece(NamedTuple):
    text: str
    span: Span
    unknown: str = ""
    """Why the piece cannot be known. Its text is then HOLE."""
    absent: str = ""
    """The variable or parameter that the caller may supply, where this piece is what it left."""


Text = tuple[Piece, ...]


def known(text: str, span: Span) -> Text:
    return (Piece(text, span),)


def hole(reason: str, span: Span, absent: str = "") -> Text:
    return (Piece(HOLE, span, reason, absent),)


def chars(text: Text) -> str:
    return text[0].text if len(text) == 1 else "".join([piece.text for piece in text])


def why_unknown(text: Text) -> str:
    for piece in text:
        if piece.unknown:
            return piece.unknown
    return ""


def is_absent(text: Text) -> bool:
    """Whether `text` is empty unless the caller supplies something."""
    return any(p.absent for p in text) and all(p.absent or not p.text for p in text)


def place(text: Text) -> Span:
    """Return where the value was set."""
    for piece in text:
        if piece.text:
            return piece.span
    return text[0].span


def joined(texts: Iterable[Text], separator: str, span: Span) -> Text:
    pieces: list[Piece] = []
    for index, text in enumerate(texts):
        if index:
            pieces.append(Piece(separator, span))
        pieces += text
    return tuple(pieces) or known("", span)


class Source:
    """A Text that can be cut at any offset without losing its places."""

    def __init__(self, text: Text) -> None:
        self.chars = chars(text)
        self._pieces = [piece for piece in text if piece.text] or list(text[:1])
        self._starts = [0, *accumulate(len(piece.text) for piece in self._pieces)]
        self._breaks = [match.start() for match in re.finditer("\n", self.chars)]

    def span(self, offset: int) -> Span:
        count = len(self._pieces)
        index = 0 if count == 1 else min(bisect_right(self._starts, offset), count) - 1
        start, (path, line, column) = self._starts[index], self._pieces[index].span
        before = bisect_left(self._breaks, offset)
        if lines := before - (start and bisect_left(self._breaks, start)):
            return Span(path, line + lines, offset - self._breaks[before - 1])
        return Span(path, line, column + offset - start)

    def cut(self, start: int, end: int | None = None) -> Text:
        end = len(self.chars) if end is None else min(end, len(self.chars))
        if start >= end:
            return known("", self.span(start))
        if len(self._pieces) == 1 and not self._pieces[0].unknown:
            return (Piece(self.chars[start:end], self.span(start)),)
        pieces = []
        index = bisect_right(self._starts, start) - 1
        while start < end:
            piece, stop = self._pieces[index], min(end, self._starts[index + 1])
            pieces.append(
                piece if piece.unknown else Piece(self.chars[start:stop], self.span(start))
            )
            start, index = stop, index + 1
        return tuple(pieces)


def after(text: Text, offset: int) -> Text:
    """Return `text` from `offset` on."""
    first = text[0]
    if offset == len(first.text) and len(text) > 1:
        return text[1:]
    if offset < len(first.text) and not first.unknown and "\n" not in first.text:
        path, line, column = first.span
        return (Piece(first.text[offset:], Span(path, line, column + offset)), *text[1:])
    return Source(text).cut(offset)


def flag_value(words: Sequence[Text], flag: str) -> Text | None:
    """The last value of `--flag value` or `--flag=value`, with the parts of it that are known."""
    for index in reversed(range(len(words))):
        if (written := chars(words[index])).startswith(flag + "="):
            return after(words[index], len(flag) + 1)
        if written == flag and index + 1 < len(words):
            return words[index + 1]
    return None

"""Tells a misspelled shell variable from one that the script's caller is meant to set."""

from __future__ import annotations

import re

from specgen.core.wording import nearest
from specgen.shell.bash.words import Piece, Text

_ASSIGNMENT = re.compile(r"(?m)^[ \t]{0,80}([A-Za-z_]\w{0,60})=.*")
_MOST_UNSET, _MOST_NAMES = 20, 200  # each pair is compared


def without_misspelled(words: tuple[Text, ...], script: str) -> list[Text]:
    """Return `words`, with empty text where bash expands a misspelled variable to nothing.

    A name counts as misspelled if nothing sets it, and the script sets a like name that nothing
    reads. Any other unset variable may be the caller's, and stays unknown.
    """
    absent = {piece.absent for word in words for piece in word if piece.absent.isidentifier()}
    if not absent - {"HOME"} or "set -a" in script:
        return list(words)
    unread = _unread(script)
    empty = {
        name
        for name in sorted(absent)[:_MOST_UNSET]
        if f"{name}=" not in script and nearest(name, unread, 0.8)
    }
    return [tuple(Piece("", p.span) if p.absent in empty else p for p in word) for word in words]


def _unread(script: str) -> list[str]:
    names: dict[str, None] = {}

    def without_own_name(line: re.Match[str]) -> str:
        names[line[1]] = None
        return " ".join(word for word in re.findall(r"\w+", line[0]) if word != line[1])

    mentioned = set(re.findall(r"\w+", _ASSIGNMENT.sub(without_own_name, script)))
    return [name for name in names if name not in mentioned][:_MOST_NAMES]

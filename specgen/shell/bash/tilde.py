"""Tilde expansion. Where bash leaves a `~` alone matters too, as Hydra refuses one."""

from __future__ import annotations

import re

from specgen.shell.bash.syntax import Literal, Parameter, Part, Parts, Quoted
from specgen.shell.bash.words import Source, chars, hole

_AT_START = re.compile(r"\A~([\w.+-]*)(?=/|\Z)")
_IN_VALUE = re.compile(r"(?:\A|(?<=:))~([\w.+-]*)(?=[/:]|\Z)")
_IN_ASSIGNMENT = re.compile(r"(?<=[=:])~([\w.+-]*)(?=[/:]|\Z)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)


def in_word(parts: Parts, any_name: bool = False) -> Parts:
    """Expand `~` at the start, and in `NAME=~/x`. With `any_name`, also in `a.b=~/x`."""
    if not any(map(_has_tilde, parts)):
        return parts
    first = chars(parts[0].text) if parts and isinstance(parts[0], Literal) else ""
    if _ASSIGNMENT.match(first) or (any_name and first[:1] != "~"):
        return _expanded(parts, _IN_ASSIGNMENT)
    if re.fullmatch(r"~[A-Za-z_][\w.-]*", first):
        return parts  # more likely Hydra's way to delete a key than a user's name
    return _expanded(parts, _AT_START)


def in_value(parts: Parts) -> Parts:
    """Expand `~` at the start and after each colon, as on the right of an assignment."""
    return _expanded(parts, _IN_VALUE) if any(map(_has_tilde, parts)) else parts


def _has_tilde(part: Part) -> bool:
    return isinstance(part, Literal) and not part.quoted and "~" in chars(part.text)


def _expanded(parts: Parts, prefix: re.Pattern[str]) -> Parts:
    result: list[Part] = []
    for index, part in enumerate(parts):
        if not isinstance(part, Literal) or not _has_tilde(part):
            result.append(part)
            continue
        source, start = Source(part.text), 0
        for found in prefix.finditer(source.chars):
            joined_on = found.end() == len(source.chars) and index < len(parts) - 1
            if joined_on or (index and not found.start()):
                continue
            span = source.span(found.start())
            home: Part = Parameter("HOME", span)
            if found[1]:
                home = Literal(hole(f"it depends on where {found[0]} is", span), True)
            if found.start() > start:
                result.append(Literal(source.cut(start, found.start()), False))
            result.append(Quoted((home,), span))
            start = found.end()
        if start < len(source.chars):
            result.append(Literal(source.cut(start), False))
    return tuple(result)

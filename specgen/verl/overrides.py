"""A Hydra command line."""

from __future__ import annotations

import re
from typing import NamedTuple

from specgen.bash import limits
from specgen.bash.text import HOLE, Text, after, chars, place, why_unknown
from specgen.diagnostics import Note, Span, SpecgenError

_OVERRIDE = re.compile(r" *(\+\+|\+|~|) *([\w$./@-]+) *(=|$)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\\.|\$\{[^{}]*\}""", re.DOTALL)
_OPTIONS = {"-cn": "--config-name", "-cp": "--config-path", "-cd": "--config-dir"}
_LONGEST_KEY = 300
_TAKES_VALUE = {*_OPTIONS.values(), "--cfg", "-c", "--package", "-p", "--info", "-i"}


class Value(NamedTuple):
    text: str
    key: str
    """The key that it was written under, which is not the one asked for if that follows it."""
    span: Span | None = None
    """None for a default."""
    unknown: str = ""


class Override(NamedTuple):
    prefix: str
    key: str
    value: Value
    span: Span


class CommandLine(NamedTuple):
    overrides: list[Override]
    options: dict[str, Text]
    malformed: list[Note]
    open: str
    """Why there may be more overrides."""


def parse_command_line(words: list[Text]) -> CommandLine:
    if len(words) > limits.OVERRIDES:
        message = f"the launch has more than the limit of {limits.OVERRIDES:,} overrides"
        raise SpecgenError(message, place(words[limits.OVERRIDES]), rule="over-limit")
    overrides, malformed, options, opened = [], [], {}, ""
    sweeping = any(chars(word) in ("-m", "--multirun") for word in words)
    rest = iter(words)
    for word in rest:
        written, span = chars(word), place(word)
        name, equals, _ = written.partition("=")
        found = _OVERRIDE.match(written)
        if written.startswith("-"):
            if (option := _OPTIONS.get(name, name)) in _TAKES_VALUE:
                options[option] = after(word, len(name) + 1) if equals else next(rest, word)
        elif HOLE in name or len(name) > _LONGEST_KEY:
            opened = why_unknown(word) or "an override is too long to read"
        elif not found or not (found[3] or found[1] == "~"):
            malformed.append(Note(_not_an_override(written), span))
        else:
            text, key = after(word, found.end()), found[2]
            value = Value(chars(text).strip(), key, place(text), why_unknown(text))
            if (fault := _fault(value.text)) and not sweeping:
                malformed.append(Note(f"Hydra cannot parse the value of {key}: {fault}", span))
            if fault:
                value = value._replace(unknown=f"{key} has no single value")
            overrides.append(Override(found[1], key, value, span))
    return CommandLine(overrides, options, malformed, opened)


def _not_an_override(written: str) -> str:
    if written.isspace():
        return "Hydra cannot parse a blank argument: a backslash must be the last thing on its line"
    return f"Hydra cannot parse {written[:80] or 'an empty argument'}: it is not key=value"


def _fault(value: str) -> str:
    if HOLE in value or len(value) > 10_000:
        return ""
    bare = _QUOTED.sub("x", value)
    if "${" in bare or "'" in bare or '"' in bare:
        return ""
    if "=" in bare and "(" not in bare:
        return "`=` needs quotes"
    level = 0
    for char in bare:
        level += (char in "[{(") - (char in "]})")
        if char == "," and not level:
            return "a comma makes it a sweep; write a list as [a,b], or quote it"
    return "its brackets do not match" if level else ""

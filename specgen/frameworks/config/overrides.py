"""A Hydra command line."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Note, Span, SpecgenError
from specgen.frameworks.config.grammar import SWEEP, is_key, value_fault
from specgen.shell.bash.words import BLANK_TO_FILL, HOLE, Text, after, chars, place, why_unknown

_OVERRIDE = re.compile(r" *(\+\+|\+|~|) *([\w$./@-]+) *(=|$)")
_OPTIONS = {"-cn": "--config-name", "-cp": "--config-path", "-cd": "--config-dir"}
_TAKES_VALUE = {
    *_OPTIONS.values(),
    *("--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"),
}
_SWITCHES = (
    *("--help", "--hydra-help", "--version", "--resolve", "--run", "--multirun"),
    "--shell-completion",
)
_TO_FILL_IN = re.compile(r"(?:\[[\w./, -]{0,200}|[\w./-]{0,200})" + BLANK_TO_FILL.pattern)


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
    foreign: list[Text]
    """The long options that are not Hydra's."""
    open: str
    """Why there may be more overrides."""


def parse_command_line(words: list[Text], remote: bool) -> CommandLine:
    if len(words) > limits.OVERRIDES:
        message = f"the launch has more than the limit of {limits.OVERRIDES:,} overrides"
        raise SpecgenError(message, place(words[limits.OVERRIDES]), rule="over-limit")
    overrides, malformed, foreign, options, opened = [], [], [], {}, ""
    sweeping = any(_option(chars(word)) in ("-m", "--multirun") for word in words)
    rest = deque(words)
    while rest:
        word = rest.popleft()
        written, span = chars(word), place(word)
        name, equals, _ = written.partition("=")
        found = _OVERRIDE.match(written)
        if written.startswith("-"):
            if (option := _option(name)) in _TAKES_VALUE:
                following = rest.popleft() if rest and not equals else word
                options[option] = after(word, len(name) + 1) if equals else following
            elif option is None:
                foreign.append(word)
                if not equals and rest and not re.search(f"^[-~]|=|{HOLE}", chars(rest[0])):
                    rest.popleft()  # its value
        elif HOLE in name or len(name) > limits.OVERRIDE_KEY_CHARACTERS:
            opened = why_unknown(word) or "an override is too long to read"
        elif not found or not (found[3] or found[1] == "~"):
            malformed.append(Note(_not_an_override(written), span))
        elif not is_key(found[2]) or (" " in found[0] and not remote):
            malformed.append(Note(f"Hydra cannot parse the key {name[:80]!r}", span))
        else:
            text, key = after(word, found.end()), found[2]
            value = Value(chars(text).strip(), key, place(text), why_unknown(text))
            if _TO_FILL_IN.match(value.text):
                value = value._replace(text=HOLE, unknown=f"{key} is a blank to fill in")
            if (fault := _fault(value.text, remote)) and not (sweeping and fault == SWEEP):
                malformed.append(Note(f"Hydra cannot parse the value of {key}: {fault}", span))
            if fault:
                value = value._replace(unknown=f"{key} has no single value")
            overrides.append(Override(found[1], key, value, span))
    return CommandLine(overrides, options, malformed, foreign, opened)


def _option(name: str) -> str | None:
    """Return the option in full, as argparse takes any beginning of a long one.

    None if Hydra has no such option.
    """
    if not name.startswith("--") or name == "--" or HOLE in name:
        return _OPTIONS.get(name, name)
    return min(
        (each for each in (*_TAKES_VALUE, *_SWITCHES) if each.startswith(name)), default=None
    )


def _not_an_override(written: str) -> str:
    if written.isspace():
        return "Hydra cannot parse a blank argument: a backslash must be the last thing on its line"
    return f"Hydra cannot parse {written[:80] or 'an empty argument'}: it is not key=value"


def _fault(value: str, remote: bool) -> str:
    """Say why Hydra refuses the value.

    ssh and Ray have a second shell read the command, so what one would change is left alone.
    """
    if re.search(r"\\\$|\$\(|`", value) or (remote and re.search(r"""['"\\$]""", value)):
        return ""
    return value_fault(value)

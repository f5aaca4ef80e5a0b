"""The flags that a job passes to its trainers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from specgen.shell.bash.words import HOLE, chars
from specgen.shell.commands.command import Command

Passed = dict[str, set[str]]
"""Each flag as it is written, and its values. A switch has the value ""."""
UNKNOWN_VALUE = "..."
_FLAG = re.compile(r"--[A-Za-z][\w.-]*(?==|$)|\+{0,2}[A-Za-z_][\w.]*(?==)")


def passed_flags(commands: Iterable[Command]) -> Passed:
    """Collect the commands' flags. A word such as `trainer.lr=0.1` counts as a flag too."""
    passed: Passed = {}
    for command in commands:
        for flag, words in _given(command):
            value = " ".join(words)
            passed.setdefault(flag, set()).add(UNKNOWN_VALUE if HOLE in value else value)
    return passed


def _given(command: Command) -> Iterable[tuple[str, list[str]]]:
    given = dict(_on_the_line(map(chars, command.line)))
    for key, setting in command.config.args.items() if command.config else ():
        flag, _, attached = key.strip().partition("=")
        words = [HOLE] if setting.unknown else setting.words
        given[flag] = list(filter(None, (attached, *words)))
    return given.items()


def _on_the_line(line: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each flag with its list of values, which is filled after it is yielded."""
    values: list[str] = []
    for word in line:
        if match := _FLAG.match(word):
            values = [word[match.end() + 1 :]] if "=" in word else []
            yield match[0].lstrip("+"), values
            values = [] if "=" in word else values
        else:
            values.append(word)

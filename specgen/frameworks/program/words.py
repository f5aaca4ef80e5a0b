"""A command's words and variables, as the values that a followed program finds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from specgen.python.values import SOMETHING, UNKNOWN
from specgen.shell.bash.words import HOLE, Text, chars, is_absent, why_unknown
from specgen.shell.commands.command import Command


def given_words(words: tuple[Text, ...]) -> tuple[Text, ...]:
    """Leave out the variables for further arguments, which are empty unless a caller sets them."""
    return tuple(
        word
        for before, word in zip(((), *words), words, strict=False)
        if not (is_absent(word) and why_unknown(word)) or _may_take_value(chars(before))
    )


def _may_take_value(word: str) -> bool:
    return word.startswith("-") and "=" not in word


def argv_texts(words: tuple[Text, ...], *, remote: bool) -> Iterator[Any]:
    """Yield the words of `sys.argv`.

    A word that starts with a hole may be anything, unless it is a path or a flag's value.
    A second shell may read the words of a `remote` command, and change those with its signs.
    """
    for before, word in zip(((), *words), words, strict=False):
        text = re.sub(r"""(?s)['"\\$`<>&|; ].*""", HOLE, chars(word)) if remote else chars(word)
        is_open = text[:1] == HOLE and "/" not in text and not _may_take_value(chars(before))
        yield UNKNOWN if is_open else text


def environment(command: Command) -> dict[str, Any]:
    return {name: SOMETHING if why_unknown(value) else chars(value) for name, value in command.env}

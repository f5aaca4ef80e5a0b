"""What the few commands print that scripts use to build paths and numbers."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from specgen.core import limits
from specgen.core.diagnostics import Span
from specgen.shell.bash.scanner import unescape
from specgen.shell.bash.state import WORKING_FOLDER
from specgen.shell.bash.words import HOLE, Text, chars, hole, joined, known, why_unknown

_NUMBER = re.compile(r"-?[0-9]{1,18}")


def output(words: list[Text], stdin: Text | None, span: Span) -> Text | None:
    """Return what the command prints, or None where that cannot be known."""
    name, arguments = chars(words[0]), [chars(word) for word in words[1:]]
    if name == "echo":
        options = arguments[0] if arguments and re.fullmatch("-[neE]+", arguments[0]) else ""
        text = joined(words[1 + bool(options) :], " ", span)
        if "e" in options:
            text = tuple(piece._replace(text=unescape(piece.text)) for piece in text)
        return text if "n" in options else text + known("\n", span)
    if name == "cat" and not arguments:
        return stdin
    if name in ("sed", "tr", "wc") and stdin and not why_unknown(stdin):
        filtered = _filter(name, arguments, chars(stdin))
        return None if filtered is None else known(filtered, span)
    if name == "git" and arguments[-2:] == ["rev-parse", "--show-toplevel"]:
        return hole(WORKING_FOLDER, span)
    if name in ("realpath", "readlink") and arguments and why_unknown(words[-1]):
        return words[-1]
    if name not in _TOOLS or HOLE in "".join(arguments):
        return None
    printed = _TOOLS[name]([argument for argument in arguments if argument != "--"])
    return None if printed is None else known(printed, span)


def is_probe(words: list[Text]) -> bool:
    """Whether the command answers by its exit status alone."""
    line = " ".join(chars(word) for word in words[:4])
    return bool(re.fullmatch(r"(?s)\S*python[\d.]* -c import [\w., ]+|grep -\w*q.*", line[:200]))


def _filter(name: str, arguments: list[str], text: str) -> str | None:
    """Follow as much of `tr` and `wc` as it takes to count the devices in a list."""
    if name == "sed":
        return _sed(arguments, text)
    if name == "wc":
        counts = {"-l": text.count("\n"), "-w": len(text.split())}
        return f"{counts[arguments[0]]}\n" if arguments in (["-l"], ["-w"]) else None
    sets = [unescape(argument) for argument in arguments]
    simple = len(sets) == 2 and len(sets[0]) == len(sets[1]) == 1 and HOLE not in sets
    return text.replace(sets[0], sets[1]) if simple else None


def _sed(arguments: list[str], text: str) -> str | None:
    """Follow one `s` command with plain text on both sides, as in `s#old/path#new/path#`."""
    plain = rf"(?:(?!\1)[^\\.*\[\]^$&\n{HOLE}])"
    found = re.fullmatch(rf"s([/#|,:@])({plain}+)\1({plain}*)\1(g?)", "\n".join(arguments)[:1_000])
    if not found or len(text) > limits.GLOB_CHARACTERS:
        return None
    count = -1 if found[4] else 1
    return "\n".join(line.replace(found[2], found[3], count) for line in text.split("\n"))


def _dirname(arguments: list[str]) -> str | None:
    return (posixpath.dirname(arguments[0].rstrip("/")) or ".") + "\n" if arguments else None


def _basename(arguments: list[str]) -> str | None:
    if not arguments or arguments[0].startswith("-"):
        return None
    return posixpath.basename(arguments[0].rstrip("/")).removesuffix("".join(arguments[1:])) + "\n"


def _realpath(arguments: list[str]) -> str | None:
    absolute = arguments and arguments[-1].startswith("/")
    return posixpath.normpath(arguments[-1]) + "\n" if absolute else None


def _seq(arguments: list[str]) -> str | None:
    if not 1 <= len(arguments) <= 3 or not all(map(_NUMBER.fullmatch, arguments)):
        return None
    *rest, last = map(int, arguments)
    first, step = [*rest, 1, 1][:2]
    numbers = range(first, last + (1 if step > 0 else -1), step or 1)
    return (
        "".join(f"{n}\n" for n in numbers) if step and len(numbers) <= limits.LOOP_ROUNDS else None
    )


def _printf(arguments: list[str]) -> str | None:
    if not arguments or re.search("%(?![sd])|^-", arguments[0]) or len(arguments) > 100:
        return None
    template, values = unescape(arguments[0]).replace("%d", "%s"), arguments[1:]
    if not (count := template.count("%s")):
        return template
    if template.count("%") != count or len(template) > 1_000:
        return None
    padded = values + [""] * count
    rounds = range(0, len(values) or 1, count)
    return "".join(template % tuple(padded[start : start + count]) for start in rounds)


_TOOLS: dict[str, Callable[[list[str]], str | None]] = {
    "basename": _basename,
    "dirname": _dirname,
    "printf": _printf,
    "readlink": _realpath,
    "realpath": _realpath,
    "seq": _seq,
}

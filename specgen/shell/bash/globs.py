"""Glob patterns, the string operators that use them, and brace expansion."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from specgen.core import limits
from specgen.shell.bash.budget import Budget, too_deep
from specgen.shell.bash.syntax import Literal, Part, Parts, bare
from specgen.shell.bash.words import HOLE, Source, chars, known, place

_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t\n\r\f\v",
    "[:upper:]": "A-Z",
}
_RANGE = re.compile(r"(-?\d{1,9})\.\.(-?\d{1,9})(?:\.\.-?(\d{1,9}))?")


def with_ranges(pattern: str) -> str:
    for name, members in _CLASSES.items():
        pattern = pattern.replace(name, members)
    return pattern


def is_supported(pattern: str) -> bool:
    extended = re.search(r"[?*+@!]\(", pattern)
    return HOLE not in pattern and not extended and len(pattern) <= limits.GLOB_CHARACTERS


def matches(text: str, pattern: str, budget: Budget) -> bool:
    budget.spend(characters=len(text) * len(pattern) // 10 + len(text))
    return fnmatchcase(text, pattern)


def trim(text: str, operator: str, pattern: str, budget: Budget) -> str:
    """Apply `#`, `##`, `%` or `%%`."""
    budget.spend(len(text) // 10)
    lengths = range(len(text) + 1)
    for length in lengths if len(operator) == 1 else reversed(lengths):
        if operator[0] == "#" and matches(text[:length], pattern, budget):
            return text[length:]
        if operator[0] == "%" and matches(text[len(text) - length :], pattern, budget):
            return text[: len(text) - length]
    return text


def replace(text: str, operator: str, pattern: str, new: str, budget: Budget) -> str:
    """Apply `/`, `//`, `/#` or `/%`."""
    if operator in ("/#", "/%"):
        rest = trim(text, operator[1] * 2, pattern, budget)
        if rest == text and pattern.strip("*"):
            return text
        return new + rest if operator == "/#" else rest + new
    if not text:
        return new if pattern and not pattern.strip("*") else ""
    done, start = [], 0
    while start < len(text):
        longest = len(text) if "*" in pattern else min(len(text), start + len(pattern))
        budget.spend(1 + (longest - start) // 10, len(new))
        ends = range(longest, start, -1)
        end = next((end for end in ends if matches(text[start:end], pattern, budget)), None)
        done.append(text[start] if end is None else new)
        start = end or start + 1
        if end and operator == "/":
            break
    return "".join(done) + text[start:]


def expand_braces(word: Parts, budget: Budget) -> list[Parts]:
    """Expand `a{b,c}` and `{1..4}`."""
    if not any(isinstance(p, Literal) and not p.quoted and "{" in chars(p.text) for p in word):
        return [word]
    tokens: list[Part] = []
    for part in word:
        if isinstance(part, Literal) and not part.quoted:
            source = Source(part.text)
            budget.spend(len(source.chars))
            runs = re.finditer("[{,}]|[^{,}]+", source.chars)
            tokens += [Literal(source.cut(*run.span()), False) for run in runs]
        else:
            tokens.append(part)
    return _braces(tuple(tokens), budget, 0)


def _braces(word: Parts, budget: Budget, depth: int) -> list[Parts]:
    for start, part in enumerate(word):
        if isinstance(part, Literal) and bare((part,)) == "{":
            if depth > limits.NESTING:
                raise too_deep(place(part.text))
            budget.spend(len(word))
            choices, end = _choices(word, start, budget)
            if choices:
                rests = (_braces(choice + word[end + 1 :], budget, depth + 1) for choice in choices)
                return [word[:start] + rest for group in rests for rest in group]
    budget.spend()
    return [word]


def _choices(word: Parts, start: int, budget: Budget) -> tuple[list[Parts], int]:
    """Return the alternatives of the brace at `start`, and where it closes."""
    level, cuts = 0, [start]
    for index in range(start, len(word)):
        token = bare(word[index : index + 1])
        level += (token == "{") - (token == "}")
        if token == "," and level == 1:
            cuts.append(index)
        if level == 0:
            if len(cuts) == 1:
                return _sequence(word[start + 1 : index], budget), index
            return [word[a + 1 : b] for a, b in zip(cuts, [*cuts[1:], index], strict=True)], index
    return [], start


def _sequence(inside: Parts, budget: Budget) -> list[Parts]:
    found = _RANGE.fullmatch(bare(inside) or "")
    if not found or not isinstance(literal := inside[0], Literal):
        return []
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1) or 1
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    budget.spend(len(numbers))
    padded = any(re.match(r"-?0\d", end) for end in found.group(1, 2))
    width = max(len(found[1]), len(found[2])) if padded else 0
    return [(Literal(known(str(n).zfill(width), place(literal.text)), False),) for n in numbers]

"""Formatting and regular expressions, within bounds on the size of the result and on the work."""

from __future__ import annotations

import re
from typing import Any

from specgen.core import limits
from specgen.python.operators import PLAIN, how_known, native
from specgen.python.state import Run
from specgen.python.values import SCALARS, Class, Member, Symbol, Unknown

_WIDE = re.compile(r"\d{4}|[*{]")
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}


def shown(run: Run, value: Any, *, quoted: bool = False, depth: int = 0) -> str:
    """Format a value for a message, with `?` for what is unknown. Sets are sorted, to be stable."""
    kind = type(value)
    if kind in SCALARS:
        return (repr(value) if quoted else str(value))[:2000]
    if kind is Member:
        return f"{value.cls.name}.{value.name}"
    if kind in (Symbol, Class):
        return str(value.name)
    if kind is Unknown:
        return str(value.text or value.name or "?")
    if kind not in _BRACKETS or id(value) in run.lost or depth > 2:
        return "?"
    words = [
        ": ".join(
            shown(run, part, quoted=True, depth=depth + 1)
            for part in ((each, value[each]) if kind is dict else (each,))
        )
        for each, _ in zip(value, range(40), strict=False)
    ]
    inside = ", ".join(sorted(words) if kind in (set, frozenset) else words)[:2000]
    return _BRACKETS[kind][0] + inside + _BRACKETS[kind][1]


def _is_printable(run: Run, value: Any) -> bool:
    return how_known(run, value) == PLAIN and type(value) not in (set, frozenset)


def formatted(run: Run, value: Any, conversion: str | None = None, spec: Any = "") -> Any:
    """Format one field of a format string."""
    if type(spec) is not str or _WIDE.search(spec) or not _is_printable(run, value):
        run.guesses += 1
        return Unknown(not_none=True, text=shown(run, value, quoted=conversion == "r"))
    if conversion:
        value = native(run, {"r": repr, "a": ascii}.get(conversion, str), value)
    return native(run, format, value, spec)


def concatenated(run: Run, pieces: list[Any]) -> Any:
    if all(type(each) is str for each in pieces) and sum(map(len, pieces)) <= limits.PYTHON_ITEMS:
        return "".join(pieces)
    run.guesses += 1
    return Unknown(not_none=True, text="".join(shown(run, each) for each in pieces[:99])[:2000])


def format_text(run: Run, template: str, /, *args: Any, **keywords: Any) -> Any:
    """Follow `str.format`. A field that reads an attribute or an item is unknown."""
    from string import Formatter

    fields = native(run, lambda: list(Formatter().parse(template)))
    if type(fields) is Unknown:
        return fields
    values = {str(index): each for index, each in enumerate(args)} | keywords
    numbers = map(str, range(len(fields)))
    pieces: list[Any] = []
    for literal, name, spec, conversion in fields:
        pieces.append(literal)
        if name is not None:
            value = values.get(name or next(numbers), Unknown())
            pieces.append(formatted(run, value, conversion, spec))
    return concatenated(run, pieces)


def percent(run: Run, template: Any, values: Any) -> Any:
    if type(template) is str and not re.search(r"%[-+ #.\d]*(\d{4}|[*(])", template):
        if _is_printable(run, values):
            return native(run, lambda: template % values)
        return concatenated(run, [template, " % ", Unknown(text=shown(run, values))])
    return run.unknown()


def safe_pattern(run: Run, pattern: Any, text: Any) -> re.Pattern[str] | None:
    """Return the compiled pattern, unless matching it against `text` could take long."""
    if type(pattern) is not str or type(text) is not str or len(pattern) > 200:
        return None
    bare = re.sub(r"\\\D|\[\^?\]?(?:\\.|[^]\\])*\]|(?<=\()\?[:P]", "x", pattern)
    if re.search(r"\)[*+{]|\\|\(\?|\{\d*,?\d{3}", bare):
        return None  # A repeated group, a back reference or a look-around.
    repeats, choices = len(re.findall("[*+{]", bare)), len(re.findall("[?|]", bare))
    work = (len(text) + 1) ** (repeats + 1) * 2**choices
    if work > limits.PYTHON_STEPS * 100:
        return None
    run.spend(work // 10_000)
    try:
        return re.compile(pattern)
    except re.error:
        return None

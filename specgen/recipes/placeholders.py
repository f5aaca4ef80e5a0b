"""`{name}` placeholders, with the semantics of `str.format` but plain names only."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from string import Formatter
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.wording import nearest
from specgen.files.nodes import Scalar


class Placeholder(NamedTuple):
    name: str
    written: str
    after_dollar: bool
    offset: int


class PlaceholderError(Exception):
    """A template cannot be filled. `written` is the offending text, at `offset`."""

    def __init__(self, rule: str, message: str, hint: str | None, written: str, offset: int):
        super().__init__(message)
        self.rule, self.message, self.hint = rule, message, hint
        self.written, self.offset = written, offset

    def diagnostic(self, template: Scalar, source: str) -> Diagnostic:
        span = locate(template, self.written, self.offset, source)
        return Diagnostic(self.rule, "error", self.message, span, hint=self.hint)


@lru_cache(maxsize=8192)
def fields(template: str) -> tuple[Placeholder, ...]:
    """The placeholders of a template, in order."""
    found: list[Placeholder] = []
    offset = 0
    try:
        for literal, name, spec, conversion in Formatter().parse(template):
            offset += len(literal) + literal.count("{") + literal.count("}")
            if name is None:
                continue
            written = "{" + name + (f"!{conversion}" if conversion else "")
            written += f":{spec}" if spec or template.startswith(":", offset + len(written)) else ""
            found.append(Placeholder(name, written + "}", literal.endswith("$"), offset))
            offset += len(written) + 1
    except ValueError:
        lone = re.compile("[{}]").search(template, offset)
        brace, offset = (lone[0], lone.start()) if lone else ("{", offset)
        hint = f"write {brace * 2} for a literal brace"
        raise PlaceholderError("undoubled-brace", f"lone {brace!r}", hint, brace, offset) from None
    return tuple(found)


def faults(template: str, values: Mapping[str, Any]) -> list[PlaceholderError]:
    """Every reason why `template` cannot be filled from `values`."""
    try:
        found = fields(template)
    except PlaceholderError as error:
        return [error]
    each = filter(None, (_fault(field, values) for field in found))
    return list(islice(each, limits.FAULTS_PER_TEMPLATE))


def filled_characters(template: str, values: Mapping[str, Any]) -> int:
    """At most how much its placeholders add to a template, without filling them."""
    total = 0
    for name, count, padding in _uses(template):
        total += count * len(str(values.get(name, ""))) + padding
    return total


@lru_cache(maxsize=8192)
def _uses(template: str) -> list[tuple[str, int, int]]:
    """Each name, how often it stands, and the most that formats can pad it by."""
    counts = Counter(field.name for field in fields(template))
    formatted = Counter(field.name for field in fields(template) if ":" in field.written)
    return [(name, n, formatted[name] * limits.PLACEHOLDER_WIDTH) for name, n in counts.items()]


def fill(template: str, values: Mapping[str, Any]) -> str:
    if _is_simple(template):
        try:
            if len(text := template.format_map(values)) <= limits.RENDERED_CHARACTERS:
                return text
        except KeyError:  # `suppress` would take longer than the formatting.
            pass
    if found := faults(template, values):
        raise found[0]
    if filled_characters(template, values) > limits.RENDERED_CHARACTERS:
        message = f"the text grows past the limit of {limits.RENDERED_CHARACTERS:,} characters"
        raise PlaceholderError("over-limit", message, None, "{", 0)
    return template.format_map(values)


@lru_cache(maxsize=8192)
def _is_simple(template: str) -> bool:
    """Whether it has only a few bare names, so that formatting it before any check is safe."""
    found = fields(template)
    return len(found) <= 16 and all(field.written[1:-1].isidentifier() for field in found)


def _fault(field: Placeholder, values: Mapping[str, Any]) -> PlaceholderError | None:
    name, written = field.name, field.written
    plain = name and not name.isdecimal() and "." not in name and "[" not in name
    if plain and name in values:
        return None if len(written) == len(name) + 2 else _format_fault(field, values)
    shown = (
        written
        if len(written) < 60 and "\n" not in written
        else written.split("\n")[0][:56] + " ...}"
    )
    if field.after_dollar or not re.fullmatch(r"[A-Za-z_][\w-]*", name):
        dollar = "$" if field.after_dollar else ""
        message = f"{dollar}{shown} is read as a placeholder"
        hint = f"double the braces that are meant for the shell: {dollar}{{{shown}}}"
        return PlaceholderError("undoubled-brace", message, hint, written, field.offset)
    meant = nearest(name, values, 0.7)
    hint = f"did you mean {{{meant}}}?" if meant else "define it in `spec` or a row, or pass --set"
    message = f"unknown placeholder {{{name}}}"
    return PlaceholderError("unknown-placeholder", message, hint, written, field.offset)


def _format_fault(field: Placeholder, values: Mapping[str, Any]) -> PlaceholderError | None:
    spec = field.written[len(field.name) + 1 : -1]
    rule, hint = "unknown-placeholder", None
    if any(len(n) > 9 or int(n) > limits.PLACEHOLDER_WIDTH for n in re.findall(r"\d+", spec)):
        rule, problem = "over-limit", f"is wider than the limit of {limits.PLACEHOLDER_WIDTH:,}"
    elif "{" in spec:
        problem = "holds another placeholder"
    else:
        try:
            field.written.format_map(values)
        except (ValueError, TypeError, OverflowError) as error:
            problem = f"cannot be formatted: {error}"
        else:
            return None
    if field.after_dollar:
        hint = f"double the braces that are meant for the shell: ${{{field.written}}}"
    return PlaceholderError(rule, f"{field.written} {problem}", hint, field.written, field.offset)


def locate(template: Scalar, written: str, offset: int, source: str) -> Span:
    """Where the text at `offset` of a scalar stands in the file's `source`."""
    path, line, column = template.span
    needle = written.split("\n")[0]
    position = sum(len(row) + 1 for row in source.split("\n", line - 1)[: line - 1]) + column - 2
    earlier = sum(
        1
        for _ in re.finditer(f"(?={re.escape(needle)})", template.text[: offset + len(needle) - 1])
    )
    for _ in range(earlier + 1):
        position = source.find(needle, position + 1)
        if position < 0:
            return template.span
    return Span(
        path, source.count("\n", 0, position) + 1, position - source.rfind("\n", 0, position)
    )

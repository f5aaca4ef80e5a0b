"""Reads any log by regular expressions with named groups."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Span, SpecgenError
from specgen.results.readers.curves import Curves, LastNumbers
from specgen.results.readers.numbers import parse_number
from specgen.results.readers.source import ResultsSource
from specgen.results.readers.step_table import whole_step
from specgen.results.values import NoResults, Values

Patterns = Sequence[re.Pattern[str]]


def compile_pattern(text: str, span: Span | None = None) -> re.Pattern[str]:
    try:
        # Most other tools spell a named group without the P.
        pattern = re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", text), re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise SpecgenError(f"{text!r} is not a regular expression: {error}", span) from None
    if not pattern.groupindex:
        hint = "name the number, as in 'took (?P<seconds>[0-9.]+)'"
        raise SpecgenError(f"{text!r} has no named group", span, hint=hint)
    return pattern


def named_numbers(match: re.Match[str]) -> Iterator[tuple[str, float]]:
    """Yield each named group as a metric. A group called `name` labels the others."""
    groups = {group: word for group, word in match.groupdict().items() if word is not None}
    label = groups.pop("name", "").strip()
    for group, word in groups.items():
        if (value := parse_number(word)) is None:
            raise SpecgenError(f"the group `{group}` matched {word[:40]!r}, not a number")
        yield (f"{label}.{group}".removesuffix(".value") if label else group), value


def read_curves(source: ResultsSource, patterns: Patterns) -> Values:
    """Read a log by patterns. A group called `step` sets the step, or else matches count."""
    curves, counts = Curves(source.shown), Counter[str]()
    counted = not any("step" in pattern.groupindex for pattern in patterns)
    step, last = None, LastNumbers()
    for line, text in source.log_lines():
        matches = [match for pattern in patterns for match in pattern.finditer(text)]
        for match in sorted(matches, key=re.Match.start):
            if (word := match.groupdict().get("step")) is not None:
                step = whole_step(word, source.shown, line)
            for name, value in _metrics(match, Span(source.shown, line)):
                counts[name] += 1
                if counted or step is not None:
                    curves.add(name, counts[name] if step is None else step, value, line)
                    if printed := _at_the_end(match, name):
                        last.add(name, printed, line, unended=line == source.unended)
    if not curves:
        missing = "a step" if counts else "a metric"
        raise NoResults(f"the regular expressions match {missing} on no line", Span(source.shown))
    return curves.finish(doubt=last.doubt)


def _at_the_end(match: re.Match[str], metric: str) -> str:
    """The metric's text, if only the start of decimals or an exponent follows it on its line."""
    group = metric.rpartition(".")[2]
    group = group if group in match.re.groupindex else "value"
    is_last = match.end(group) >= len(match.string.rstrip(".eE+-"))
    return match.string[match.start(group) :] if is_last else ""


def _metrics(match: re.Match[str], span: Span) -> list[tuple[str, float]]:
    try:
        found = list(named_numbers(match))
    except SpecgenError as error:
        raise SpecgenError(error.message, span, hint=error.hint) from None
    step = f"{(match.groupdict().get('name') or '').strip()}.step".removeprefix(".")
    return [(name, value) for name, value in found if name != step]

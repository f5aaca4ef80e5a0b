"""How the rules of a framework that drives Megatron Core are run and reported."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from specgen.core.diagnostics import Diagnostic, Finding, Note, Severity, Span, Unchecked
from specgen.core.registry import Rule
from specgen.core.sizes import Size, UnknownSize
from specgen.core.wording import listing
from specgen.frameworks.config.config import BadSize


class Violation(NamedTuple):
    """What a check has found. `attempt` adds the check's rule and the launch's place."""

    message: str
    span: Span | None
    notes: tuple[Note, ...]
    hint: str | None
    severity: Severity | None

    def diagnostic(self, rule: Rule, launch: Span) -> Diagnostic:
        span = self.span or launch
        return rule.at(span, self.message, *self.notes, hint=self.hint, severity=self.severity)


Violations = Iterator[Violation]


class HasSpan(Protocol):
    span: Span


Subject = TypeVar("Subject", bound=HasSpan)
Part = TypeVar("Part")


def attempt(rule: Rule, launch: Span, found: Violations) -> Iterator[Finding]:
    """Run one check. A value that it needs and cannot have leaves it unchecked."""
    try:
        yield from (each.diagnostic(rule, launch) for each in found)
    except UnknownSize as unknown:
        bad = unknown.diagnostics(launch) if isinstance(unknown, BadSize) else []
        yield from bad
        if not bad:
            yield Unchecked(rule.id, launch.path, str(unknown))


def each_role(
    run: Subject, roles: Sequence[Part], *rules: tuple[Rule, Callable[[Subject, Part], Violations]]
) -> Iterator[Finding]:
    """Run each check on each role of a launch."""
    for role in roles:
        for rule, check in rules:
            yield from attempt(rule, run.span, check(run, role))


def if_known(read: Callable[[], int | None]) -> int | None:
    try:
        size = read()
    except UnknownSize:
        return None
    return None if size is None else int(size)


def violation(
    message: str, *facts: Size | Note, hint: str | None = None, severity: Severity | None = None
) -> Violation:
    """Return a violation that points at the first of `facts` that a file states."""
    groups = ((fact,) if isinstance(fact, Note) else fact.notes for fact in facts)
    notes = tuple(dict.fromkeys(note for group in groups for note in group))
    span = next((note.span for note in notes if note.span), None)
    return Violation(message, span, notes, hint, severity)


def divisors(number: int) -> str:
    return listing(size for size in range(1, min(number, 1024) + 1) if number % size == 0)


def multiples_near(value: int, step: int) -> str:
    below = value // step * step
    return " or ".join(str(near) for near in (below, below + step) if near)

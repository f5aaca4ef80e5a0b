"""How the rules of a framework that drives Megatron Core are run and reported."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from specgen.core.diagnostics import Diagnostic, Finding, Note, Severity, Span, Unchecked
from specgen.core.registry import Rule
from specgen.core.sizes import Size, UnknownSize
from specgen.core.values import World
from specgen.core.wording import listing, plural
from specgen.frameworks.config.config import BadSize

Found = Iterator[Diagnostic]


class HasSpan(Protocol):
    span: Span


Subject = TypeVar("Subject", bound=HasSpan)
Part = TypeVar("Part")


def attempt(rule: Rule, launch: Span, found: Found) -> Iterator[Finding]:
    """Run one check. A value that it needs and cannot have leaves it unchecked."""
    try:
        yield from found
    except UnknownSize as unknown:
        bad = unknown.diagnostics(launch) if isinstance(unknown, BadSize) else []
        yield from bad
        if not bad:
            yield Unchecked(rule.id, launch.path, str(unknown))


def each_role(
    run: Subject, roles: Sequence[Part], *rules: tuple[Rule, Callable[[Subject, Part], Found]]
) -> Iterator[Finding]:
    """Run each check on each role of a launch."""
    for role in roles:
        for rule, check in rules:
            yield from attempt(rule, run.span, check(run, role))


def gpus_of(world: World) -> Size:
    if world.size is None:
        raise UnknownSize(world.origin)
    return Size(world.size, (Note(f"{plural(world.size, 'GPU')} = {world.origin}", world.span),))


def if_known(read: Callable[[], int | None]) -> int | None:
    try:
        size = read()
    except UnknownSize:
        return None
    return None if size is None else int(size)


def report(
    rule: Rule,
    launch: Span,
    message: str,
    *facts: Size | Note,
    hint: str | None = None,
    severity: Severity | None = None,
) -> Diagnostic:
    """A finding at the first of `facts` that a file states."""
    groups = ((fact,) if isinstance(fact, Note) else fact.notes for fact in facts)
    notes = tuple(dict.fromkeys(note for group in groups for note in group))
    span = next((note.span for note in notes if note.span), launch)
    return rule.at(span, message, *notes, hint=hint, severity=severity)


def divisors(number: int) -> str:
    return listing(size for size in range(1, min(number, 1024) + 1) if number % size == 0)


def multiples_near(value: int, step: int) -> str:
    below = value // step * step
    return " or ".join(str(near) for near in (below, below + step) if near)

"""How a verl rule is run and reported."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from specgen.core.diagnostics import Diagnostic, Finding, Note, Severity, Unchecked
from specgen.core.registry import Rule, define
from specgen.core.sizes import Size, Unknown
from specgen.frameworks import checks
from specgen.frameworks.checks import Found
from specgen.frameworks.config.config import BadValue
from specgen.frameworks.verl.launch import Run

Role = TypeVar("Role")

BAD_VALUE = define(
    "verl-value",
    "error",
    """A size that verl computes with is not a whole number.

Hydra passes `None` and the empty text left by an empty shell variable on as strings, and verl
fails when it first multiplies them:

    actor_rollout_ref.actor.megatron.expert_tensor_parallel_size=None

Write `null` for "unset", or give a number.""",
    subject="verl",
)


def bad_value(run: Run, bad: BadValue) -> Diagnostic:
    hints = {"None": "Hydra spells it null", "": "is a shell variable empty, or misspelled?"}
    hint = hints.get(bad.value.text)
    return BAD_VALUE.at(bad.value.span or run.span, str(bad), hint=hint)


def attempt(rule: Rule, run: Run, found: Found) -> Iterator[Finding]:
    """Run one check. A value that it needs and cannot have leaves it unchecked."""
    try:
        yield from found
    except BadValue as bad:
        yield bad_value(run, bad)
    except Unknown as unknown:
        yield Unchecked(rule.id, run.span.path, str(unknown))


def each_role(
    run: Run, roles: list[Role], *rules: tuple[Rule, Callable[[Run, Role], Found]]
) -> Iterator[Finding]:
    for role in roles:
        for rule, check in rules:
            yield from attempt(rule, run, check(run, role))


def report(
    rule: Rule,
    run: Run,
    message: str,
    *facts: Size | Note,
    hint: str | None = None,
    severity: Severity | None = None,
) -> Diagnostic:
    """A finding at the first of `facts` that the script states."""
    return checks.report(rule, run.span, message, *facts, hint=hint, severity=severity)

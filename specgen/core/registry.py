"""The registry of rules: each has a stable id, a default severity and its own documentation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from inspect import cleandoc
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Note, Severity, Span, Stage


class Rule(NamedTuple):
    id: str
    severity: Severity
    text: str | Callable[[], str]
    """A one-line summary, a blank line, then the reason, a failing example and the repair."""
    subject: str
    one_per_place: bool = False
    """One wrong value reads differently on each number of GPUs, and is still one finding."""

    @property
    def doc(self) -> str:
        return cleandoc(self.text if isinstance(self.text, str) else self.text())

    @property
    def summary(self) -> str:
        return self.doc.partition("\n")[0]

    def at(
        self,
        span: Span,
        message: str,
        *related: Note,
        hint: str | None = None,
        jobs: Iterable[str] = (),
        severity: Severity | None = None,
        facts: Iterable[object] = (),
        stage: Stage | None = None,
    ) -> Diagnostic:
        level = severity or self.severity
        texts = tuple(map(str, facts))
        return Diagnostic(self.id, level, message, span, related, hint, tuple(jobs), texts, stage)


REGISTRY: dict[str, Rule] = {}


def define(
    id: str,
    severity: Severity,
    doc: str | Callable[[], str],
    *,
    subject: str,
    one_per_place: bool = False,
) -> Rule:
    """Register a rule. `subject` is its chapter in the rule reference."""
    if id in REGISTRY:
        raise ValueError(f"rule {id} is defined twice")
    REGISTRY[id] = Rule(id, severity, doc, subject, one_per_place)
    return REGISTRY[id]

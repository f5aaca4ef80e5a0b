"""What specgen has to say about a place in a file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
Stage = Literal["start-up", "later"]


class Span(NamedTuple):
    """A place in a file. The path is relative to the project; lines and columns start at 1."""

    path: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


class Note(NamedTuple):
    """A fact behind a finding, and where it was written. A default has no place."""

    message: str
    span: Span | None = None
    implied: bool = False
    """It follows from what is written there, so it is shown even beside that place."""


class Diagnostic(NamedTuple):
    """One mistake. `jobs` holds the ids of all the jobs that share it."""

    rule: str
    severity: Severity
    message: str
    span: Span
    related: tuple[Note, ...] = ()
    hint: str | None = None
    jobs: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    """The names and values that make it this mistake, however the message words them."""
    stage: Stage | None = None
    """When a Megatron launch would stop. Start-up ends once it has built its process groups and
    its transformer config."""
    inactive: bool = False
    """It touches only disabled jobs, or files that no job uses."""
    cause: str = ""
    """Set where one change elsewhere is behind it. Findings with one cause are shown as one."""
    fixable: bool = False
    """It has one right repair, which `validate --fix` makes."""

    @property
    def places(self) -> list[Span]:
        """Its own place, and those of its notes."""
        return [self.span, *(note.span for note in self.related if note.span)]


class Unchecked(NamedTuple):
    """A rule that applies but could not be decided. It never counts as a pass."""

    rule: str
    path: str
    reason: str


Finding = Diagnostic | Unchecked


def errors_in(found: Iterable[Finding]) -> list[Diagnostic]:
    return [each for each in found if isinstance(each, Diagnostic) and each.severity == "error"]


class SpecgenError(Exception):
    """Input or usage that stops a command. `validate` reports it under `rule` and goes on."""

    def __init__(
        self,
        message: str,
        span: Span | None = None,
        *,
        hint: str | None = None,
        rule: str = "unreadable-file",
    ) -> None:
        super().__init__(f"{span}: {message}" if span else message)
        self.message = message
        self.span = span
        self.hint = hint
        self.rule = rule

    def diagnostics(self) -> list[Diagnostic]:
        span = self.span or Span(".")
        return [Diagnostic(self.rule, "error", self.message, span, hint=self.hint)]

    def one_line(self) -> str:
        """Return the place, the message and the hint, as the reason for a verdict."""
        text = f"{self.message}; {self.hint}" if self.hint else self.message
        if (span := self.span) is None:
            return text
        return f"{span.path}:{span.line}: {text}" if span.line > 1 else f"{span.path}: {text}"


class InvalidInput(SpecgenError):
    """Several mistakes, found together, that stop a command."""

    def __init__(self, found: list[Diagnostic]) -> None:
        super().__init__(found[0].message, found[0].span, hint=found[0].hint, rule=found[0].rule)
        self._found = found

    def diagnostics(self) -> list[Diagnostic]:
        return self._found

"""What one pass through a script knows: its variables, and the choices that it has made."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from specgen.core.diagnostics import Note, Span
from specgen.shell.bash.budget import Budget
from specgen.shell.bash.continuation import Break
from specgen.shell.bash.words import HOLE, Text, hole, known

WORKING_FOLDER = "it depends on the folder that the script is started in"


class Variable(NamedTuple):
    """A scalar is an array of one item. A variable that was unset has none."""

    items: Mapping[int | str, Text]
    exported: bool = False
    associative: bool = False
    integer: bool = False
    given: bool = False
    """It comes from outside the script, so it takes the place of whatever reads it."""


UNSET = Variable({})


class Undecided(NamedTuple):
    """An exit status that cannot be known. Equal keys get the same answer within one pass."""

    key: Hashable
    negated: bool = False


Status = bool | Undecided


def negate(status: Status) -> Status:
    return not status if isinstance(status, bool) else status._replace(negated=not status.negated)


@dataclass
class Remarks:
    """What any pass noticed, and that does not change how the script goes on."""

    passed_over: dict[str, None] = field(default_factory=dict)
    """Why the visitor could not follow a command."""
    unknown_trainers: dict[str, None] = field(default_factory=dict)
    """The commands that are given parallel sizes or run under a launcher, and that
    the visitor does not know."""
    breaks: dict[Span, Break] = field(default_factory=dict)
    """By the place of the line that was cut off."""
    missing: dict[Span, str] = field(default_factory=dict)
    """The file that each `source` did not find, where its whole path is known."""
    read: set[str] = field(default_factory=set)
    """The caller's variables that were read, and `@` if any of its arguments was."""
    unset: set[str] = field(default_factory=set)
    """The variables that were read with no value, so that a caller could give them one."""
    unbound: dict[str, tuple[Span, bool]] = field(default_factory=dict)
    """Where each variable was first read with no value under `set -u`, and whether the script got
    there without an undecided condition."""
    fallbacks: dict[Span, str] = field(default_factory=dict)
    """The variable of each `${NAME:-word}` whose word was used, by the place of the word."""
    ray_starts: dict[tuple[Text, ...], None] = field(default_factory=dict)
    """The options of each `ray start`."""
    launch_lines: dict[tuple[Text, ...], None] = field(default_factory=dict)
    """The words of each command that starts a trainer, with all its wrappers."""


@dataclass
class Pass:
    """One way through a script. It is shared with every subshell and child script."""

    budget: Budget
    planned: tuple[bool, ...]
    """Answers to the first undecided conditions. Later ones are taken to hold."""
    supplied: frozenset[str]
    """What the caller must supply, since the script stops without it. `NAME=` stands for a value
    that the script leaves empty for its user to fill in."""
    seen: set[Hashable]
    """The states that earlier passes reached."""
    remarks: Remarks
    given: dict[str, Text] = field(default_factory=dict)
    answers: list[bool] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    facts: dict[Hashable, bool] = field(default_factory=dict)
    equal: dict[Text, str] = field(default_factory=dict)
    tested: list[str] = field(default_factory=list)
    """The caller's variables whose absence decided a condition."""
    blank: str = ""
    """The variable with an empty value that was read last. A guard on it may stop the script."""
    found: list[Hashable] = field(default_factory=list)
    unread: list[Note] = field(default_factory=list)
    """Sourced files and evaluated text that could not be followed."""
    presumed: set[Text] = field(default_factory=set)
    """Unknown values that a file which could not be read may have set."""
    forwards: bool = False
    """The caller gave no arguments, and `"$@"` was expanded or a loop went through them."""
    visits: dict[int, int] = field(default_factory=dict)
    depth: int = 0
    subshells: int = 0
    may_fail: bool = False
    """The present command is under a `!` that is not the condition of an `if` or a loop."""

    def decide(self, status: Status, yes: str, no: str) -> bool:
        if isinstance(status, bool):
            return status
        if status.key not in self.facts:
            index = len(self.answers)
            answer = self.planned[index] if index < len(self.planned) else True
            self.answers.append(answer)
            self.labels.append(yes if answer else no)
            self.facts[status.key] = answer != status.negated
        return self.facts[status.key] != status.negated


class Scope:
    """The variables and positional parameters of one shell process."""

    def __init__(self, run: Pass, variables: dict[str, Variable], arguments: list[Text]) -> None:
        self.run = run
        self.variables = variables
        self.arguments = arguments
        self.shifted: int | None = None
        """How many of the caller's arguments were shifted off. None where they are the script's."""
        self.export_all = False
        self.no_unset = False
        """`set -u` is in force."""
        self.magic_equals = False
        """zsh's option that expands a `~` after any `=`."""
        self.unseen = ""
        """How a variable that is not among these may have been set all the same."""

    def scalar(self, name: str) -> Text | None:
        variable = self.variables.get(name)
        return variable.items.get(0) if variable else None

    def assign(self, name: str, value: Text, key: int | str = 0) -> None:
        items, exported, associative, integer, _ = self.variables.get(name, UNSET)
        self.run.budget.spend(len(items) // 50)
        exported = exported or self.export_all
        self.variables[name] = Variable({**items, key: value}, exported, associative, integer)

    def forget(self, name: str, reason: str, span: Span) -> None:
        old = self.variables.get(name, UNSET)
        self.variables[name] = Variable({0: hole(reason, span)}, old.exported)

    def give(self, env: Mapping[str, str], arguments: Sequence[str], span: Span) -> None:
        """Take the caller's variables and arguments. The value HOLE stands for an unknown one."""
        self.arguments, self.shifted = [known(word, span) for word in arguments], 0
        for name, value in env.items():
            unknown = hole(f"the caller sets ${name}", span)
            self.run.given[name] = unknown if value == HOLE else known(value, span)
            self.variables[name] = Variable({0: self.run.given[name]}, exported=True, given=True)

    def note_read(self, name: str) -> None:
        """Remember whether what the caller gave has a part in a parameter that is read."""
        remarks = self.run.remarks
        if name in self.run.given:
            if self.scalar(name) == self.run.given[name]:
                remarks.read.add(name)
        elif name.isidentifier():
            if name not in self.variables:
                remarks.unset.add(name)
        elif self.shifted is not None and name not in ("0", "?", "$", "!", "-"):
            remarks.read.add("@")

    def note_unbound(self, name: str, span: Span) -> None:
        """Remember a variable that is read with no value, if bash would stop there."""
        if self.no_unset and name.isidentifier() and name not in self.variables:
            self.run.remarks.unbound.setdefault(name, (span, not self.run.labels))

    def exported(self) -> dict[str, Text]:
        return {n: v.items[0] for n, v in self.variables.items() if v.exported and 0 in v.items}

    def fingerprint(self) -> Hashable:
        self.run.budget.spend(len(self.variables) // 10)
        values = tuple((n, v.exported, *v.items.items()) for n, v in self.variables.items())
        return values, tuple(self.arguments)

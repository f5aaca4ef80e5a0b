"""What the reader found, as plain data. Importing this does not load the reader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Refusal(NamedTuple):
    """A statement that stops the program, or that may."""

    path: str
    line: int
    message: str
    """The source's own message with its values, or else the condition. Empty if undecided."""
    read: list[str]
    """The attributes, keys and variables behind the failed condition, the nearest first."""
    around: list[str]
    """Those that decided that the statement was reached."""
    stated: bool
    """Whether it is an `assert` or a `raise`, and not a crash such as `None > 0`."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


class Skip(NamedTuple):
    """A place where the source calls its own code, and the reader did not follow."""

    path: str
    line: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} at {self.path}:{self.line}"


class Outcome(NamedTuple):
    value: Any
    refusals: list[Refusal]
    """The first is what the program would stop at. The others follow if that were lifted."""
    undecided: list[Refusal]
    """Assertions that depend on an unknown value."""
    gave_up: str
    """Why the code was not followed to its end, if no refusal says so."""
    finished: bool
    needs_more: bool
    """Whether a value that was withheld may change the outcome."""
    skipped: Sequence[Skip] = ()

    @classmethod
    def from_json(cls, refusals: list[Any], gap: str) -> Outcome:
        """Restore the two parts that the caches keep."""
        return cls(None, [Refusal(*each) for each in refusals], [], gap, not gap, False)

    @property
    def gap(self) -> str:
        """Why the code may stop in a way that is neither a refusal nor undecided."""
        if self.skipped and not self.gave_up:
            return f"specgen does not follow {self.skipped[0]}"
        return self.gave_up

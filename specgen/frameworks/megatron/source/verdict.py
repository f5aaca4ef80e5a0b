"""What is asked of Megatron's source about one launch, and its answer. Both are plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from specgen.python.outcome import Refusal

WORLD_SIZE = "world_size"


class Question(NamedTuple):
    entry: str
    """The entry script's path from the source's folder. Empty if it is not at hand."""
    flags: dict[str, list[Any] | None]
    """The values of the flags that the parser has. None where they are not known, and [None]
    where it is known only that they are not empty."""
    other_flags: list[str]
    env: dict[str, str | None]
    open_args: bool
    open_env: bool
    world: int | None
    generation: int | None
    """Of the GPUs: 9 is Hopper."""


class Verdict(NamedTuple):
    """The names in its refusals are the launch's own flags and variables."""

    refusals: list[Refusal]
    """Megatron stops at the first. The others are what would follow."""
    undecided: list[Refusal]
    complete: bool
    """Whether all of start-up was followed."""
    gap: str
    """Why it was not, unless a refusal is the reason."""
    bad_value: list[str]
    """A flag, the word that its converter refuses, and its choices."""
    unset: list[str]
    """The arguments that `validate_args` reads and no flag or statement sets, with their place."""
    replaced: Sequence[str] = ()
    """The flags whose number `validate_args` replaces with another."""

    @classmethod
    def from_json(cls, data: list[Any]) -> Verdict:
        refusals, undecided = ([Refusal(*each) for each in group] for group in data[:2])
        return cls(refusals, undecided, *data[2:])

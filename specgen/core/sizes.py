"""Numbers that know where they came from, so that a finding can show its arithmetic."""

from __future__ import annotations

from math import prod

from specgen.core.diagnostics import Note


class UnknownSize(Exception):
    """A rule needs a value that cannot be known. The message says why."""


class Size(int):
    """A number that prints with its label, as in "TP 2", and knows its origins and flags."""

    notes: tuple[Note, ...]
    label: str
    flags: tuple[str, ...]

    def __new__(
        cls,
        value: int,
        notes: tuple[Note, ...] = (),
        label: str = "{}",
        flags: tuple[str, ...] = (),
    ) -> Size:
        size = super().__new__(cls, value)
        size.notes, size.label, size.flags = notes, label, flags
        return size

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else self.label.format(int(self))


def derived(value: int, label: str, how: str, *sources: Size) -> Size:
    notes = (Note(f"{label.format(value)} = {how}"), *(n for each in sources for n in each.notes))
    return Size(value, notes, label, tuple(flag for each in sources for flag in each.flags))


def product(*sizes: Size) -> Size:
    return Size(prod(sizes), tuple(note for size in sizes for note in size.notes))

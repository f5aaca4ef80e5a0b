"""What a trainer is given, each with the place where it was written."""

from __future__ import annotations

from typing import NamedTuple

from specgen.core.diagnostics import Span


class Setting(NamedTuple):
    """An argument or environment variable. A bare flag has no words."""

    words: tuple[str, ...]
    span: Span
    unknown: str = ""
    """Why the words cannot be known, such as "it comes from ${TP}". Empty when they can."""
    spelling: str = ""
    """What the user wrote, where the setting was translated from another framework's keys."""
    attached: bool = False
    """Whether it is written `--flag=value`."""


class World(NamedTuple):
    """How many ranks start. `size` is None when that cannot be known."""

    size: int | None
    origin: str
    """The arithmetic, such as "2 nodes x 8", or why the size is unknown."""
    span: Span | None = None
    per_node: int | None = None

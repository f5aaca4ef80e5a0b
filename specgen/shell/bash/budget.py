"""Bounds the time and memory that reading one script can take."""

from __future__ import annotations

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError


class Budget:
    def __init__(self, path: str) -> None:
        self._path = path
        self._left = limits.STEPS

    @property
    def spent(self) -> int:
        return limits.STEPS - self._left

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self._left -= steps + characters // limits.CHARACTERS_PER_STEP
        if self._left < 0:
            message = f"reading the script takes more than the limit of {limits.STEPS:,} steps"
            raise SpecgenError(message, Span(self._path), rule="over-limit")


def too_deep(span: Span) -> SpecgenError:
    message = f"the script nests deeper than the limit of {limits.NESTING}"
    return SpecgenError(message, span, rule="over-limit")

"""Stands for `enum`."""

from __future__ import annotations

from typing import Any

from specgen.python.classes import AUTO, ENUM, make_class
from specgen.python.stand_ins import UNCHANGED, giving

NAMES: dict[str, Any] = {
    "enum.Enum": ENUM,
    "enum.IntEnum": make_class("IntEnum", [int, ENUM], {}),
    "enum.StrEnum": make_class("StrEnum", [str, ENUM], {}),
    "enum.auto": giving(AUTO),
    "enum.unique": UNCHANGED,
}

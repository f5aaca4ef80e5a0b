"""Makes a class from its bases and its body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from specgen.python.values import (
    UNKNOWN,
    Alias,
    Class,
    Descriptor,
    Function,
    Member,
    Symbol,
    Unknown,
)

ENUM, AUTO = Symbol("enum.Enum"), Symbol("enum.auto")
EMPTY_BASE = Symbol("abc.ABC")
"""Stands for the bases and metaclasses that add nothing at run time."""
OPEN_BASE = Symbol("a base that is not read")
"""The kind of a Symbol that stands for a base which only adds attributes and methods."""
_MAGIC = ("enum.", "typing", "collections.", "pydantic.")
"""Bases from these packages make something else of a class's body."""
_SPECIAL = ("__getattribute__", "__get__", "__set__", "__delattr__")


def make_class(
    name: str, bases: Sequence[Any], attrs: dict[str, Any], *, trusting: bool = False
) -> Class:
    chain: list[Any] = []
    for base in bases:
        base = base.origin if type(base) is Alias else base
        if trusting and type(base) is Unknown and base.name and not base.name.startswith(_MAGIC):
            base = Symbol(base.name, OPEN_BASE)
        chain += base.__mro__[:-1] if type(base) is type else [] if base is EMPTY_BASE else [base]
    cls = Class(name, chain, attrs)
    is_enum = any(each is ENUM for each in cls.mro)
    cls.opaque = any(name in attrs for name in _SPECIAL) or not all(
        (type(base) is Class and not base.opaque)
        or (type(base) is type and (is_enum or issubclass(base, BaseException)))
        or base is ENUM
        or _is_open(base)
        for base in chain
    )
    cls.opaque |= is_enum and "__new__" in attrs
    cls.open |= any(map(_is_open, chain))
    for value in attrs.values():
        for each in value[1:] if type(value) is Descriptor else (value,):
            if type(each) is Function and each.owner is None:
                each.owner = cls
    if is_enum and not cls.opaque:
        cls.members = _members(cls)
    return cls


def _is_open(base: Any) -> bool:
    return type(base) is Symbol and base.kind is OPEN_BASE


def _members(cls: Class) -> dict[str, Any]:
    members: dict[str, Member] = {}
    for name, value in cls.attrs.items():
        if name.startswith("_") or type(value) in (Function, Descriptor):
            continue
        if value is AUTO:
            last = [0, *(each.value for each in members.values())][-1]
            value = last + 1 if type(last) is int and str not in cls.mro else UNKNOWN
        twins = (each for each in members.values() if each.value == value and value is not UNKNOWN)
        members[name] = next(twins, None) or Member(cls, name, value)
    return members

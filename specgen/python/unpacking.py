"""Collects the items of a list, a dictionary or a call, with each `*` and `**` unpacked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from specgen.python.methods import pairs
from specgen.python.operators import is_key, items
from specgen.python.state import Code, Frame
from specgen.python.values import may_be_missing


def sequence(codes: list[Code], starred: list[bool]) -> Callable[[Frame], list[Any] | None]:
    """Return code that gives the values, or None if their number is unknown."""
    if not any(starred):
        return _each(codes)

    def spread(frame: Frame) -> list[Any] | None:
        groups = [
            items(frame.run, each(frame)) if star else [each(frame)]
            for each, star in zip(codes, starred, strict=True)
        ]
        if any(group is None for group in groups):
            frame.run.unknown(groups)
            return None
        return [value for group in groups for value in group or ()]

    return spread


def _each(codes: list[Code]) -> Callable[[Frame], list[Any]]:
    """Return code that gives each value. Short lists avoid a comprehension, which is slower."""
    match codes:
        case []:
            return lambda frame: []
        case [first]:
            return lambda frame: [first(frame)]
        case [first, second]:
            return lambda frame: [first(frame), second(frame)]
    return lambda frame: [each(frame) for each in codes]


def mapping(entries: Sequence[tuple[Code | None, Code]]) -> Callable[[Frame], Any]:
    """Return code that gives a dictionary. An entry without a key stands for `**`."""

    def code(frame: Frame) -> Any:
        result: dict[Any, Any] = {}
        run, whole = frame.run, True
        for key_code, value_code in entries:
            key, value = key_code and key_code(frame), value_code(frame)
            if key_code is None and type(value) is dict and id(value) not in run.lost:
                run.spend(len(value) // 8)
                for name in result.keys() & value.keys():
                    if may_be_missing(value[name]):
                        run.lose(result[name])
                result.update(value)
            elif key_code is None and (more := pairs(run, value)) is not None:
                result.update(more)
            elif key_code is not None and is_key(run, key):
                result[key] = value
            else:
                run.unknown(value)
                whole = False
        return result if whole else run.unknown(result)

    return code

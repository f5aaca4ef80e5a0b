"""The methods of numbers, texts and containers that the reader follows."""

from __future__ import annotations

from typing import Any

from specgen.core import limits
from specgen.python.operators import bounded, how_known, is_key, is_whole, items, lookup, native
from specgen.python.state import Run
from specgen.python.text import concatenated, format_text
from specgen.python.values import MISSING, SCALARS, Partial, Unknown, View, may_be_missing, raised

# These change nothing, and give a result that is about as large as their arguments.
_PURE = frozenset(
    """bit_length capitalize casefold count difference endswith find index intersection is_integer
    isalnum isalpha isdecimal isdigit isdisjoint isidentifier islower isnumeric isspace issubset
    issuperset isupper lower lstrip partition removeprefix removesuffix rfind rindex rpartition
    rsplit rstrip split splitlines startswith strip symmetric_difference title union upper
    """.split()  # noqa: SIM905
)
_COMPARING = frozenset(["add", "discard", "remove", "sort", "update", "difference_update"])
_MOVING = frozenset(["append", "clear", "extend", "insert", "pop", "reverse"])


def call_method(run: Run, owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    kind = type(owner)
    result = MISSING
    if kind in (dict, Partial):
        result = _of_dict(run, owner, name, args, keywords)
    elif name in _PURE:
        plain = [items(run, each) or each if type(each) is View else each for each in args]
        return native(run, getattr(kind, name), owner, *plain, **keywords)
    elif kind is str:
        result = _of_text(run, owner, name, args, keywords)
    elif name == "copy" and is_whole(run, owner):
        return bounded(run, owner.copy())
    elif kind in (list, set):
        result = _changing(run, owner, name, args, keywords)
    return run.unknown(owner, *args, *keywords.values()) if result is MISSING else result


def _of_text(run: Run, text: str, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name == "format":
        return format_text(run, text, *args, **keywords)
    if name == "join" and len(args) == 1 and (pieces := items(run, args[0])) is not None:
        if wrong := [each for each in pieces if type(each) in SCALARS and type(each) is not str]:
            raise raised(TypeError, f"expected str instance, {type(wrong[0]).__name__} found")
        return concatenated(run, [part for each in pieces for part in (text, each)][1:])
    if name == "replace" and len(args) > 1 and type(args[0]) is type(args[1]) is str:
        fits = text.count(args[0]) * len(args[1]) <= limits.PYTHON_ITEMS
        return native(run, str.replace, text, *args, **keywords) if fits else MISSING
    return MISSING


def _changing(run: Run, owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name in ("extend", "update") and len(args) == 1:
        if (added := items(run, args[0])) is None:
            return MISSING
        args[0] = added
    if name in _COMPARING:
        known = "key" not in keywords and bool(how_known(run, (owner, args, keywords)))
    else:
        indexes = args[:1] if name in ("insert", "pop") else []
        known = name in _MOVING and all(type(each) is int for each in indexes)
    if not known or len(owner) > limits.PYTHON_ITEMS or not run.change(owner):
        return MISSING
    if name in _COMPARING:
        result = native(run, getattr(type(owner), name), owner, *args, **keywords)
        return MISSING if type(result) is Unknown else result
    run.spend(len(owner) // 1000)
    try:
        return getattr(owner, name)(*args, **keywords)
    except (TypeError, LookupError, OverflowError) as error:
        raise raised(type(error), str(error)) from None


def _of_dict(
    run: Run, mapping: dict[Any, Any], name: str, args: list[Any], keywords: dict[str, Any]
) -> Any:
    if (
        name in ("get", "pop", "setdefault")
        and len(args) in (1, 2)
        and set(keywords) <= {"default"}
    ):
        return _at_key(run, mapping, name, args[0], [*args[1:], *keywords.values()])
    if name == "update" and len(args) <= 1:
        if (added := pairs(run, args[0]) if args else {}) is None:
            return MISSING
        for key, value in (added | keywords).items():
            run.write(mapping, key, value)
        return None
    if name not in ("keys", "values", "items", "copy") or args or keywords:
        return MISSING
    if not is_whole(run, mapping):
        return run.unknown(*mapping.values())
    run.spend(len(mapping))
    return mapping.copy() if name == "copy" else View(list(mapping.values()), (mapping, name))


def _at_key(run: Run, mapping: dict[Any, Any], name: str, key: Any, default: list[Any]) -> Any:
    found = lookup(run, mapping, key)
    if name != "get" and not is_key(run, key):
        return MISSING
    if may_be_missing(found):
        found = run.unknown(*default)
    elif found is MISSING:
        if name == "pop" and not default:
            raise raised(KeyError, key)
        found = default[0] if default else None
    if name != "get":
        run.write(mapping, key, MISSING if name == "pop" else found)
    return found


def pairs(run: Run, value: Any) -> dict[Any, Any] | None:
    """Return a mapping or a sequence of pairs as a new dictionary, if its keys are known."""
    if type(value) is dict and is_whole(run, value):
        run.spend(len(value))
        return value.copy()
    found = None if type(value) in (dict, Partial) else items(run, value)
    if found is not None and all(
        type(each) in (tuple, list) and is_whole(run, each) and len(each) == 2
        and is_key(run, each[0])
        for each in found
    ):  # fmt: skip
        return dict(found)
    run.unknown(value, found)
    return None

"""Python's operators, on values that may be unknown. Python itself computes only on plain data."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from specgen.core import limits
from specgen.python.state import Run, class_attribute, parts
from specgen.python.values import (
    MISSING,
    SCALARS,
    Alias,
    Builtin,
    Class,
    Function,
    Member,
    Object,
    Partial,
    Symbol,
    Unknown,
    View,
    may_be_missing,
    raised,
)

# How well a value is known: not wholly; wholly, but it holds objects that can only be compared
# for equality; or as plain data.
PARTLY_KNOWN, COMPARABLE, PLAIN = range(3)
_ATOMS = frozenset([Member, Symbol, Class, Function, Builtin, type])
_NUMBERS = SCALARS - {str, bytes}
_CONTAINERS = frozenset([list, tuple, set, frozenset, dict])
_ERRORS = (TypeError, ValueError, LookupError, ArithmeticError)
UNION = Symbol("typing.Union")
UNION_TYPE = Symbol("types.UnionType")

BINARY: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitOr: operator.or_, ast.BitAnd: operator.and_, ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
}  # fmt: skip
ORDER: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


def how_known(run: Run, value: Any) -> int:
    """Return how well a value is known. Each part costs a step, which bounds Python's own work."""
    kind = type(value)
    if kind in SCALARS:
        if kind in (str, bytes) and len(value) > 255:
            run.spend(len(value) // 64)
        return PLAIN
    if kind in _ATOMS:
        return COMPARABLE
    if kind is range:
        run.spend(len(value))
        return PLAIN
    if kind is Alias:
        return min(COMPARABLE, how_known(run, value.args))
    if kind is slice:
        return how_known(run, (value.start, value.stop, value.step))
    if kind not in _CONTAINERS or id(value) in run.lost:
        return PARTLY_KNOWN
    run.spend(len(value) + 1)
    level = PLAIN
    for part in (*value, *value.values()) if kind is dict else value:
        if type(part) in _NUMBERS or (type(part) is str and len(part) < 256):
            continue
        if (found := how_known(run, part)) < level and not (level := found):
            break
    return level


def native(run: Run, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Call a pure function of Python's own, if its arguments are wholly known."""
    values = (*args, *keywords.values())
    level = how_known(run, values)
    if level == PARTLY_KNOWN:
        return run.unknown(*(part for value in values for part in parts(value)))
    try:
        return bounded(run, function(*args, **keywords))
    except _ERRORS as error:
        if level == PLAIN:
            raise raised(type(error), str(error)[:200]) from None
        return run.unknown()


def bounded(run: Run, value: Any) -> Any:
    kind = type(value)
    if kind is int:
        fits = value.bit_length() <= limits.PYTHON_BITS
    elif kind in (str, bytes) or kind in _CONTAINERS:
        run.spend(len(value) // 64)
        fits = len(value) <= limits.PYTHON_ITEMS
    else:
        fits = kind is not complex
    return value if fits else run.unknown(value)


def is_whole(run: Run, value: Any) -> bool:
    """Whether the length of a container, and each of its keys, is known."""
    kind = type(value)
    if kind is dict:
        run.spend(len(value) // 8)
        unknown = (each for each in value.values() if type(each) is Unknown)
        return id(value) not in run.lost and not any(map(may_be_missing, unknown))
    return kind in (str, bytes, range) or (kind in _CONTAINERS and id(value) not in run.lost)


def truth(run: Run, value: Any) -> bool | None:
    kind = type(value)
    if kind in SCALARS:
        return bool(value)
    if kind is Unknown:
        run.guesses += 1
        return value.truth  # type: ignore[no-any-return]
    if kind in (Object, Member):
        if kind is Member and value.mixed:
            return truth(run, value.value)
        run.skip_special(value, "__bool__", "__len__")
        special = (class_attribute(run, value.cls, name) for name in ("__bool__", "__len__"))
        return True if all(each is MISSING for each in special) else None
    if kind in _ATOMS:
        return True
    return bool(value) if is_whole(run, value) else None


def items(run: Run, value: Any) -> list[Any] | None:
    """Return what a loop over the value gives, if that is known. Otherwise the content is lost."""
    kind = type(value)
    if kind is View and value.of and is_whole(run, value.of[0]):
        run.spend(len(value.of[0]))
        return list(getattr(*value.of)())
    if kind is View and not value.of and id(value.items) not in run.lost:
        run.lost[id(value.items)] = value.items
        return list(value.items)
    if kind is Class and value.members is not None:
        return list(dict.fromkeys(value.members.values()))
    if is_whole(run, value):
        run.spend(len(value))
        if kind in (set, frozenset) and all(type(each) is str for each in value):
            return sorted(value)  # Python's own order changes from run to run.
        return list(value)
    if kind in SCALARS:
        raise raised(TypeError, f"{kind.__name__!r} object is not iterable")
    run.skip_special(value, "__iter__", "__getitem__")
    run.unknown(*parts(value))
    return None


def identical(run: Run, left: Any, right: Any) -> bool | None:
    for one, other in ((left, right), (right, left)):
        if type(one) is Unknown:
            return False if other is None and one.not_none else None
    if any(type(each) in (bool, type(None), Object, *_ATOMS) for each in (left, right)):
        return left is right
    return None  # Whether equal numbers and texts are one object is up to the interpreter.


def equal(run: Run, left: Any, right: Any) -> bool | None:
    if left is None or right is None:
        other = right if left is None else left
        return None if type(other) is Object and other.cls else identical(run, left, right)
    return bool(left == right) if how_known(run, left) and how_known(run, right) else None


def contains(run: Run, container: Any, item: Any) -> bool | None:
    kind = type(container)
    if kind in (list, tuple) and type(item) in SCALARS and id(container) not in run.lost:
        run.spend(len(container))
        if SCALARS.issuperset(map(type, container)):
            return item in container
    if kind in (dict, Partial):
        found = lookup(run, container, item)
        return None if may_be_missing(found) else found is not MISSING
    if kind is View or (kind in (list, tuple) and how_known(run, container) == PARTLY_KNOWN):
        if kind is View:
            known = items(run, container)
        else:
            known = container if id(container) not in run.lost else None
        answers = [None] if known is None else [equal(run, each, item) for each in known]
        return True if True in answers else None if None in answers else False
    result = native(run, operator.contains, container, item)
    return None if type(result) is Unknown else bool(result)


def compare(run: Run, kind: type[ast.AST], left: Any, right: Any) -> Any:
    if kind in (ast.Is, ast.IsNot):
        result = identical(run, left, right)
    elif kind in (ast.In, ast.NotIn):
        result = contains(run, right, left)
    elif kind in (ast.Eq, ast.NotEq):
        result = equal(run, left, right)
    elif how_known(run, left) and how_known(run, right):
        return native(run, ORDER[kind], left, right)
    else:
        result = None
    if result is None:
        skip_operator(run, kind, left, right)
        return run.unknown()
    return result != (kind in (ast.IsNot, ast.NotIn, ast.NotEq))


def skip_operator(run: Run, kind: type[ast.AST], left: Any, right: Any) -> None:
    """Record that the methods with which a class defines this operator are not followed."""
    name = (BINARY.get(kind) or ORDER.get(kind) or operator.contains).__name__.rstrip("_")
    for each in (left, right):
        run.skip_special(each, f"__{name}__", f"__r{name}__", f"__i{name}__")
        run.skip_special(each, *(["__eq__"] if kind is ast.NotEq else []))


def binary(run: Run, kind: type[ast.AST], left: Any, right: Any) -> Any:
    one, other = type(left), type(right)
    if Object in (one, other):
        skip_operator(run, kind, left, right)
    if kind is ast.BitOr and {one, other} & {type, Class, Alias, Symbol}:
        return union(UNION_TYPE, (left, right))
    if kind is ast.Mod and one in (str, bytes):
        from specgen.python.text import percent

        return percent(run, left, right)
    if kind is ast.Add and one is other and one in (list, tuple):
        if is_whole(run, left) and is_whole(run, right):
            return bounded(run, left + right)
    elif kind is ast.Add and {one, other} <= {str, Unknown}:
        shown = [each if type(each) is str else each.text or "?" for each in (left, right)]
        if Unknown in (one, other):
            run.guesses += 1
            return Unknown(text="".join(shown)[:2000] if shown != ["?", "?"] else "")
    if _too_large(kind, left, right):
        return run.unknown(left, right)
    if kind is ast.Mult and one in (list, tuple) and other is int and is_whole(run, left):
        return bounded(run, left * right)
    return native(run, BINARY[kind], left, right)


def _too_large(kind: type[ast.AST], left: Any, right: Any) -> bool:
    if kind in (ast.Pow, ast.LShift):
        return type(right) is int and abs(right) > limits.PYTHON_BITS
    return kind is ast.Mult and any(
        type(count) is int and len(each) * count > limits.PYTHON_ITEMS
        for each, count in ((left, right), (right, left))
        if type(each) in (str, bytes, list, tuple)
    )


def union(origin: Symbol, options: tuple[Any, ...]) -> Any:
    flat: list[Any] = []
    for each in options:
        nested = type(each) is Alias and each.origin in (UNION, UNION_TYPE)
        flat += each.args if nested else [type(None) if each is None else each]
    distinct = tuple({id(each): each for each in flat}.values())
    return Alias(origin, distinct) if len(distinct) > 1 else distinct[0]


def is_key(run: Run, key: Any) -> bool:
    """Whether it is known. A key that cannot be hashed raises."""
    return type(key) is str or type(native(run, hash, key)) is not Unknown


def lookup(run: Run, mapping: dict[Any, Any], key: Any) -> Any:
    """Return the value at a key, or MISSING. An unknown result may be missing too."""
    if id(mapping) in run.lost or not is_key(run, key):
        return Unknown(maybe=(MISSING, run.unknown(*mapping.values())))
    if key not in mapping and type(mapping) is Partial:
        return Unknown(maybe=(MISSING, run.unknown()))
    return mapping.get(key, MISSING)


def subscript(run: Run, value: Any, key: Any) -> Any:
    kind = type(value)
    if kind is Class and value.members is not None:
        value, kind = value.members, dict
    if kind in (dict, Partial):
        if (found := lookup(run, value, key)) is MISSING:
            raise raised(KeyError, key)
        return run.unknown() if may_be_missing(found) else found
    generic = kind is Class and not value.opaque
    if kind in (type, Symbol) or (
        generic and class_attribute(run, value, "__class_getitem__") is MISSING
    ):
        args = key if type(key) is tuple else (key,)
        if value is UNION or getattr(value, "name", "") == "typing.Optional":
            return union(UNION, args if value is UNION else (*args, None))
        return Alias(value, args)
    if kind in (list, tuple) and is_whole(run, value) and how_known(run, key) == PLAIN:
        try:
            return bounded(run, value[key]) if type(key) is slice else value[key]
        except _ERRORS as error:
            raise raised(type(error), str(error)) from None
    return native(run, operator.getitem, value, key)


def store(run: Run, container: Any, key: Any, value: Any) -> None:
    """Follow `container[key] = value`, or with MISSING `del container[key]`."""
    kind = type(container)
    if kind in (dict, Partial) and (type(key) is str or is_key(run, key)):
        if value is MISSING:
            subscript(run, container, key)
        run.write(container, key, value)
    elif kind is list and type(key) is int and run.change(container):
        subscript(run, container, key)
        if value is MISSING:
            del container[key]
        else:
            container[key] = value
    else:
        run.skip_special(container, "__setitem__")
        run.unknown(container, value)

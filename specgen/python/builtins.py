"""The built-in functions that the reader follows. Any other, such as `open`, gives unknown."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

from specgen.core import limits
from specgen.python.expressions import expression
from specgen.python.methods import pairs
from specgen.python.objects import (
    DATA,
    attribute,
    call,
    find_attribute,
    is_instance,
    is_subclass,
    set_attribute,
    type_of,
)
from specgen.python.operators import PLAIN, bounded, how_known, is_whole, items, native, truth
from specgen.python.skips import may_refuse
from specgen.python.state import Frame, Run, parts
from specgen.python.text import formatted
from specgen.python.values import (
    MISSING,
    NOTHING,
    SCALARS,
    UNKNOWN,
    Bound,
    Builtin,
    Class,
    Descriptor,
    Function,
    Object,
    Raised,
    Symbol,
    Unknown,
    View,
    may_be_missing,
    raised,
)


def on_data(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a pure function of plain data."""

    def follow(run: Run, /, *args: Any, **keywords: Any) -> Any:
        values = [_listed(run, each) if type(each) is View else each for each in args]
        if how_known(run, (values, keywords)) != PLAIN:
            return run.unknown(*(part for each in values for part in parts(each)))
        return native(run, function, *values, **keywords)

    return follow


def _listed(run: Run, value: Any = ()) -> Any:
    return UNKNOWN if (found := items(run, value)) is None else bounded(run, found)


def _on_items(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that only rearranges the items of its iterables."""

    def follow(run: Run, /, *iterables: Any) -> Any:
        lists = [_listed(run, each) for each in iterables]
        return run.unknown(lists) if any(each is UNKNOWN for each in lists) else function(*lists)

    return follow


def _set(kind: type) -> Callable[..., Any]:
    return lambda run, value=(): native(run, kind, _listed(run, value))


def _dict(run: Run, value: Any = (), /, **keywords: Any) -> Any:
    return run.unknown(keywords) if (found := pairs(run, value)) is None else found | keywords


def _range(run: Run, *args: Any) -> Any:
    found = on_data(range)(run, *args)
    return found if type(found) is range and not found[limits.PYTHON_ITEMS :] else run.unknown()


def _text(conversion: str) -> Callable[..., Any]:
    return lambda run, value="": formatted(run, value, conversion)


def _answer(run: Run, answer: bool | None) -> Any:
    return run.unknown() if answer is None else answer


def _len(run: Run, value: Any) -> Any:
    if type(value) is Object and type(value.cls) is Class:
        return call(run, attribute(run, value, "__len__"), [], {})
    if type(value) is View and value.of:
        value = value.of[0]
    if type(value) is Class and value.members:
        value = items(run, value)
    return len(value) if is_whole(run, value) else native(run, len, value)


def _quantifier(decisive: bool) -> Callable[..., Any]:
    def follow(run: Run, iterable: Any) -> Any:
        values = items(run, iterable)
        answers = [None] if values is None else [truth(run, each) for each in values]
        return (
            decisive
            if decisive in answers
            else _answer(run, None if None in answers else not decisive)
        )

    return follow


def _sum(run: Run, iterable: Any, start: Any = 0) -> Any:
    if type(start) in SCALARS:
        return on_data(sum)(run, iterable, start)
    return run.unknown(iterable, start)  # A sum of lists can be far larger than its parts.


def _enumerate(run: Run, iterable: Any, start: Any = 0) -> Any:
    if type(start) is not int:
        return run.unknown(iterable)
    return _on_items(lambda values: View(list(enumerate(values, start))))(run, iterable)


def _next(run: Run, iterator: Any, default: Any = MISSING) -> Any:
    if type(iterator) is not View or iterator.of or (values := items(run, iterator)) is None:
        return run.unknown(iterator, default)
    run.lose(values[1:])
    if not values and default is MISSING:
        raise raised(StopIteration)
    return values[0] if values else default


def _map(run: Run, function: Any, iterable: Any) -> Any:
    """Follow `map` only for a conversion or a lambda without calls, as it may never be called."""
    is_plain = (
        type(function) is Function and function.name == "<lambda>" and not may_refuse(function.node)
    )
    if not (type(function) is type or is_plain) or (values := items(run, iterable)) is None:
        return run.unknown(function, iterable)
    try:
        return View([call(run, function, [each], {}) for each in values])
    except Raised as error:
        run.undecided.append(error)
        return run.unknown()


def _getattr(run: Run, owner: Any, name: Any, default: Any = MISSING) -> Any:
    if type(name) is not str:
        return run.unknown(*(part for each in parts(owner) for part in parts(each)), default)
    if default is MISSING:
        return attribute(run, owner, name)
    found = find_attribute(run, owner, name)
    if may_be_missing(found):
        return run.unknown(default)
    return default if found is MISSING else found


def _hasattr(run: Run, owner: Any, name: Any) -> Any:
    found = find_attribute(run, owner, name) if type(name) is str else None
    return run.unknown() if type(name) is not str or may_be_missing(found) else found is not MISSING


def _setattr(run: Run, owner: Any, name: Any, value: Any = MISSING) -> None:
    if type(name) is str:
        set_attribute(run, owner, name, value)
    else:
        run.unknown(owner, value)


def _eval(run: Run, text: Any) -> Any:
    """Follow `eval` only for arithmetic on literals, such as `[0]*3+[1]`."""
    try:
        node = ast.parse(text.strip(), mode="eval").body if _is_arithmetic(text) else None
    except (SyntaxError, MemoryError):
        raise raised(SyntaxError, f"invalid syntax in {text[:60]!r}") from None
    if node is None or any(type(each) is ast.Call for each in ast.walk(node)):
        return run.unknown()

    return expression(node)(Frame(run, None, {}))  # type: ignore[arg-type]


def _is_arithmetic(text: Any) -> bool:
    return type(text) is str and len(text) < 2000 and set(text) <= set("0123456789[](),+* ")


def stop(run: Run, status: Any = None) -> None:
    raise raised(SystemExit, status if type(status) is str else "the program exits here")


CONSTRUCTORS: dict[type, Callable[..., Any]] = {
    int: on_data(int),
    float: on_data(float),
    str: _text("s"),
    bool: lambda run, value=False: _answer(run, truth(run, value)),
    list: _listed,
    tuple: _on_items(lambda values=(): tuple(values)),
    set: _set(set),
    frozenset: _set(frozenset),
    dict: _dict,
    range: _range,
    partial: lambda run, function, /, *args, **named: Bound(function, args, named, is_partial=True),
    object: lambda run: Symbol("object"),
    type: lambda run, value: type_of(value),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: on_data(each) for each in (abs, divmod, max, min, sorted)},
    "round": lambda run, value: on_data(round)(run, value),
    "len": _len,
    "sum": _sum,
    "any": _quantifier(True),
    "all": _quantifier(False),
    "zip": _on_items(lambda *lists: View(list(zip(*lists, strict=False)))),
    "iter": _on_items(lambda values, *stop: UNKNOWN if stop else View(values)),
    "reversed": _on_items(lambda values: View(values[::-1])),
    "enumerate": _enumerate,
    "next": _next,
    "map": _map,
    "repr": _text("r"),
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": _setattr,
    "delattr": _setattr,
    "vars": lambda run, value: value.attrs if type(value) is Object else run.unknown(),
    "isinstance": lambda run, value, kind: _answer(run, is_instance(value, kind)),
    "issubclass": lambda run, kind, other: _answer(run, is_subclass(kind, other)),
    "callable": lambda run, value: _answer(run, _is_callable(value)),
    "eval": _eval,
    "exit": stop,
    "quit": stop,
    "property": lambda run, function: Descriptor("property", function),
    "staticmethod": lambda run, function: Descriptor("staticmethod", function),
    "classmethod": lambda run, function: Descriptor("classmethod", function),
}


def _is_callable(value: Any) -> bool | None:
    if type(value) in DATA:
        return False
    return type(value) in (Function, Bound, Builtin, Class, type) or None


BUILTINS: dict[str, Any] = {
    **{name: Unknown(name) for name, each in vars(builtins).items() if callable(each)},
    **{name: Builtin(function) for name, function in _FUNCTIONS.items()},
    "print": NOTHING,
    **{kind.__name__: kind for kind in (*CONSTRUCTORS, bytes) if kind is not partial},
    **{
        name: kind
        for name, kind in vars(builtins).items()
        if isinstance(kind, type) and issubclass(kind, BaseException)
    },
}

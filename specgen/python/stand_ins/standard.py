"""What the reader knows of the standard library, by dotted name. Any other name is unknown."""

from __future__ import annotations

import math
import re
import signal
from collections.abc import Callable
from functools import partial, reduce
from types import FunctionType
from typing import Any

from specgen.python import classes
from specgen.python.builtins import on_data, stop
from specgen.python.objects import attribute, call, set_attribute
from specgen.python.operators import UNION, UNION_TYPE, is_whole, items, native
from specgen.python.stand_ins import OPAQUE, UNCHANGED, dataclasses, enum
from specgen.python.state import Run
from specgen.python.text import concatenated, safe_pattern
from specgen.python.values import (
    NOTHING,
    SCALARS,
    SOMETHING,
    UNKNOWN,
    Alias,
    Bound,
    Builtin,
    Class,
    Function,
    Member,
    Object,
    Partial,
    Symbol,
    Unknown,
)


def _copy(run: Run, value: Any, *, deep: bool) -> Any:
    kind = type(value)
    if kind is Object and (attrs := _copy(run, value.attrs, deep=deep)) is not None:
        return Object(value.cls, attrs) if type(attrs) is dict else run.unknown()
    if kind not in (list, dict, set, tuple):
        fixed = kind in SCALARS or kind in (Member, Symbol, Class, Function, Unknown, type)
        return value if fixed else run.unknown(value)
    if not is_whole(run, value):
        return run.unknown(*([] if deep else [value]))
    run.spend(len(value))
    if not deep or kind is set:
        return kind(value)
    if kind is dict:
        return {key: _copy(run, each, deep=True) for key, each in value.items()}
    return kind(_copy(run, each, deep=True) for each in value)


def _match(found: re.Match[str] | None) -> Any:
    if found is None:
        return None
    names = ("group", "groups", "groupdict", "start", "end")
    return Object(None, {name: Builtin(on_data(getattr(found, name))) for name in names})


def _searching(name: str) -> Callable[..., Any]:
    def follow(run: Run, pattern: Any, text: Any) -> Any:
        if (compiled := safe_pattern(run, pattern, text)) is None:
            return run.unknown()
        found = getattr(compiled, name)(text)
        return found if type(found) is list else _match(found)

    return follow


def _substitute(run: Run, pattern: Any, replacement: Any, text: Any) -> Any:
    compiled = safe_pattern(run, pattern, text)
    if compiled is None or (type(replacement) is str and "\\" in replacement):
        return run.unknown(replacement)
    pieces, end = [], 0
    for found in compiled.finditer(text):
        fixed = type(replacement) is str
        pieces.append(text[end : found.start()])
        pieces.append(replacement if fixed else call(run, replacement, [_match(found)], {}))
        end = found.end()
    return concatenated(run, [*pieces, text[end:]])


_PATTERNS = {
    name: _searching(name) for name in ("search", "match", "fullmatch", "findall", "split")
}
_PATTERNS["sub"] = _substitute


def _compile(run: Run, pattern: Any) -> Any:
    methods = {name: Bound(Builtin(each), (pattern,)) for name, each in _PATTERNS.items()}
    return Object(None, methods)


def _getenv(run: Run, *args: Any, **keywords: Any) -> Any:
    get = attribute(run, run.modules.external(run, "os.environ"), "get")
    return call(run, get, list(args), keywords)


def _product(run: Run, values: Any) -> Any:
    factors = items(run, values)
    small = factors is not None and len(factors) < 64
    if small and all(type(each) in (int, float) for each in factors or ()):
        return native(run, math.prod, factors)
    return run.unknown()


def _reduce(run: Run, function: Any, iterable: Any, *start: Any) -> Any:
    if (values := items(run, iterable)) is None or not (values or start):
        return call(run, UNKNOWN, [function, *start], {})
    return reduce(lambda left, right: call(run, function, [left, right], {}), values, *start)


def _of_type(part: Callable[[Alias], Any], otherwise: Any) -> Callable[..., Any]:
    def follow(run: Run, kind: Any) -> Any:
        if type(kind) is Unknown:
            return run.unknown()
        return part(kind) if type(kind) is Alias else otherwise

    return follow


def _namespace(run: Run, /, **attrs: Any) -> Object:
    return Object(None, attrs)


def _import_module(run: Run, name: Any) -> Any:
    run.guesses += not run.trusting
    return run.modules.named(run, name) if type(name) is str else run.unknown()


def wraps(run: Run, wrapped: Any, /, **options: Any) -> Builtin:
    def decorate(run: Run, function: Any) -> Any:
        if type(function) is Function and function is not wrapped:
            function.wrapped = wrapped
        return function

    return Builtin(decorate)


def _signature(run: Run, function: Any) -> Any:
    """Stand in for `inspect.signature`, with only the names of a plain function's parameters."""
    if type(function) is Function and function.wrapped:
        function = function.wrapped
    if (
        type(function) is not Function
        or function.wrapped
        or function.node.args.vararg
        or function.node.args.kwarg
    ):
        return run.unknown()
    names = [*function.names, *(each.arg for each in function.node.args.kwonlyargs)]
    return Object(None, Partial(parameters=dict.fromkeys(names, SOMETHING)))


def _runtime_checkable(run: Run, cls: Any) -> Any:
    set_attribute(run, cls, "_is_runtime_protocol", True)
    return cls


def _logger(run: Run, name: Any = None) -> Any:
    return Unknown("logging", not_none=True)


_SIGNALS = classes.make_class(
    "Signals", [int, classes.ENUM], {each.name: each.value for each in signal.Signals}
)
_MATH = ("ceil", "floor", "gcd", "sqrt", "lcm", "log2", "isfinite", "isnan")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "argparse.Namespace": _namespace,
    "types.SimpleNamespace": _namespace,
    "copy.copy": lambda run, value: _copy(run, value, deep=False),
    "copy.deepcopy": lambda run, value: _copy(run, value, deep=True),
    "functools.reduce": _reduce,
    "functools.wraps": wraps,
    "datetime.timedelta": lambda run, **units: SOMETHING,
    "importlib.import_module": _import_module,
    "inspect.signature": _signature,
    "logging.getLogger": _logger,
    "math.prod": _product,
    "numpy.prod": _product,
    "os.getenv": _getenv,
    "re.compile": _compile,
    "sys.exit": stop,
    "typing.cast": lambda run, kind, value: value,
    "typing.get_args": _of_type(lambda kind: kind.args, ()),
    "typing.get_origin": _of_type(lambda kind: kind.origin, None),
    **{f"re.{name}": each for name, each in _PATTERNS.items()},
    **{f"math.{name}": on_data(getattr(math, name)) for name in _MATH},
}
NAMES: dict[str, Any] = {
    **dataclasses.NAMES,
    **enum.NAMES,
    **{name: Builtin(function) for name, function in _FUNCTIONS.items()},
    **dict.fromkeys(("functools.cache", "functools.lru_cache"), UNCHANGED),
    **dict.fromkeys(("abc.abstractmethod", "typing.final", "typing.override"), UNCHANGED),
    **dict.fromkeys(("abc.ABC", "abc.ABCMeta", "typing.Generic"), classes.EMPTY_BASE),
    "typing.Protocol": classes.EMPTY_BASE,
    "typing.runtime_checkable": Builtin(_runtime_checkable),
    **{f"logging.{name}": NOTHING for name in ("debug", "info", "warning", "error", "log")},
    **{f"typing.{kind.__name__.title()}": kind for kind in (list, tuple, dict, set)},
    **{f"typing.{name}": Symbol(f"typing.{name}") for name in ("Optional", "Literal")},
    "signal.Signals": _SIGNALS,
    **{f"signal.{name}": member for name, member in (_SIGNALS.members or {}).items()},
    "collections.OrderedDict": dict,
    "functools.partial": partial,
    "types.FunctionType": FunctionType,
    "json.dumps": OPAQUE,
    "types.UnionType": UNION_TYPE,
    "typing.TYPE_CHECKING": False,
    "typing.Union": UNION,
    "warnings.warn": NOTHING,
}

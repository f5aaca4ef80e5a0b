"""What takes the place of the libraries that are not read, one file for each.

A file gives its stand-ins in `NAMES`, by dotted name. The reader always has those of `standard`,
and takes others as its `known` argument. No file here names a framework.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from specgen.python.state import Run
from specgen.python.values import Builtin, Class, Function


def _unchanged(run: Run, *args: Any, **options: Any) -> Any:
    """Stand in for a decorator that changes nothing, with or without options."""
    return args[0] if args and type(args[0]) in (Function, Class) else UNCHANGED


UNCHANGED = Builtin(_unchanged)
OPAQUE = Builtin(lambda run, /, *args, **keywords: run.unknown())
"""A function whose result is unknown, and that changes none of its arguments."""


def giving(value: Any) -> Builtin:
    """Make a function that returns `value`, whatever it is called with."""
    return Builtin(lambda run, /, *args, **keywords: value)


def skipped(result: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """Make a hook that gives `result` of the arguments, and does not follow the function."""
    return lambda run, function, args, keywords: result(args)

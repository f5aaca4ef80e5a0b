"""Gives a call's arguments to a function's parameters."""

from __future__ import annotations

from typing import Any

from specgen.python.values import Function, may_be_missing, raised


def bind_parameters(
    function: Function, args: list[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    names = function.names
    given = dict(zip(names, args))  # noqa: B905 (`strict` makes it much slower)
    if function.plain and len(args) <= len(names):
        if len(args) == len(names) and not keywords:
            return given
        values = {**function.defaults, **given, **keywords}
        if values.keys() == set(names) and given.keys().isdisjoint(keywords):
            return values
    spec = function.node.args
    names = [*names, *(each.arg for each in spec.kwonlyargs)]
    named = set(names[len(spec.posonlyargs) :])
    extra = {key: value for key, value in keywords.items() if key not in named}
    problem = ""
    if len(args) > len(function.names) and not spec.vararg:
        problem = "too many positional arguments"
    elif not spec.kwarg and (unexpected := surely_given(extra)):
        problem = f"an unexpected keyword argument {unexpected[0]!r}"
    elif twice := given.keys() & named & set(surely_given(keywords)):
        problem = f"multiple values for argument {min(twice)!r}"
    values = function.defaults | given | {key: keywords[key] for key in keywords if key in named}
    if missing := [name for name in names if name not in values]:
        problem = problem or f"no argument {missing[0]!r}"
    if problem:
        raise raised(TypeError, f"{function.name}() got {problem}")
    if spec.vararg:
        values[spec.vararg.arg] = tuple(args[len(function.names) :])
    if spec.kwarg:
        values[spec.kwarg.arg] = extra
    return values


def surely_given(keywords: dict[str, Any]) -> list[str]:
    return [name for name, value in keywords.items() if not may_be_missing(value)]

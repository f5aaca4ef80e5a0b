"""Decides whether a call that is not followed may run code of the source."""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import Any

from specgen.python.state import Run, class_attribute
from specgen.python.values import (
    MISSING,
    Bound,
    Class,
    Function,
    ModuleName,
    Object,
    Super,
    Unknown,
)

_DATA_METHODS = frozenset([*dir(str), *dir(list), *dir(dict)])


def is_own_code(run: Run, function: Any, owner: Any, method: str) -> bool:
    """Whether a call may run code of the source. A method of an unknown value goes by its name."""
    while type(function) is Bound:
        function = function.function
    if type(function) is not Unknown:
        return type(function) in (Function, Class, Object)
    options = [each for each in function.maybe or (function,) if each not in (None, MISSING)]
    if all(type(each) is Unknown and each.name for each in options):
        return False
    if type(owner) is Object and method in owner.attrs:
        return True
    owner = owner.instance if type(owner) is Super else owner
    if type(owner) is Object and type(owner.cls) is Class and owner.cls.open:
        return class_attribute(run, owner.cls, method) is not MISSING
    if not method or type(owner) is ModuleName:
        return True
    if type(owner) is Unknown and (run.trusting or method in _DATA_METHODS):
        return False
    return method in run.modules.methods


def skip_callbacks(run: Run, args: list[Any], keywords: dict[str, Any]) -> None:
    """Record as skipped the functions that are given to unread code, which may call them."""
    for each in (*args, *keywords.values()):
        each = each.function if type(each) is Bound else each
        if type(each) is Function and may_refuse(each.node):
            run.skip(each.name)


@lru_cache(maxsize=1024)
def may_refuse(node: ast.AST) -> bool:
    return any(type(each) in (ast.Assert, ast.Raise, ast.Call) for each in ast.walk(node))

"""Turns `def` and `class` statements into code. Their bodies are compiled already."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import Any

from specgen.python.classes import EMPTY_BASE, make_class
from specgen.python.expressions import expression, function
from specgen.python.loops import generator
from specgen.python.objects import call
from specgen.python.state import (
    Code,
    Frame,
    Run,
    assign,
    class_attribute,
)
from specgen.python.syntax import (
    has_yield,
    is_plain_generator,
    qualifier,
)
from specgen.python.values import (
    MISSING,
    Builtin,
    Class,
    Descriptor,
    Unknown,
)

_NEVER_REFUSES = Builtin(lambda run, /, *args, **keywords: run.unknown())
"""Stands in a trusting run for a generator that asserts nothing, such as a context manager."""


def _decorated(node: ast.FunctionDef | ast.ClassDef, make: Code) -> Code:
    decorators = [expression(each) for each in node.decorator_list]

    def code(frame: Frame) -> None:
        wrappers = [each(frame) for each in decorators]
        value = make(frame)
        for wrapper in reversed(wrappers):
            if not (type(wrapper) is Unknown and frame.run.modules.is_harmless(wrapper.name)):
                value = call(frame.run, wrapper, [value], {})
        assign(frame, node.name, value)

    return code


def define_function(node: ast.FunctionDef, body: Code, lines: Sequence[str]) -> Code:
    # Its own `lines` are searched first, as walking the tree of every function takes long.
    may_yield = any("yield" in line.partition("#")[0] for line in lines if "yield" in line)
    if may_yield and any(map(has_yield, node.body)):
        if not is_plain_generator(node):
            return define_unfollowed(node)
        body = generator(body)
    return _decorated(node, function(node, body))


def define_unfollowed(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Code:
    """Define a generator or a coroutine as unknown. It may change the variables that it sees."""
    make = function(node, lambda frame: None)  # type: ignore[arg-type]
    checks = any(type(each) in (ast.Assert, ast.Raise) for each in ast.walk(node))

    def code(frame: Frame) -> None:
        value = frame.run.unknown(make(frame))
        assign(frame, node.name, _NEVER_REFUSES if frame.run.trusting and not checks else value)

    return code


def define_class(node: ast.ClassDef, body: Code) -> Code:
    bases = [expression(each) for each in node.bases]
    options = {each.arg or "metaclass": expression(each.value) for each in node.keywords}
    methods = [each.name for each in node.body if type(each) is ast.FunctionDef]
    annotations = {
        each.target.id: each.annotation
        for each in node.body
        if type(each) is ast.AnnAssign and type(each.target) is ast.Name
    }
    qualifiers = {name: qualifier(each) for name, each in annotations.items()}

    def make(frame: Frame) -> Any:
        inner = Frame(frame.run, frame.module, {}, frame)
        inner.in_class, inner.position = True, frame.position
        body(inner)
        parents = [each(frame) for each in bases]
        cls = make_class(node.name, parents, inner.vars, trusting=frame.run.trusting)
        cls.module = frame.module.name
        frame.run.modules.methods.update(methods)
        given = {name: each(frame) for name, each in options.items()}
        cls.opaque |= given.pop("metaclass", EMPTY_BASE) is not EMPTY_BASE
        cls.opaque |= not {"InitVar", "KW_ONLY"}.isdisjoint(qualifiers.values())
        cls.annotations = {
            name: partial(frame.module.annotation, each)
            for name, each in annotations.items()
            if qualifiers[name] != "ClassVar"
        }
        _init_subclass(frame.run, cls, given)
        return cls

    return _decorated(node, make)


def _init_subclass(run: Run, cls: Class, options: dict[str, Any]) -> None:
    """Follow a base's `__init_subclass__`. If it does anything unknown, so may the class."""
    if (hook := class_attribute(run, cls, "__init_subclass__", cls)) is not MISSING:
        skipped = len(run.skipped)
        call(run, hook.function if type(hook) is Descriptor else hook, [cls], options)
        cls.opaque |= type(hook) is Unknown or len(run.skipped) > skipped

"""Turns statements into functions that follow them in a frame, and say how they end."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.python.classes import EMPTY_BASE, make_class
from specgen.python.expressions import Code, expression, function, lazily
from specgen.python.files import parse_body
from specgen.python.handlers import Handler, passing_on, try_except, try_finally
from specgen.python.loops import copy_loop, endings, for_each, generator, loop, target, yielding
from specgen.python.methods import call_method
from specgen.python.objects import attribute, call, set_attribute
from specgen.python.operators import binary, skip_operator, store, subscript, truth
from specgen.python.state import (
    BREAK,
    CONTINUE,
    NEXT,
    RETURN,
    Frame,
    Run,
    assign,
    class_attribute,
    holder,
)
from specgen.python.syntax import (
    has_yield,
    is_docstring,
    is_plain_generator,
    only_raises,
    qualifier,
)
from specgen.python.values import (
    MISSING,
    SCALARS,
    UNKNOWN,
    Builtin,
    Class,
    Descriptor,
    GaveUp,
    Object,
    Raised,
    Site,
    Unknown,
    raised,
)

_IN_PLACE: dict[tuple[type, type], str] = {
    (list, ast.Add): "extend",
    (set, ast.BitOr): "update",
    (dict, ast.BitOr): "update",
}
_UNCHECKING = Builtin(lambda run, /, *args, **keywords: run.unknown())
"""Stands in a trusting run for a generator that asserts nothing, such as a context manager."""


class CompileScope(NamedTuple):
    """Where a block stands."""

    path: str
    lines: Sequence[str]
    function: str = ""
    guards: tuple[ast.expr, ...] = ()


def block(nodes: Sequence[ast.stmt] | ast.FunctionDef, scope: CompileScope) -> Code:
    """Most blocks are never entered, so each is compiled on first use."""
    compiled: list[tuple[Site, Code]] = []

    def code(frame: Frame, start: int = 0) -> int | None:
        run = frame.run
        if not compiled:
            body = (
                parse_body(nodes, scope.lines, scope.path) if isinstance(nodes, ast.AST) else nodes
            )
            compiled.extend([_statement(each, scope) for each in body if not is_docstring(each)])
        run.steps -= len(compiled) + 1
        if run.steps < 0:
            run.spend(0)
        try:
            for site, statement in compiled[start:] if start else compiled:
                run.site = site
                if ending := statement(frame):
                    if not ending & NEXT:
                        return ending  # type: ignore[no-any-return]
                    if ending != NEXT:
                        rest = partial(code, start=compiled.index((site, statement)) + 1)
                        return ending & ~NEXT | endings(rest, frame)  # type: ignore[no-any-return]
        except Raised as error:
            raise run.place(error, site) from None
        return None

    return code


def _statement(node: ast.stmt, scope: CompileScope) -> tuple[Site, Code]:
    if (build := _BUILDERS.get(type(node))) is None:
        kind = type(node).__name__
        raise GaveUp(f"{scope.path}:{node.lineno} has a statement of the kind {kind}")
    site = Site(scope.path, scope.function, node, scope.guards)
    return site, build(node, scope, site)


def _expression(node: ast.Expr, scope: CompileScope, site: Site) -> Code:
    if type(node.value) is ast.Yield:
        return yielding(expression(node.value.value or ast.Constant(None)))
    value = expression(node.value)

    def code(frame: Frame) -> None:
        value(frame)

    return code


def _assign(node: ast.Assign | ast.AnnAssign, scope: CompileScope, site: Site) -> Code:
    if node.value is None:
        return lambda frame: None
    source = expression(node.value)
    stores = [target(each) for each in getattr(node, "targets", None) or [node.target]]  # type: ignore[union-attr]

    def code(frame: Frame) -> None:
        value = source(frame)
        for put in stores:
            put(frame, value)
        frame.run.trail[site] = None

    return code


def _update(run: Run, kind: type[ast.AST], old: Any, value: Any) -> Any:
    if name := _IN_PLACE.get((type(old), kind)):
        call_method(run, old, name, [value], {})
        return old
    if type(old) in (list, set, dict, Object):
        skip_operator(run, kind, old, value)
        return run.unknown(old, value)
    return binary(run, kind, old, value)


def _augmented(node: ast.AugAssign, scope: CompileScope, site: Site) -> Code:
    source, kind, place = expression(node.value), type(node.op), node.target
    base = expression(place if isinstance(place, ast.Name) else place.value)
    index = expression(place.slice) if isinstance(place, ast.Subscript) else None

    def code(frame: Frame) -> None:
        run, owner = frame.run, base(frame)
        if isinstance(place, ast.Name):
            assign(frame, place.id, _update(run, kind, owner, source(frame)))
        elif isinstance(place, ast.Attribute):
            value = _update(run, kind, attribute(run, owner, place.attr), source(frame))
            set_attribute(run, owner, place.attr, value)
        elif index:
            key = index(frame)
            store(run, owner, key, _update(run, kind, subscript(run, owner, key), source(frame)))
        run.trail[site] = None

    return code


def _delete(node: ast.Delete, scope: CompileScope, site: Site) -> Code:
    put = target(ast.Tuple(node.targets))
    return lambda frame: put(frame, MISSING)


def _if(node: ast.If, scope: CompileScope, site: Site) -> Code:
    test, inner = expression(node.test), CompileScope(*scope[:3], (node.test, *scope.guards))
    yes, no = block(node.body, inner), block(node.orelse, inner) if node.orelse else None

    def code(frame: Frame) -> Any:
        holds = test(frame)
        if type(holds) not in SCALARS and (holds := truth(frame.run, holds)) is None:
            ending = endings(yes, frame) | (endings(no, frame) if no else NEXT)
            if ending == NEXT:
                frame.run.pass_through(site)
            return ending or NEXT
        return yes(frame) if holds else no and no(frame)

    return code


def _assert(node: ast.Assert, scope: CompileScope, site: Site) -> Code:
    test, message = expression(node.test), node.msg and lazily(node.msg)

    def code(frame: Frame) -> None:
        run, holds = frame.run, test(frame)
        if holds is True or (holds := truth(run, holds)):
            return
        if holds is None:
            run.guesses += 1
            run.undecided.append(run.place(raised(AssertionError), site))
        else:
            run.fail(raised(AssertionError, *([message(frame)] if message else [])), site)

    return code


def _raise(node: ast.Raise, scope: CompileScope, site: Site) -> Code:
    source = lazily(node.exc) if node.exc else None

    def code(frame: Frame) -> None:
        if source is None:
            raise frame.caught or Raised(Object(UNKNOWN))
        error = source(frame)
        if type(error) in (type, Class):
            error = call(frame.run, error, [], {})
        frame.run.fail(Raised(error if type(error) is Object else Object(UNKNOWN)), site)

    return code


def _return(node: ast.Return, scope: CompileScope, site: Site) -> Code:
    source = node.value and expression(node.value)

    def code(frame: Frame) -> int:
        frame.results.append(source(frame) if source else None)
        frame.run.trail[site] = None
        return RETURN

    return code


def _for(node: ast.For, scope: CompileScope, site: Site) -> Code:
    source, put, copy = expression(node.iter), target(node.target), copy_loop(node)
    body, orelse = block(node.body, scope), block(node.orelse, scope)
    trains = any(".backward(" in line for line in scope.lines[node.lineno : node.end_lineno])

    def code(frame: Frame) -> int | None:
        run = frame.run
        run.trail[site] = None
        values = source(frame)
        if trains and run.ends_at_training and type(values) is Unknown and not run.uncertain:
            run.shorten(limits.PYTHON_STEPS_IN_TRAINING)  # Nothing in such a loop is certain.
        return None if copy and copy(frame, values) else for_each(frame, values, put, body, orelse)

    return code


def _while(node: ast.While, scope: CompileScope, site: Site) -> Code:
    test, body, orelse = expression(node.test), block(node.body, scope), block(node.orelse, scope)
    return lambda frame: loop(frame, lambda: truth(frame.run, test(frame)), body, orelse)


def _with(node: ast.With, scope: CompileScope, site: Site) -> Code:
    """A context manager can swallow any exception, so nothing inside is certain.

    That is not so for a stand-in, which does nothing, or in a trusting run.
    """
    managers = [expression(each.context_expr) for each in node.items]
    stores = [target(each.optional_vars) for each in node.items if each.optional_vars]
    body = block(node.body, scope)
    swallows = any(
        "suppress" in line for line in scope.lines[node.lineno - 1 : node.body[0].lineno]
    )

    def code(frame: Frame) -> Any:
        values = [each(frame) for each in managers]
        for put in stores:
            put(frame, UNKNOWN)
        if all(type(each) is Builtin for each in values):
            return body(frame)
        for each in values:
            frame.run.skip_special(each, "__enter__")
        frame.run.unknown(*values)
        return body(frame) if frame.run.trusting and not swallows else NEXT | endings(body, frame)

    return code


def _match(node: ast.Match, scope: CompileScope, site: Site) -> Code:
    """Any of the cases may be taken."""
    subject, bodies = expression(node.subject), [block(each.body, scope) for each in node.cases]
    inside = [each for case in node.cases for each in ast.walk(case.pattern)]
    names = [getattr(each, "name", None) or getattr(each, "rest", None) for each in inside]

    def code(frame: Frame) -> int:
        frame.run.unknown(subject(frame))
        for name in filter(None, names):
            assign(frame, name, UNKNOWN)
        found = NEXT
        for body in bodies:
            found |= endings(body, frame)
        return found

    return code


def _try(node: ast.Try, scope: CompileScope, site: Site) -> Code:
    handlers = [
        Handler(expression(each.type) if each.type else None, each.name, block(each.body, scope))
        for each in node.handlers
    ]
    body, orelse = block(node.body, scope), block(node.orelse, scope)
    code = try_except(body, handlers, orelse)
    if all(map(only_raises, node.handlers)):
        code = passing_on(body, orelse, code)
    return try_finally(code, block(node.finalbody, scope)) if node.finalbody else code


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


def _function(node: ast.FunctionDef, scope: CompileScope, site: Site) -> Code:
    lines = scope.lines[node.lineno - 1 : node.end_lineno]
    body = block(node, scope._replace(function=node.name, guards=()))
    mentions = (line for line in lines if "yield" in line)
    if any("yield" in line.partition("#")[0] for line in mentions) and any(
        map(has_yield, node.body)
    ):
        if not is_plain_generator(node):
            return _not_followed(node, scope, site)
        body = generator(body)
    return _decorated(node, function(node, body))


def _not_followed(
    node: ast.FunctionDef | ast.AsyncFunctionDef, scope: CompileScope, site: Site
) -> Code:
    """A generator or a coroutine. Unless it is a method, it can change what it sees around it."""
    make = function(node, lambda frame: None)  # type: ignore[arg-type]
    checks = any(type(each) in (ast.Assert, ast.Raise) for each in ast.walk(node))

    def code(frame: Frame) -> None:
        value = frame.run.unknown(make(frame))
        assign(frame, node.name, _UNCHECKING if frame.run.trusting and not checks else value)

    return code


def _class(node: ast.ClassDef, scope: CompileScope, site: Site) -> Code:
    bases, body = [expression(each) for each in node.bases], block(node.body, scope)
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
        _announce(frame.run, cls, given)
        return cls

    return _decorated(node, make)


def _announce(run: Run, cls: Class, options: dict[str, Any]) -> None:
    """Follow a base's `__init_subclass__`. If it does anything unknown, so may the class."""
    if (hook := class_attribute(run, cls, "__init_subclass__", cls)) is not MISSING:
        skipped = len(run.skipped)
        call(run, hook.function if type(hook) is Descriptor else hook, [cls], options)
        cls.opaque |= type(hook) is Unknown or len(run.skipped) > skipped


def _import(node: ast.Import | ast.ImportFrom, scope: CompileScope, site: Site) -> Code:
    def code(frame: Frame) -> None:
        frame.run.guesses += not frame.run.trusting  # Any import may fail, for want of a package.
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            assign(frame, name, frame.module.imported(frame.run, node, alias))

    return code


def _declare(node: ast.Global | ast.Nonlocal, scope: CompileScope, site: Site) -> Code:
    def code(frame: Frame) -> None:
        outer = frame.outer if type(node) is ast.Nonlocal else None
        frame.declared = (frame.declared or {}) | {name: holder(outer, name) for name in node.names}

    return code


def _ends(ending: int | None) -> Callable[[Any, CompileScope, Site], Code]:
    return lambda node, scope, site: lambda frame: ending


_BUILDERS: dict[type[ast.AST], Callable[[Any, CompileScope, Site], Code]] = {
    ast.Expr: _expression, ast.Assign: _assign, ast.AnnAssign: _assign, ast.AugAssign: _augmented,
    ast.Delete: _delete, ast.If: _if, ast.Assert: _assert, ast.Raise: _raise, ast.Return: _return,
    ast.For: _for, ast.While: _while, ast.With: _with, ast.Match: _match, ast.Try: _try,
    ast.FunctionDef: _function, ast.AsyncFunctionDef: _not_followed, ast.ClassDef: _class,
    ast.Import: _import, ast.ImportFrom: _import, ast.Global: _declare, ast.Nonlocal: _declare,
    ast.Pass: _ends(None), ast.Break: _ends(BREAK), ast.Continue: _ends(CONTINUE),
}  # fmt: skip

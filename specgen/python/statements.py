"""Turns statements into functions that follow them in a frame, and say how they end."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.python.definitions import define_class, define_function, define_unfollowed
from specgen.python.expressions import expression, lazily
from specgen.python.files import parse_body
from specgen.python.handlers import Handler, passing_on, try_except, try_finally
from specgen.python.loops import copy_loop, endings, for_each, loop, target, yielding
from specgen.python.methods import call_method
from specgen.python.objects import attribute, call, set_attribute
from specgen.python.operators import binary, skip_operator, store, subscript, truth
from specgen.python.state import (
    BREAK,
    CONTINUE,
    NEXT,
    RETURN,
    Code,
    Frame,
    Run,
    assign,
    holder,
)
from specgen.python.syntax import (
    is_docstring,
    only_raises,
)
from specgen.python.values import (
    MISSING,
    SCALARS,
    UNKNOWN,
    Builtin,
    Class,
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


class CompileScope(NamedTuple):
    """Where a block stands."""

    path: str
    lines: Sequence[str]
    function: str = ""
    guards: tuple[ast.expr, ...] = ()


def block(nodes: Sequence[ast.stmt] | ast.FunctionDef, scope: CompileScope) -> Code:
    """Return the code of a block. It is compiled on first use, as most are never entered."""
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
    """Compile `with`. A context manager can swallow any exception, so nothing inside is certain.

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
    """Compile `match`. Any of the cases may be taken."""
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
    catches = any(getattr(each.type, "id", "") != "KeyboardInterrupt" for each in node.handlers)
    code = try_except(body, handlers, orelse, catches)
    if all(map(only_raises, node.handlers)):
        code = passing_on(body, orelse, code)
    return try_finally(code, block(node.finalbody, scope)) if node.finalbody else code


def _function(node: ast.FunctionDef, scope: CompileScope, site: Site) -> Code:
    body = block(node, scope._replace(function=node.name, guards=()))
    return define_function(node, body, scope.lines[node.lineno - 1 : node.end_lineno])


def _coroutine(node: ast.AsyncFunctionDef, scope: CompileScope, site: Site) -> Code:
    return define_unfollowed(node)


def _class(node: ast.ClassDef, scope: CompileScope, site: Site) -> Code:
    return define_class(node, block(node.body, scope))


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
    ast.FunctionDef: _function, ast.AsyncFunctionDef: _coroutine, ast.ClassDef: _class,
    ast.Import: _import, ast.ImportFrom: _import, ast.Global: _declare, ast.Nonlocal: _declare,
    ast.Pass: _ends(None), ast.Break: _ends(BREAK), ast.Continue: _ends(CONTINUE),
}  # fmt: skip

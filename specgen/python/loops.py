"""Loops and comprehensions, and the targets that they and assignments store into."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from specgen.core import limits
from specgen.python.expressions import expression
from specgen.python.methods import pairs
from specgen.python.objects import set_attribute
from specgen.python.operators import bounded, items, native, store, truth
from specgen.python.state import BREAK, NEXT, RETURN, Code, Frame, assign
from specgen.python.values import MISSING, UNKNOWN, Field, Object, Raised, Unknown, View, raised

_COPY_LOOP = re.compile(
    r"for (\w+) in .*:\s+if hasattr\((\w+), \1\.name\):\s+"
    r"(\w+)\[\1\.name\] = getattr\(\2, \1\.name\)"
)
_YIELDED = "<yielded>"
Store = Callable[[Frame, Any], None]


def target(node: ast.expr) -> Store:
    """Return a function that assigns to the target, or with MISSING deletes it."""
    if type(node) is ast.Name:
        name = node.id

        def put(frame: Frame, value: Any) -> None:
            if frame.declared or frame.run.watching or value is MISSING:
                assign(frame, name, value)
            else:
                frame.vars[name] = value

        return put
    if type(node) is ast.Attribute:
        base, name = expression(node.value), node.attr
        return lambda frame, value: set_attribute(frame.run, base(frame), name, value)
    if type(node) is ast.Subscript:
        base, index = expression(node.value), expression(node.slice)
        return lambda frame, value: store(frame.run, base(frame), index(frame), value)
    assert isinstance(node, ast.Tuple | ast.List)
    star = next((at for at, each in enumerate(node.elts) if type(each) is ast.Starred), None)
    stores = [target(each.value if type(each) is ast.Starred else each) for each in node.elts]

    def unpack(frame: Frame, value: Any) -> None:
        values = None if value is MISSING else items(frame.run, value)
        if values is None:
            values = [value if value is MISSING else UNKNOWN] * len(stores)
        elif star is not None and len(values) >= len(stores) - 1:
            end = len(values) - len(stores) + star + 1
            values[star:end] = [values[star:end]]
        if len(values) != len(stores):
            raise raised(ValueError, f"expected {len(stores)} values to unpack, got {len(values)}")
        for each, part in zip(stores, values, strict=True):
            each(frame, part)

    return unpack


def endings(code: Code, frame: Frame) -> int:
    """Follow code that may not run, and return the ways it can end: none, if it raises."""
    ending = frame.run.perhaps(code, frame)
    return 0 if ending is MISSING else ending or NEXT


def any_rounds(body: Code, frame: Frame) -> int:
    """Follow a loop of unknown length, until a further round makes nothing more unknown.

    A trusting run makes do with the first round, as its loops over tensors nest deeply.
    """
    found = NEXT
    for _ in range(0 if frame.run.trusting else limits.PYTHON_UNKNOWN_ROUNDS):
        before = frame.run.changes
        found |= endings(body, frame)
        if frame.run.changes == before:
            break
    return found


def loop(frame: Frame, advance: Callable[[], bool | None], body: Code, orelse: Code) -> int | None:
    """Follow a loop. `advance` prepares a round, and says whether there is one."""
    run = frame.run

    def one_round(frame: Frame) -> Any:
        return BREAK if advance() is False else body(frame)

    ending: int | None = None
    while (more := advance()) is True:
        run.spend(1)
        if (ending := body(frame)) is None:
            continue
        if ending in (BREAK, RETURN):
            return None if ending == BREAK else ending
        if ending and ending & (BREAK | RETURN):
            break
    if more is False:
        return orelse(frame)  # type: ignore[no-any-return]
    found = (ending or 0) if more else endings(body, frame)
    if more and run.trusting:
        found |= endings(one_round, frame)
    found |= any_rounds(one_round, frame)
    return NEXT | found & RETURN | endings(orelse, frame)


def for_each(frame: Frame, source: Any, put: Store, body: Code, orelse: Code) -> int | None:
    run = frame.run
    values = source if type(source) is list else items(run, source)
    pending, uncertain = iter(values or ()), run.uncertain

    def advance() -> bool | None:
        if values is None or id(values) in run.lost or run.uncertain > uncertain:
            run.unknown(*pending)
            put(frame, UNKNOWN)
            return None
        if (value := next(pending, MISSING)) is not MISSING:
            put(frame, value)
        return value is not MISSING

    return loop(frame, advance, body, orelse)


def copy_loop(node: ast.For) -> Callable[[Frame, Any], bool] | None:
    """Return a short cut for the loop that copies hundreds of arguments into a config.

    The function says whether it could do the whole loop.
    """
    is_short = (node.end_lineno or 0) - node.lineno < 9
    if not is_short or not (found := _COPY_LOOP.fullmatch(ast.unparse(node))):
        return None

    def copy(frame: Frame, fields: Any) -> bool:
        run, owner, into = frame.run, frame.vars.get(found[2]), frame.vars.get(found[3])
        if type(owner) is not Object or owner.cls or {type(into), type(owner.attrs)} != {dict}:
            return False
        if type(fields) is not tuple or set(map(type, fields)) != {Field} or run.watching:
            return False
        if not (run.can_change(into) and run.can_change(owner.attrs)):
            return False
        values = {each.name: owner.attrs[each.name] for each in fields if each.name in owner.attrs}
        run.spend(len(fields))
        into.update(values)  # type: ignore[union-attr]
        assign(frame, found[1], fields[-1])
        return True

    return copy


def _collector(element: Code, generators: Sequence[ast.comprehension]) -> Code:
    """Return the elements of a comprehension as a list, or an unknown value."""

    def add(frame: Frame) -> None:
        frame.results.append(element(frame))

    code: Code = add
    for clause in reversed(generators):
        for test in reversed(clause.ifs):
            code = _filtered(expression(test), code)
        code = _repeated(expression(clause.iter), target(clause.target), code)

    def collect(outer: Frame) -> Any:
        frame = Frame(outer.run, outer.module, {}, outer)
        frame.inline, frame.position = True, outer.position
        try:
            code(frame)
        finally:
            frame.ended = True
        if any(each is MISSING for each in frame.results):
            return frame.run.unknown(frame.results)
        return bounded(frame.run, frame.results)

    return collect


def _filtered(test: Code, body: Code) -> Code:
    def code(frame: Frame) -> None:
        if (holds := truth(frame.run, test(frame))) is None:
            frame.results.append(MISSING)
            frame.run.perhaps(body, frame)
        elif holds:
            body(frame)

    return code


def _repeated(source: Code, put: Store, body: Code) -> Code:
    def code(frame: Frame) -> None:
        if for_each(frame, source(frame), put, body, lambda _: None):
            frame.results.append(MISSING)

    return code


def _lazily(collect: Code, frame: Frame) -> Any:
    """Collect an iterator's items. Its consumer may stop early, so no effect here is certain."""
    run = frame.run
    mark = run.watch()
    run.catching += 1
    try:
        return collect(frame)
    except Raised as error:
        run.undecided.append(error)
        return run.unknown()
    finally:
        run.catching -= 1
        run.unwatch(mark, forget=True)


def generator(body: Code) -> Code:
    """Turn a generator's body into one that returns all that it yields."""

    def collect(frame: Frame) -> Any:
        values: list[Any] = []
        frame.vars[_YIELDED] = values, frame.run.uncertain
        body(frame)
        return (
            frame.run.unknown(values) if any(each is MISSING for each in values) else View(values)
        )

    def code(frame: Frame) -> int:
        frame.results[:] = [_lazily(collect, frame)]
        return RETURN

    return code


def yielding(value: Code) -> Code:
    def code(frame: Frame) -> None:
        values, uncertain = frame.vars[_YIELDED]
        values += [value(frame), MISSING] if frame.run.uncertain > uncertain else [value(frame)]

    return code


def comprehension(node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Code:
    element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
    collect, kind = _collector(expression(element), node.generators), type(node)

    def code(frame: Frame) -> Any:
        values = _lazily(collect, frame) if kind is ast.GeneratorExp else collect(frame)
        if type(values) is Unknown or kind is ast.ListComp:
            return values
        if kind is ast.DictComp:
            return UNKNOWN if (mapping := pairs(frame.run, values)) is None else mapping
        return native(frame.run, set, values) if kind is ast.SetComp else View(values)

    return code

"""Turns the syntax tree of an expression into a function that gives its value in a frame."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from specgen.python.methods import call_method
from specgen.python.objects import DATA, attribute, call
from specgen.python.operators import (
    BINARY,
    ORDER,
    binary,
    bounded,
    compare,
    native,
    subscript,
    truth,
)
from specgen.python.skips import is_own_code
from specgen.python.state import RETURN, Code, Frame, assign, holder
from specgen.python.syntax import only_reads
from specgen.python.text import concatenated, formatted
from specgen.python.unpacking import mapping, sequence
from specgen.python.values import (
    MISSING,
    NOTHING,
    SCALARS,
    UNKNOWN,
    Class,
    Field,
    Function,
    GaveUp,
    Object,
    Super,
    Unknown,
)

_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_SMALL = 2**64
_ORDERED = frozenset([int, float, str])


def expression(node: ast.expr) -> Code:
    if (build := _BUILDERS.get(type(node))) is None:
        raise GaveUp(f"line {node.lineno} has an expression of the kind {type(node).__name__}")
    return build(node)


def lazily(node: ast.expr) -> Code:
    """Compile on first use, for what is seldom reached, such as an assertion's message."""
    return lambda frame: _compiled(node)(frame)


_compiled = lru_cache(maxsize=4096)(expression)


def _constant(node: ast.Constant) -> Code:
    value = node.value if type(node.value) in SCALARS else UNKNOWN
    return lambda frame: value


def _name(node: ast.Name) -> Code:
    name = node.id

    def code(frame: Frame) -> Any:
        if name in frame.vars:
            return frame.vars[name]
        if frame.outer is not None and (owner := holder(frame.outer, name)):
            return owner.vars[name]
        if frame.position is None and name in frame.module.values:
            return frame.module.values[name]
        return frame.module.lookup(frame, name)

    return code


def _attribute(node: ast.Attribute) -> Code:
    base, name = expression(node.value), node.attr
    variable = node.value.id if type(node.value) is ast.Name else ""

    def code(frame: Frame) -> Any:
        owner = frame.vars[variable] if variable in frame.vars else base(frame)
        if (type(owner) is Object or type(owner) is Field) and name in owner.attrs:
            return owner.attrs[name]
        return attribute(frame.run, owner, name)

    return code


def _subscript(node: ast.Subscript) -> Code:
    base, index = expression(node.value), expression(node.slice)

    def code(frame: Frame) -> Any:
        owner, key = base(frame), index(frame)
        if type(owner) is Object:
            return call(frame.run, attribute(frame.run, owner, "__getitem__"), [key], {})
        return subscript(frame.run, owner, key)

    return code


def _slice(node: ast.Slice) -> Code:
    ends = [each and expression(each) for each in (node.lower, node.upper, node.step)]
    return lambda frame: slice(*(each and each(frame) for each in ends))


def _binary(node: ast.BinOp) -> Code:
    left, right, kind = expression(node.left), expression(node.right), type(node.op)
    quick = BINARY[kind] if kind in (ast.Add, ast.Sub, ast.Mult, ast.Mod, ast.FloorDiv) else None

    def code(frame: Frame) -> Any:
        one, other = left(frame), right(frame)
        if quick and type(one) is type(other) is int and 0 <= one < _SMALL and 0 < other < _SMALL:
            return quick(one, other)
        return binary(frame.run, kind, one, other)

    return code


def _unary(node: ast.UnaryOp) -> Code:
    operand = expression(node.operand)
    if function := _UNARY.get(type(node.op)):
        return lambda frame: native(frame.run, function, operand(frame))

    def negated(frame: Frame) -> Any:
        value = operand(frame)
        holds = bool(value) if type(value) in SCALARS else truth(frame.run, value)
        return UNKNOWN if holds is None else not holds

    return negated


def _boolean(node: ast.BoolOp) -> Code:
    first, stops = expression(node.values[0]), type(node.op) is ast.Or
    others = node.values[1:]
    rest = expression(others[0]) if len(others) == 1 else _boolean(ast.BoolOp(node.op, others))

    def code(frame: Frame) -> Any:
        value = first(frame)
        holds = bool(value) if type(value) in SCALARS else truth(frame.run, value)
        if holds is not None:
            return value if holds is stops else rest(frame)
        other = frame.run.perhaps(rest, frame)
        decided = other is not MISSING and truth(frame.run, other) is stops
        frame.run.unknown(value, other)
        return Unknown(truth=stops) if decided else UNKNOWN

    return code


def _compare(node: ast.Compare) -> Code:
    left, right, kind = expression(node.left), expression(node.comparators[0]), type(node.ops[0])
    if len(node.ops) > 1:
        return _chain(left, node)
    quick, other = ORDER.get(kind), node.comparators[0]
    equality = kind in (ast.Eq, ast.NotEq)
    if kind in (ast.Is, ast.IsNot) and type(other) is ast.Constant and other.value is None:
        wanted = kind is ast.Is

        def is_none(frame: Frame) -> Any:
            value = left(frame)
            if type(value) is Unknown:
                return compare(frame.run, kind, value, None)
            return (value is None) is wanted

        return is_none

    def code(frame: Frame) -> Any:
        one, other = left(frame), right(frame)
        if quick and type(one) is type(other) and type(one) in _ORDERED:
            return quick(one, other)
        if quick and equality and type(one) in SCALARS and type(other) in SCALARS:
            return quick(one, other)
        return compare(frame.run, kind, one, other)

    return code


def _chain(first: Code, node: ast.Compare) -> Code:
    links = [(type(op), expression(to)) for op, to in zip(node.ops, node.comparators, strict=True)]

    def follow(frame: Frame, left: Any, index: int) -> Any:
        right = links[index][1](frame)
        result = compare(frame.run, links[index][0], left, right)
        if result is False or index + 1 == len(links):
            return result
        if result is True:
            return follow(frame, right, index + 1)
        rest = frame.run.perhaps(lambda _: follow(frame, right, index + 1), frame)
        return False if rest is False else UNKNOWN

    return lambda frame: follow(frame, first(frame), 0)


def _conditional(node: ast.IfExp) -> Code:
    test, yes, no = expression(node.test), expression(node.body), expression(node.orelse)

    def code(frame: Frame) -> Any:
        if (holds := truth(frame.run, test(frame))) is not None:
            return yes(frame) if holds else no(frame)
        values = [frame.run.perhaps(each, frame) for each in (yes, no)]
        return frame.run.join([each for each in values if each is not MISSING] or [UNKNOWN])

    return code


def _sequence(nodes: Sequence[ast.expr]) -> Callable[[Frame], list[Any] | None]:
    starred = [type(each) is ast.Starred for each in nodes]
    codes = [expression(each.value if type(each) is ast.Starred else each) for each in nodes]
    return sequence(codes, starred)


def _display(node: ast.List | ast.Tuple | ast.Set) -> Code:
    elements, kind = _sequence(node.elts), type(node)
    constants = [each.value for each in node.elts if type(each) is ast.Constant]
    if len(constants) == len(node.elts) < 64 and SCALARS.issuperset(map(type, constants)):
        make = {ast.List: list, ast.Tuple: tuple, ast.Set: set}[kind]
        return lambda frame: make(constants)

    def code(frame: Frame) -> Any:
        if (values := elements(frame)) is None:
            return UNKNOWN
        if kind is ast.Set:
            return native(frame.run, set, values)
        return bounded(frame.run, values if kind is ast.List else tuple(values))

    return code


def _dictionary(node: ast.Dict) -> Code:
    entries = zip(node.keys, node.values, strict=True)
    return mapping([(expression(k) if k else None, expression(v)) for k, v in entries])


def _call(node: ast.Call) -> Code:
    if type(node.func) is ast.Name and node.func.id == "super":
        return _super(node)
    positional = _sequence(node.args)
    named = _keywords(node.keywords) if node.keywords else None
    method = node.func.attr if type(node.func) is ast.Attribute else ""
    first = expression(node.func.value if type(node.func) is ast.Attribute else node.func)

    def code(frame: Frame) -> Any:
        run = frame.run
        site, function = run.site, first(frame)
        if function is NOTHING and not method and only_reads(node):
            return None
        direct = method and type(function) in DATA and hasattr(function, method)
        owner = function
        if method and not direct:
            function = attribute(run, owner, method)
        args, keywords = positional(frame), named(frame) if named else {}
        run.site = site
        spread = args is None or type(keywords) is Unknown
        if (spread or type(function) is Unknown) and is_own_code(run, function, owner, method):
            run.skip(method or getattr(node.func, "id", "a function"))
            run.hand_over(owner.instance if type(owner) is Super else owner)
        if args is None or spread:
            return run.unknown(function, args, keywords)
        if direct:
            return call_method(run, function, method, args, keywords)
        return call(run, function, args, keywords)

    return code


def _keywords(nodes: list[ast.keyword]) -> Code:
    codes = [(each.arg, expression(each.value)) for each in nodes]
    if all(each.arg for each in nodes):
        return lambda frame: {name: code(frame) for name, code in codes}
    return mapping([(_constant(ast.Constant(k)) if k else None, code) for k, code in codes])


def _super(node: ast.Call) -> Code:
    given = [expression(each) for each in node.args]

    def code(frame: Frame) -> Any:
        owner, instance, function = None, None, frame.function
        if len(given) == 2:
            owner, instance = (each(frame) for each in given)
        elif function and function.names:
            owner, instance = function.owner, frame.vars.get(function.names[0])
        if type(owner) is not Class or not hasattr(instance, "attrs"):
            return frame.run.unknown(instance)
        return Super(owner, instance)

    return code


def _joined(node: ast.JoinedStr) -> Code:
    pieces = [expression(each) for each in node.values]
    return lambda frame: concatenated(frame.run, [each(frame) for each in pieces])


def _field(node: ast.FormattedValue) -> Code:
    value, spec = expression(node.value), node.format_spec and expression(node.format_spec)
    conversion = chr(node.conversion) if node.conversion > 0 else None
    return lambda frame: formatted(frame.run, value(frame), conversion, spec(frame) if spec else "")


def _walrus(node: ast.NamedExpr) -> Code:
    source = expression(node.value)

    def code(frame: Frame) -> Any:
        value = source(frame)
        while frame.inline and frame.outer:
            frame = frame.outer
        assign(frame, node.target.id, value)
        return value

    return code


def function(node: ast.FunctionDef | ast.Lambda, body: Code) -> Code:
    spec = node.args
    names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    given = [
        *zip(names[len(names) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip((each.arg for each in spec.kwonlyargs), spec.kw_defaults, strict=True),
    ]
    defaults = {name: expression(each) for name, each in given if each}

    def code(frame: Frame) -> Function:
        values = {name: each(frame) for name, each in defaults.items()}
        outer = frame.outer if frame.in_class and frame.outer else frame
        kept: Frame | None = outer
        while kept:
            kept.kept, kept = True, kept.outer
        return Function(node, body, outer, values)

    return code


def _lambda(node: ast.Lambda) -> Code:
    value = expression(node.body)

    def body(frame: Frame) -> int:
        frame.run.spend(1)
        frame.results.append(value(frame))
        return RETURN

    return function(node, body)


def _comprehension(node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Code:
    from specgen.python.loops import comprehension  # It compiles expressions in its turn.

    return comprehension(node)


_BUILDERS: dict[type[ast.AST], Callable[[Any], Code]] = {
    ast.Constant: _constant, ast.Name: _name, ast.Attribute: _attribute, ast.Slice: _slice,
    ast.Subscript: _subscript, ast.BinOp: _binary, ast.UnaryOp: _unary, ast.BoolOp: _boolean,
    ast.Compare: _compare, ast.IfExp: _conditional, ast.List: _display, ast.Tuple: _display,
    ast.Set: _display, ast.Dict: _dictionary, ast.Call: _call, ast.JoinedStr: _joined,
    ast.FormattedValue: _field, ast.NamedExpr: _walrus, ast.Lambda: _lambda,
    ast.ListComp: _comprehension, ast.SetComp: _comprehension, ast.DictComp: _comprehension,
    ast.GeneratorExp: _comprehension,
}  # fmt: skip

"""Questions that the syntax tree alone answers."""

from __future__ import annotations

import ast
from functools import lru_cache


def is_docstring(node: ast.stmt) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def has_yield(node: ast.AST) -> bool:
    inside = () if type(node) is ast.FunctionDef else ast.iter_child_nodes(node)
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(has_yield, inside))


def is_plain_generator(node: ast.FunctionDef) -> bool:
    """Whether it surely ends, and takes nothing from its consumer."""
    inside = list(ast.walk(node))
    yields = sum(type(each) in (ast.Yield, ast.YieldFrom) for each in inside)
    alone = sum(type(each) is ast.Expr and type(each.value) is ast.Yield for each in inside)
    others = (each for each in inside if type(each) in (ast.While, ast.Try, ast.With))
    return yields == alone and not node.decorator_list and not any(others)


def only_raises(handler: ast.ExceptHandler) -> bool:
    exits = (
        each for each in ast.walk(handler) if type(each) in (ast.Return, ast.Continue, ast.Break)
    )
    return type(handler.body[-1]) is ast.Raise and not any(exits)


def qualifier(annotation: ast.expr) -> str:
    head = annotation.value if type(annotation) is ast.Subscript else annotation
    return str(getattr(head, "id", "") or getattr(head, "attr", ""))


@lru_cache(maxsize=4096)
def only_reads(node: ast.Call) -> bool:
    """Whether its arguments change nothing, so that they need not be worked out to be printed."""
    inside = (each for each in ast.walk(node) if each is not node)
    return not any(
        type(each) is ast.NamedExpr
        or (type(each) is ast.Call and getattr(each.func, "attr", "") != "format")
        for each in inside
    )

"""A recipe's `products`, flat or nested to any depth, as a list of points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import NamedTuple

from specgen import limits
from specgen.diagnostics import Span, SpecgenError
from specgen.load.nodes import ListNode, MapNode, Node, Scalar, elements, is_null

_STRUCTURE = ("products", "exclude")
_MAPPING_VALUED = ("args", "artifacts")

Choice = dict[str, Node]


class Misshapen(SpecgenError):
    """The recipe cannot be expanded. Its schema can say why in better words."""

    def __init__(self, node: Node) -> None:
        super().__init__("this is not what a recipe holds here", node.span, rule="invalid-shape")


class Row(NamedTuple):
    """An innermost entry, with the axes and exclusions of the entries around it."""

    span: Span
    axes: Mapping[str, list[Choice]]
    excludes: tuple[MapNode, ...]


class Point(NamedTuple):
    row: Span
    values: Choice
    args: tuple[MapNode, ...]
    """Outermost first: unlike other keys, `args` add up."""


class Matrix(NamedTuple):
    points: list[Point]
    idle_excludes: list[MapNode]


def expand_matrix(root: MapNode) -> Matrix:
    rows = list(_rows(root.get("products"), Row(root.span, {}, ()), depth=0))
    count = 0
    for row in rows:
        count += prod(map(len, row.axes.values()))
        if count > limits.JOBS_PER_RECIPE:
            message = f"the matrix has more than the limit of {limits.JOBS_PER_RECIPE:,} jobs"
            raise SpecgenError(message, row.span, rule="over-limit")
    defaults = root.mapping("spec").values
    idle = {id(rule): rule for row in rows for rule in row.excludes}
    points = []
    for row in rows:
        for choices in product(*row.axes.values()):
            values = {key: node for choice in choices for key, node in choice.items()}
            hits = [rule for rule in row.excludes if _matches(rule, defaults | values)]
            for rule in hits:
                idle.pop(id(rule), None)
            if not hits:
                layers = (c["args"] for c in choices if "args" in c) if "args" in values else ()
                args = tuple(layer for layer in layers if isinstance(layer, MapNode))
                points.append(Point(row.span, values, args))
    return Matrix(points, list(idle.values()))


def _rows(products: Node | None, outer: Row, depth: int) -> Iterator[Row]:
    for entry in elements(products):
        if not isinstance(entry, MapNode):
            raise Misshapen(entry)
        axes = dict(outer.axes)
        for key, node in entry.values.items():
            if key not in _STRUCTURE:
                axes[f"args at {depth}" if key == "args" else key] = _choices(key, node)
        excludes = []
        for rule in elements(entry.get("exclude")):
            if not isinstance(rule, MapNode) or not rule.values:
                raise Misshapen(rule)
            excludes.append(rule)
        row = Row(entry.span, axes, (*outer.excludes, *excludes))
        if "products" in entry.values:
            yield from _rows(entry.get("products"), row, depth + 1)
        else:
            yield row


def _choices(key: str, node: Node) -> list[Choice]:
    if key == "cadence":
        return [{key: node}]
    if is_null(node):
        raise Misshapen(node)
    choices = []
    for item in elements(node):
        if isinstance(item, ListNode):
            raise Misshapen(item)
        if isinstance(item, MapNode) and key not in _MAPPING_VALUED:
            if item is node and list(item.data.values()) == [None]:
                raise Misshapen(item)  # an unquoted "{placeholder}"
            choices.append(item.values)
        else:
            choices.append({key: item})
    return choices


def _matches(rule: MapNode, values: Choice) -> bool:
    return all(
        isinstance(node := values.get(key), Scalar) and node.text in rule.texts(key)
        for key in rule.values
    )

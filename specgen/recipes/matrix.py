"""A recipe's `products`, flat or nested to any depth, as a list of points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import nearest
from specgen.files.nodes import ListNode, MapNode, Node, Scalar, elements, is_null
from specgen.recipes.ids import ATTRIBUTES, IDENTITY

_STRUCTURE = ("products", "exclude")
_MAPPING_VALUED = ("args", "artifacts")
_NULLABLE = ("model_config", "golden")

Choice = dict[str, Node]


class WrongShape(SpecgenError):
    """The recipe cannot be expanded. Its schema can say why in better words."""

    def __init__(self, node: Node) -> None:
        super().__init__("this is not what a recipe holds here", node.span, rule="invalid-shape")


class Row(NamedTuple):
    """An innermost entry, with the axes and exclusions of the entries around it."""

    span: Span
    axes: Mapping[str, list[Choice]]
    excludes: tuple[MapNode, ...]
    weight: int
    """The most values that one of its jobs holds or is tested against."""
    unnamed: frozenset[str] = frozenset()
    """The axes that vary only in keys that no id shows, such as `args`."""
    covered: bool = False
    """It is one job that `cover` chose."""


class Point(NamedTuple):
    row: Row
    values: Choice
    args: tuple[MapNode, ...]
    """Outermost first: unlike other keys, `args` add up."""
    choices: Sequence[Choice]


class Matrix(NamedTuple):
    points: list[Point]
    unused_excludes: list[MapNode]


def expand_matrix(root: MapNode, thin: Callable[[Row], Iterable[Row]] | None = None) -> Matrix:
    """Expand `products` into points. `thin` gives the rows that replace each innermost one."""
    spec = root.mapping("spec")
    entries = _rows(root.get("products"), Row(root.span, {}, (), _weight(spec)), 0)
    if thin:
        entries = ((each, last) for row, last in entries for each in (thin(row) if last else [row]))
    rows = list(_bounded(entries))
    defaults = spec.values
    unused = {id(rule): rule for row in rows for rule in row.excludes}
    points = []
    for row in rows:
        for choices in product(*row.axes.values()):
            point = point_of(row, choices)
            if row.excludes:
                merged = defaults | point.values
                if hits := [rule for rule in row.excludes if _excludes(rule, merged)]:
                    for rule in hits:
                        unused.pop(id(rule), None)
                    continue
            points.append(point)
    return Matrix(points, list(unused.values()))


def point_of(row: Row, choices: Sequence[Choice]) -> Point:
    values = {key: node for choice in choices for key, node in choice.items()}
    args: tuple[MapNode, ...] = ()
    if "args" in values:
        args = tuple(layer for c in choices if isinstance(layer := c.get("args"), MapNode))
    return Point(row, values, args, choices)


def _bounded(entries: Iterator[tuple[Row, bool]]) -> Iterator[Row]:
    """The innermost entries. Each is counted before the next is built."""
    jobs = values = 0
    for row, innermost in entries:
        count = prod(map(len, row.axes.values())) if innermost else 0
        jobs += count
        values += max(count, 1) * row.weight
        if jobs > limits.JOBS_PER_RECIPE:
            message = f"the matrix has more than the limit of {limits.JOBS_PER_RECIPE:,} jobs"
            raise SpecgenError(message, row.span, rule="over-limit")
        if values > limits.VALUES_PER_RECIPE:
            message = f"the jobs hold more than the limit of {limits.VALUES_PER_RECIPE:,} values"
            hint = "each job counts all of `spec`, its row and its `exclude` rows; split the recipe"
            raise SpecgenError(message, row.span, hint=hint, rule="over-limit")
        if innermost:
            yield row


def _weight(node: Node) -> int:
    if isinstance(node, Scalar):
        return 1 + len(node.text) // limits.VALUE_CHARACTERS
    if isinstance(node, MapNode):
        keys = sum(map(len, node.values)) // limits.VALUE_CHARACTERS
        return 1 + keys + sum(map(_weight, node.values.values()))
    return 1 + sum(map(_weight, elements(node)))


def _rows(products: Node | None, outer: Row, depth: int) -> Iterator[tuple[Row, bool]]:
    """Every entry, and whether it is an innermost one."""
    for entry in elements(products):
        if not isinstance(entry, MapNode):
            raise WrongShape(entry)
        axes, weight, unnamed = dict(outer.axes), outer.weight, outer.unnamed
        for key, node in entry.values.items():
            if key not in _STRUCTURE:
                if key not in IDENTITY:
                    _refuse_misspelled_products(entry, key)
                choices, heaviest = _choices(key, node)
                name = f"args at {depth}" if key == "args" else key
                axes[name] = choices
                if len(choices) > 1 and choices[0].keys() <= ATTRIBUTES:
                    unnamed |= {name}
                elif unnamed:
                    unnamed -= {name}
                weight += heaviest
        excludes = []
        for rule in elements(entry.get("exclude")):
            if not isinstance(rule, MapNode) or not rule.values:
                raise WrongShape(rule)
            excludes.append(rule)
            weight += _weight(rule)
        row = Row(entry.span, axes, (*outer.excludes, *excludes), weight, unnamed)
        innermost = "products" not in entry.values
        yield row, innermost
        if not innermost:
            yield from _rows(entry.get("products"), row, depth + 1)


def _refuse_misspelled_products(entry: MapNode, key: str) -> None:
    """Refuse a misspelled `products`. Its rows would be read as values that vary together."""
    if key[:1] in "pP" and "products" not in entry.values:
        rows = any(isinstance(item, MapNode) for item in elements(entry.values[key]))
        if rows and nearest(key, ["products"], 0.85):
            span, hint = entry.keys[key].span, "did you mean 'products'?"
            raise SpecgenError(f"unknown key `{key}`", span, hint=hint, rule="unknown-key")


def _choices(key: str, node: Node) -> tuple[list[Choice], int]:
    """The values of an axis, and the weight of the heaviest."""
    if key == "cadence":
        return [{key: node}], _weight(node)
    if not isinstance(node, ListNode) and is_null(node) and key not in _NULLABLE:
        raise WrongShape(node)
    choices: list[Choice] = []
    heaviest = 1
    for item in elements(node):
        if type(item) is Scalar and len(item.text) < limits.VALUE_CHARACTERS:
            choices.append({key: item})
            continue
        if isinstance(item, ListNode):
            raise WrongShape(item)
        if isinstance(item, MapNode) and key not in _MAPPING_VALUED:
            if item is node and list(item.data.values()) == [None]:
                raise WrongShape(item)  # an unquoted "{placeholder}"
            choices.append(item.values)
        else:
            choices.append({key: item})
        if (weight := _weight(item)) > heaviest:
            heaviest = weight
    return choices, heaviest


def _excludes(rule: MapNode, values: Choice) -> bool:
    return all(matches(rule, key, values) for key in rule.values)


def matches(rule: MapNode, key: str, values: Choice) -> bool:
    """Whether one key of an `exclude` entry matches."""
    return isinstance(node := values.get(key), Scalar) and node.text in rule.texts(key)

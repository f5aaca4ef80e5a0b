"""The rows of a recipe with `cover`, as the matrices that are to be covered."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.files.nodes import MapNode, Node, Scalar, elements
from specgen.files.yaml import parse_yaml
from specgen.recipes.ids import ATTRIBUTES, IDENTITY
from specgen.recipes.matrix import Choice, Row, matches

STRENGTHS = {"pairs": 2, "triples": 3}
Labels = dict[str, str]
"""A value for each of some axes, as `label` writes it."""
Exclusion = dict[str, set[str]]
"""It leaves out a combination that has one of these values on each of these axes."""


class Sweep(NamedTuple):
    """A row in one place: with one test case, scope, environment and platform."""

    row: Row
    where: Labels
    axes: Mapping[str, Mapping[str, Choice]]
    """The other axes, with their values by label. One with a single value may grow later."""

    @property
    def varied(self) -> list[str]:
        return [name for name, values in self.axes.items() if len(values) > 1]

    def narrowed(self, combination: Labels) -> Row:
        """The row of just one job."""
        chosen = {name: [self.axes[name][value]] for name, value in combination.items()}
        return self.row._replace(axes={**self.row.axes, **chosen})

    def exclusions(self, spec: MapNode) -> Iterator[tuple[MapNode, Exclusion]]:
        """Each `exclude` that matches a combination here, in terms of the varied axes."""
        for rule in self.row.excludes:
            for ways in product(*(self._ways(rule, key, spec) for key in rule.values)):
                found: Exclusion = {}
                for name, values in (part for way in ways for part in way.items()):
                    found[name] = found.get(name, values) & values
                if all(found.values()):
                    yield rule, {n: v for n, v in found.items() if len(v) < len(self._values(n))}

    def _ways(self, rule: MapNode, key: str, spec: MapNode) -> Iterator[Exclusion]:
        """Yield the ways in which `key` can match. If several axes set it, the last one wins."""
        silent: Exclusion = {}
        for name in reversed(list(self.row.axes)):
            values = self._values(name)
            if any(key in choice for choice in values.values()):
                yield silent | {name: {v for v, each in values.items() if matches(rule, key, each)}}
                silent[name] = {value for value, choice in values.items() if key not in choice}
                if not silent[name]:
                    return
        if matches(rule, key, spec.values):
            yield silent

    def _values(self, name: str) -> Mapping[str, Choice]:
        return self.axes.get(name) or {"": self.row.axes[name][0]}


class Splitter:
    """Turns rows into sweeps, within the limits for one recipe."""

    def __init__(self, spec: MapNode, strength: int) -> None:
        self.spec, self.strength = spec, strength
        self._places = 0

    def sweeps(self, row: Row) -> list[Sweep] | None:
        """Return a sweep for each place of the row, or None if the row has nothing to vary."""
        places, axes = {}, {}
        for name, choices in row.axes.items():
            if any(key in choice for choice in choices for key in IDENTITY):
                places[name] = _labelled(name, choices)
            elif len(choices) != 1 or not choices[0].keys() <= ATTRIBUTES:
                axes[name] = _labelled(name, choices)
        sizes = sorted(len(values) for values in axes.values() if len(values) != 1)
        if not sizes or not sizes[0]:
            return None
        self._places += prod(map(len, places.values()))
        self._refuse_too_large(row, sizes)
        single = {name: list(each.values()) for name, each in axes.items() if len(each) == 1}
        found = []
        for labels in product(*places.values()):
            where = dict(zip(places, labels, strict=True))
            here = {name: [places[name][value]] for name, value in where.items()}
            found.append(Sweep(row._replace(axes={**row.axes, **single, **here}), where, axes))
        return found

    def _refuse_too_large(self, row: Row, sizes: Sequence[int]) -> None:
        tuples = [1, 0, 0, 0]  # The numbers of tuples with 0 to 3 values.
        for size in sizes:
            tuples[1:] = [more + size * fewer for fewer, more in pairwise(tuples)]
        for count, limit, what in (
            (len(sizes), limits.COVER_AXES, "axes in one row"),
            (sum(sizes), limits.COVER_VALUES, "values in one row"),
            (tuples[self.strength], limits.COVER_TUPLES, "pairs or triples in one row"),
            (prod(sizes[-self.strength :]), limits.COVER_JOBS, "jobs for one row"),
            (self._places, limits.COVER_PLACES, "places for its rows to run in"),
        ):
            if count > limit:
                message = f"`cover` needs {count:,} {what}, and the limit is {limit:,}"
                raise SpecgenError(message, row.span, rule="over-limit")


def _labelled(name: str, choices: Sequence[Choice]) -> dict[str, Choice]:
    """Label the choices. A mapping that sets the axis's own key has that value as its label."""
    found: dict[str, Choice] = {}
    for whole, choice in {_mapping(choice): choice for choice in choices}.items():
        short = label(choice[name]) if name in choice else whole
        found[whole if short in found else short] = choice
    return found


def label(node: Node) -> str:
    """A value as one line of YAML. Reading that line gives the same label again."""
    if isinstance(node, Scalar):
        return quoted(node.text)
    if isinstance(node, MapNode):
        return _mapping(node.values)
    return f"[{', '.join(map(label, elements(node)))}]"


def _mapping(values: Mapping[str, Node]) -> str:
    return flow({key: label(values[key]) for key in sorted(values)})


def flow(labels: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{quoted(name)}: {value}" for name, value in labels.items()) + "}"


def unquoted(value: str) -> str:
    """The text of a label for a single value. Any other label stays as it is."""
    node = parse_yaml(value, "").root if value[0] == '"' else None
    return node.text if isinstance(node, Scalar) else value


def quoted(text: str) -> str:
    if re.fullmatch(r"-{0,2}\w[\w.+/-]*", text, re.ASCII):
        return text
    escapes = {'"': '\\"', "\\": "\\\\", "\n": "\\n"}
    escaped = (escapes.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in text)
    return '"' + "".join(escaped) + '"'

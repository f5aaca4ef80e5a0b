"""The `ab` key of specgen.yaml."""

from __future__ import annotations

from specgen.ab.policy import Clause, parse_threshold
from specgen.files.nodes import MapNode, is_on
from specgen.project.settings import Settings


def read_clauses(settings: Settings) -> tuple[Clause, ...]:
    section = settings.root.mapping("ab")
    metrics = section.mapping("metrics")
    default = [_clause(None, section)] if section.get("threshold") else []
    return (*default, *(_clause(pattern, metrics.mapping(pattern)) for pattern in metrics.values))


def _clause(pattern: str | None, node: MapNode) -> Clause:
    threshold, higher = node.text("threshold"), node.text("higher_is_better")
    return Clause(
        pattern,
        None if threshold is None else parse_threshold(threshold, node.values["threshold"].span),
        None if higher is None else is_on(higher),
    )

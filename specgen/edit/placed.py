"""The jobs of one version of a recipe's text, each with the places that make it."""

from __future__ import annotations

from typing import NamedTuple

from specgen.core.diagnostics import Span
from specgen.edit.draft import Draft
from specgen.edit.outline import Outline
from specgen.files.nodes import MapNode
from specgen.files.yaml import Extent, parse_yaml
from specgen.recipes.job import Job
from specgen.recipes.matrix import expand_matrix


class PlacedJob(NamedTuple):
    job: Job
    row: Extent
    """Its innermost entry."""
    places: list[int]
    """Where its row, and its value on each axis, are written."""

    def uses(self, part: Extent) -> bool:
        return any(part.start <= at < part.end for at in self.places)


def placed_jobs(draft: Draft, outline: Outline) -> list[PlacedJob]:
    """Put the outline in the draft, and expand it."""
    root = parse_yaml(outline.text, outline.path).root
    assert isinstance(root, MapNode)
    if cover := root.get("cover"):
        raise outline.refusal(outline.offset(cover.span), "`cover` chooses this recipe's jobs")
    draft.put(outline)
    jobs = draft.suite([outline.path]).recipes[outline.path].jobs
    rows: dict[Span, Extent] = {}
    placed = []
    for job, point in zip(jobs, expand_matrix(root).points, strict=True):
        span = point.row.span
        if span not in rows:
            at = outline.offset(span)
            rows[span] = [each for each in outline.around(at) if each.kind == "mapping"][-1]
        spans = [span, *(node.span for choice in point.choices for node in choice.values())]
        placed.append(PlacedJob(job, rows[span], list(map(outline.offset, spans))))
    return placed

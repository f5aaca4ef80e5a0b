"""Finds what a recipe's comments say about a disabled job."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from specgen.edit import rows
from specgen.edit.outline import Outline
from specgen.files.yaml import Extent
from specgen.recipes.job import Job
from specgen.suite.suite import Suite

_NO_REMARK = re.compile(rf"- |[\w-]+:( \[|$)|.*#$|\W*$|{rows.CONTINUED}")
"""YAML that is commented out, a line of a banner, or the mark of a split row."""


def comments(suite: Suite, jobs: Sequence[Job]) -> dict[str, str]:
    """By job id: the comments in and above the job's row, or else those of the entry around it."""
    paths = {job.recipe for job in jobs}
    outlines = {path: Outline(path, suite.recipes[path].document.text + "\n") for path in paths}
    found = {}
    for job in jobs:
        outline, span = outlines[job.recipe], job.origin("scope")
        if span.path == job.recipe:
            around = [e for e in outline.around(outline.offset(span)) if e.kind == "mapping"]
            texts = (" ".join(_of_entry(outline, each, job)) for each in around[:0:-1])
            found[job.id] = next(filter(None, texts), "")
    return found


def _of_entry(outline: Outline, entry: Extent, job: Job) -> Iterator[str]:
    text, start = outline.text, outline.line_start(entry.start)
    while start and text[outline.line_start(start - 1) : start].lstrip(" ").startswith("#"):
        start = outline.line_start(start - 1)
    inner = next(rows.entries(entry), None)
    end = outline.line_end(entry.end)
    if inner:  # Comments above the first row are about that row.
        end = outline.line_end(next(k.end for k, _ in entry.pairs() if k.text == "products"))
    for match in outline.comments(start, end):
        said = match[0].lstrip("#").strip()
        if reason := rows.REASON.fullmatch(match[0]):
            if any(scope.split()[0] in str(job.scope) for scope in reason["scopes"].split(", ")):
                yield reason["reason"]
        elif not _NO_REMARK.match(said):
            yield said

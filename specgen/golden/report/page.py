"""One HTML page of jobs or goldens with their curves. It needs no other file and no script."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from specgen.golden.compare.verdict import Curve
from specgen.golden.report.chart import chart
from specgen.output.blocks import Block
from specgen.output.html import as_html

Tone = Literal["fail", "warn", "pass", "plain"]
OPEN_ENTRIES = 10
_INDEX_METRICS = 6


class Figure(NamedTuple):
    """One metric."""

    name: str
    tone: Tone
    tag: str
    text: str
    cell: str
    """A word or number for the index."""
    details: Sequence[str] = ()
    curve: Curve | None = None


class PageEntry(NamedTuple):
    """One job or golden."""

    name: str
    tone: Tone
    tag: str
    text: str
    about: Sequence[str] = ()
    notes: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    log: str | None = None


class Page(NamedTuple):
    title: str
    headline: str
    groups: Sequence[tuple[str, Sequence[PageEntry]]]
    """Each under its heading."""
    sides: tuple[str, str]
    """What the key calls the two curves."""
    index_caption: str
    blocks: Sequence[Block] = ()
    """They stand above the index."""


def render_page(page: Page) -> str:
    from markupsafe import Markup

    entries = [entry for _, group in page.groups for entry in group]
    figures = [figure for entry in entries for figure in entry.figures]
    failed = [entry for entry in entries if entry.tone == "fail"]
    counts = Counter(figure.name for figure in figures)
    folders = [entry.name.rpartition("/")[0] for entry in entries]
    relative = folders and not any(each.startswith("/") for each in folders)
    folder = os.path.commonpath(folders) if relative else ""
    return as_html(
        page.title,
        page.headline,
        page.blocks,
        Path(__file__).parent / "templates/report.html.j2",
        page=page,
        entries=entries,
        anchors={entry.name: f"entry-{number}" for number, entry in enumerate(entries, 1)},
        columns=[name for name, _ in counts.most_common(_INDEX_METRICS)],
        folder=f"{folder}/" if folder else "",
        opened={each.name for each in (entries if len(entries) <= 3 else failed[:OPEN_ENTRIES])},
        curves=[figure.curve for figure in figures if figure.curve],
        chart=lambda curve: Markup(chart(curve)),
    )

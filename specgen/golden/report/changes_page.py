"""The HTML page of `golden diff`."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.core.wording import listing
from specgen.golden.compare.verdict import percent
from specgen.golden.report import summary
from specgen.golden.report.changes import both_versions, file_remarks, headline
from specgen.golden.report.page import Figure, Page, PageEntry, Tone, render_page
from specgen.golden.update.history import GoldenChange
from specgen.golden.update.shift import Shift

_GROUPS: Sequence[tuple[str, Tone]] = (
    ("With a warning", "fail"),
    ("Beyond tolerance", "fail"),
    ("Added, removed or renamed", "warn"),
    ("Other changes", "pass"),
    ("Same values", "plain"),
)


def changes_page(found: Sequence[GoldenChange]) -> str:
    entries: list[list[PageEntry]] = [[] for _ in _GROUPS]
    for change in sorted(found, key=_size, reverse=True):
        fits = (change.warnings, change.beyond, change.label != "changed", not change.same_values)
        group = next((index for index, holds in enumerate(fits) if holds), len(fits))
        entries[group].append(_entry(change, _GROUPS[group][1]))
    page = Page(
        "Changes to golden values",
        headline(found),
        [(heading, group) for (heading, _), group in zip(_GROUPS, entries, strict=True)],
        ("old", "new"),
        "The average size of each metric's move.",
        summary.summary_blocks(both_versions(found)),
    )
    return render_page(page)


def _size(change: GoldenChange) -> float:
    return max((shift.size for shift in change.shifts if shift.compared), default=0)


def _entry(change: GoldenChange, tone: Tone) -> PageEntry:
    moved = [shift for shift in change.shifts if shift.state != "unchanged"]
    moved.sort(key=lambda shift: shift.state != "beyond tolerance")
    same = [shift.metric for shift in change.shifts if shift.state == "unchanged"]
    notes = [f"Unchanged: {listing(same)}"] if same else []
    about = [listing(change.jobs, 4)] if change.jobs else []
    figures = [_figure(shift)._replace(curve=change.curves.get(shift.metric)) for shift in moved]
    text = "; ".join([*change.warnings, *file_remarks(change)])
    tag = "warning" if change.warnings else "beyond" if change.beyond else change.label
    return PageEntry(change.path, tone, tag, text, about, notes, figures)


def _figure(shift: Shift) -> Figure:
    tone: Tone = "pass" if shift.compared else "warn" if shift.large_and_not_compared else "plain"
    if shift.state == "beyond tolerance":
        tone = "fail"
    facts = {"changed": shift.counts, "mean": shift.cells()[2], "largest": shift.largest}
    details = ["; ".join(f"{name} {value}" for name, value in facts.items() if value)]
    cell = percent(shift.size).removeprefix("+") if shift.size else shift.counts
    return Figure(shift.metric, tone, shift.state, "", cell, details)

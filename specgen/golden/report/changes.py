"""What `golden diff` and `golden log` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from specgen.core.wording import listing, plural
from specgen.golden.report import summary
from specgen.golden.update.history import GoldenChange
from specgen.golden.update.log import Revision
from specgen.golden.update.shift import COLUMNS, Shift
from specgen.output.blocks import (
    Block,
    Bullets,
    Paragraph,
    Section,
    Table,
    as_text,
    grouped_bullets,
)
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint


def headline(found: Sequence[GoldenChange]) -> str:
    if not found:
        return "no golden differs"
    counts = Counter(change.label for change in found)
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()))
    extras = {
        "beyond tolerance": sum(change.beyond for change in found),
        "with a warning": sum(bool(change.warnings) for change in found),
        "with the same values": sum(change.same_values for change in found),
    }
    counted = (f"{count:,} {words}" for words, count in extras.items() if count)
    return "; ".join([f"{plural(len(found), 'golden')}: {states}", *counted])


def both_versions(found: Sequence[GoldenChange]) -> list[tuple[str, Sequence[Shift]]]:
    return [(change.path, change.shifts) for change in found if change.state == "changed"]


def file_remarks(change: GoldenChange) -> list[str]:
    remarks = {
        f"was {change.old_path}": change.old_path,
        "no job reads it": not change.jobs,
        "no metric differs": change.same_values,
    }
    return [words for words, holds in remarks.items() if holds]


def _title(change: GoldenChange) -> str:
    remarks = file_remarks(change)
    return f"{change.path} ({'; '.join(remarks)})" if remarks else change.path


def changes_text(found: Sequence[GoldenChange], paint: Paint, *, verbose: bool = False) -> str:
    several = len(found) > 1
    blocks = summary.summary_blocks(both_versions(found), verbose=verbose) if several else []
    if verbose or len(found) <= summary.FILES_IN_FULL:
        blocks += map(_file, found)
    else:
        blocks += [*_notable(found), summary.MORE_HINT]
    return summary.with_headline(headline(found), blocks, paint, opens=several)


def changes_markdown(found: Sequence[GoldenChange]) -> str:
    blocks: list[Block] = [Paragraph(headline(found), "bold")]
    if len(found) > 1:
        blocks += summary.summary_blocks(both_versions(found))
    rows = []
    for change in sorted(found, key=lambda change: change.same_values and not change.warnings):
        cells = [("", "", "", "", f"warning: {warning}") for warning in change.warnings]
        moved = [shift.cells() for shift in change.shifts if shift.state != "unchanged"]
        for index, row in enumerate([*cells, *moved] or [("", "", "", "", change.label)]):
            rows.append(("" if index else _title(change), *row))
    files: list[Block] = [Table(("Golden", *COLUMNS), rows)] if rows else []
    if len(found) > summary.FILES_IN_FULL:
        files = [Section("Each file", files, folded=True)]
    return as_markdown([*blocks, *files])


def _file(change: GoldenChange) -> Section:
    return Section(f"{change.label} {_title(change)}", _details(change))


def _details(change: GoldenChange) -> list[Block]:
    warnings = [Paragraph(f"warning: {each}", "yellow") for each in change.warnings]
    return [*warnings, *summary.shift_blocks(change.shifts)]


def _notable(found: Sequence[GoldenChange]) -> list[Bullets]:
    warned = ((f"warning: {each}", change.path) for change in found for each in change.warnings)
    notable = [("beyond tolerance:", _with_metrics(change)) for change in found if change.beyond]
    notable += [(f"{each.label}:", _title(each)) for each in found if each.label != "changed"]
    return grouped_bullets(warned, "yellow") + grouped_bullets(notable, "bold", summary.PATHS_SHOWN)


def _with_metrics(change: GoldenChange) -> str:
    beyond = (shift.metric for shift in change.shifts if shift.state == "beyond tolerance")
    return f"{change.path} ({listing(beyond, 4)})"


def changes_record(found: Sequence[GoldenChange]) -> dict[str, Any]:
    return {"files": [change.record() for change in found]}


def log_text(found: Sequence[Revision], paint: Paint) -> str:
    sections = []
    for commit, change in found:
        blocks: list[Block] = []
        if change.old_path:
            blocks.append(Paragraph(f"renamed from {change.old_path}"))
        elif change.state != "changed":
            blocks.append(Paragraph(f"{change.state} {change.path}"))
            change = change._replace(shifts=())
        title = f"{commit.id[:10]} {commit.date} {commit.subject}"
        sections.append(Section(title, [*blocks, *_details(change)]))
    return as_text(sections, paint)


def log_record(found: Sequence[Revision]) -> dict[str, Any]:
    return {"commits": [revision.record() for revision in found]}

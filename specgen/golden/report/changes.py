"""What `golden diff` and `golden log` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from specgen.core import limits
from specgen.core.wording import listing, plural, printable
from specgen.golden.report import summary
from specgen.golden.update.history import Change
from specgen.golden.update.log import Revision
from specgen.golden.update.shift import COLUMNS, Shift
from specgen.output.markdown import markdown_table, markdown_text
from specgen.output.terminal import Paint

_PATHS_SHOWN = 5


def headline(found: Sequence[Change]) -> str:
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


def both_versions(found: Sequence[Change]) -> list[tuple[str, Sequence[Shift]]]:
    return [(change.path, change.shifts) for change in found if change.state == "changed"]


def file_remarks(change: Change) -> list[str]:
    remarks = {
        f"was {change.old_path}": change.old_path,
        "no job reads it": not change.jobs,
        "no metric differs": change.same_values,
    }
    return [words for words, holds in remarks.items() if holds]


def _title(change: Change) -> str:
    remarks = file_remarks(change)
    return f"{change.path} ({'; '.join(remarks)})" if remarks else change.path


def changes_text(found: Sequence[Change], paint: Paint, *, verbose: bool = False) -> str:
    several = len(found) > 1
    lines = summary.summary_lines(both_versions(found), paint, verbose=verbose) if several else []
    if verbose or len(found) <= summary.FILES_IN_FULL:
        for change in found:
            lines.append(f"{paint(change.label, 'bold')} {printable(_title(change))}")
            lines += [*_details(change, paint), ""]
    else:
        lines += [*_needing_a_look(found, paint), paint(summary.MORE_HINT, "dim")]
    return summary.framed(paint(headline(found), "bold"), lines, opens=several)


def _details(change: Change, paint: Paint) -> list[str]:
    warnings = [f"  {paint('warning', 'yellow')}: {printable(each)}" for each in change.warnings]
    return [*warnings, *summary.shift_lines(change.shifts, paint)]


def _needing_a_look(found: Sequence[Change], paint: Paint) -> list[str]:
    lines = []
    warned = ((warning, change.path) for change in found for warning in change.warnings)
    for warning, paths in summary.grouped(warned).items():
        lines += summary.path_lines(f"{paint('warning', 'yellow')}: {printable(warning)}", paths)
    notable = [("beyond tolerance", _with_metrics(change)) for change in found if change.beyond]
    notable += [(change.label, _title(change)) for change in found if change.label != "changed"]
    for heading, paths in summary.grouped(notable).items():
        lines += summary.path_lines(paint(f"{heading}:", "bold"), paths, _PATHS_SHOWN)
    return lines


def _with_metrics(change: Change) -> str:
    beyond = (shift.metric for shift in change.shifts if shift.state == "beyond tolerance")
    return f"{change.path} ({listing(beyond, 4)})"


def changes_record(found: Sequence[Change]) -> dict[str, Any]:
    return {"files": [change.record() for change in found]}


def changes_markdown(found: Sequence[Change]) -> str:
    lines, room = [f"**{headline(found)}**"], limits.MARKDOWN_CHARACTERS // 10
    if len(found) > 1:
        if metrics := summary.summarise(both_versions(found)):
            lines += _table(summary.COUNT_COLUMNS, [each.counts() for each in metrics], room)
            lines += _table(summary.WORST_COLUMNS, [each.worst() for each in metrics], room)
        for remark in summary.remarks(both_versions(found)):
            lines += ["", markdown_text(remark[: room // 10])]
    rows = []
    for change in sorted(found, key=lambda change: change.same_values and not change.warnings):
        cells = [("", "", "", "", f"warning: {warning}") for warning in change.warnings]
        moved = [shift.cells() for shift in change.shifts if shift.state != "unchanged"]
        for index, row in enumerate([*cells, *moved] or [("", "", "", "", change.label)]):
            rows.append(("" if index else _title(change), *row))
    files = _table(("Golden", *COLUMNS), rows, room * 7) if rows else []
    if len(found) > summary.FILES_IN_FULL:
        files = ["", "<details><summary>Each file</summary>", *files, "", "</details>"]
    return "\n".join([*lines, *files])


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[str]:
    header = [markdown_text(column.capitalize()) for column in columns]
    return ["", *markdown_table(header, rows, room)]


def log_text(found: Sequence[Revision], paint: Paint) -> str:
    lines = []
    for commit, change in found:
        lines.append(f"{paint(commit.id[:10], 'yellow')} {commit.date} {printable(commit.subject)}")
        if change.old_path:
            lines.append(printable(f"  renamed from {change.old_path}"))
        elif change.state != "changed":
            lines.append(printable(f"  {change.state} {change.path}"))
            change = change._replace(shifts=())
        lines += [*_details(change, paint), ""]
    return "\n".join(lines)


def log_record(found: Sequence[Revision]) -> dict[str, Any]:
    return {"commits": [revision.record() for revision in found]}

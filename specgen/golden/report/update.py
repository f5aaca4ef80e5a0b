"""What `golden update`, `diff` and `calibrate` print."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from specgen.core import limits
from specgen.core.wording import listing, plural, printable
from specgen.golden.report.unused import unused_lines
from specgen.golden.update.calibrate import Spread, widest
from specgen.golden.update.history import Change
from specgen.golden.update.plan import Refresh
from specgen.golden.update.shift import COLUMNS, Shift
from specgen.output.markdown import markdown_table
from specgen.output.terminal import Paint, table

_COLOURS = {"create": "green", "update": "green", "refused": "red"}
_SIBLINGS_SHOWN = 5


def _shift_lines(found: Sequence[Shift], paint: Paint) -> list[str]:
    rows = [shift.cells() for shift in found if shift.state != "unchanged"]
    lines = table(COLUMNS, rows, right=("MEAN",), paint=paint) if rows else []
    if same := [shift.metric for shift in found if shift.state == "unchanged"]:
        lines.append(printable(f"unchanged: {listing(same)}"))
    return [f"  {line}" for line in lines]


def refresh_text(refresh: Refresh, paint: Paint) -> str:
    lines = []
    for proposal in refresh.proposals:
        if proposal.action in _COLOURS:
            action = paint(proposal.action, _COLOURS[proposal.action])
            lines.append(f"{action} {printable(proposal.path or proposal.job.id)}")
            lines += [f"  {printable(proposal.reason)}"] * bool(proposal.reason)
            lines += [*_shift_lines(proposal.shifts, paint), ""]
    lines += unused_lines(refresh.unused)
    for place, paths in refresh.siblings.items():
        lines.append(paint(printable(f"not refreshed, {place}:"), "yellow"))
        lines += [f"  {printable(path)}" for path in paths[:_SIBLINGS_SHOWN]]
        lines += [f"  and {len(paths) - _SIBLINGS_SHOWN:,} more"] * (len(paths) > _SIBLINGS_SHOWN)
    counts = Counter(proposal.action for proposal in refresh.proposals)
    words = {"create": "to create", "update": "to update", "passing": "passing and left alone"}
    parts = [f"{count:,} {words.get(action, action)}" for action, count in counts.items()]
    closing = f"{plural(len(refresh.proposals), 'golden')}" + f": {', '.join(parts)}" * bool(parts)
    if refresh.without_results:
        closing += f"; {plural(len(refresh.without_results), 'job')} without results"
    if not refresh.proposals:
        unread = list(refresh.without_golden.items())[:_SIBLINGS_SHOWN]
        lines += [printable(f"{job} reads no golden, because {why}") for job, why in unread]
    return "\n".join([*lines, *[""] * bool(refresh.siblings), paint(closing, "bold")])


def refresh_record(refresh: Refresh) -> dict[str, Any]:
    files = [
        {
            "path": proposal.path,
            "job": proposal.job.id,
            "action": proposal.action,
            "reason": proposal.reason,
            "written": proposal.writes and proposal.path in refresh.written,
            "metrics": [shift.record() for shift in proposal.shifts],
        }
        for proposal in refresh.proposals
    ]
    return {
        "files": files,
        "not_refreshed": sorted({path for paths in refresh.siblings.values() for path in paths}),
        "without_results": [job.id for job in refresh.without_results],
        "unused": [each.record() for each in refresh.unused],
    }


def _changes_summary(found: Sequence[Change]) -> str:
    if not found:
        return "no golden differs"
    counts = Counter(change.state for change in found)
    parts = [f"{count:,} {state}" for state, count in sorted(counts.items())]
    beyond, warned = sum(c.beyond for c in found), sum(bool(c.warnings) for c in found)
    return (
        f"{plural(len(found), 'golden')}: {', '.join(parts)}"
        + f"; {beyond:,} beyond tolerance" * bool(beyond)
        + f"; {warned:,} with a warning" * bool(warned)
    )


def _title(change: Change) -> str:
    still = change.shifts and all(shift.state == "unchanged" for shift in change.shifts)
    remarks = ["no job reads it"] * (not change.jobs) + ["no metric differs"] * bool(still)
    return change.path + f" ({'; '.join(remarks)})" * bool(remarks)


def changes_text(found: Sequence[Change], paint: Paint) -> str:
    lines = []
    for change in found:
        lines.append(f"{paint(change.state, 'bold')} {printable(_title(change))}")
        lines += [f"  {paint('warning', 'yellow')}: {printable(each)}" for each in change.warnings]
        lines += [*_shift_lines(change.shifts, paint), ""]
    return "\n".join([*lines, paint(_changes_summary(found), "bold")])


def changes_record(found: Sequence[Change]) -> dict[str, Any]:
    return {"files": [change.record() for change in found]}


def changes_markdown(found: Sequence[Change]) -> str:
    rows = []
    for change in found:
        cells = [("", "", "", "", f"warning: {warning}") for warning in change.warnings]
        moved = [shift.cells() for shift in change.shifts if shift.state != "unchanged"]
        for index, row in enumerate([*cells, *moved] or [("", "", "", "", change.state)]):
            rows.append(("" if index else _title(change), *row))
    header = ("Golden", *(column.capitalize() for column in COLUMNS))
    body = ["", *markdown_table(header, rows, limits.MARKDOWN_CHARACTERS)] if rows else []
    return "\n".join([f"**{_changes_summary(found)}**", *body])


def _range(spread: Spread) -> str:
    parts = [f"{spread.relative * 100:.3g}%"] * bool(spread.relative)
    parts += [f"{spread.absolute:.3g} around 0"] * bool(spread.absolute)
    return ", ".join(parts) if spread.numeric else "answers differ"


def _setting(tolerance: Mapping[str, Any]) -> str:
    words = (
        f"{k}: {str(v).lower() if isinstance(v, bool) else f'{v:g}'}" for k, v in tolerance.items()
    )
    return "{" + ", ".join(words) + "}"


def spreads_text(by_job: Mapping[str, Sequence[Spread]], paint: Paint) -> str:
    if not by_job:
        return ""
    header = ("JOB", "METRIC", "RUNS", "DETERMINISTIC", "SPREAD", "TOLERANCE NOW")
    rows = [
        (
            job,
            spread.metric,
            spread.runs,
            "no" if spread.varies else "yes",
            _range(spread),
            "none" if not (now := spread.current) else "exact" if now.exact else now.band(),
        )
        for job, found in by_job.items()
        for spread in found
    ]
    start = int("" in by_job)
    lines = table(header[start:], [row[start:] for row in rows], right=("RUNS",), paint=paint)
    merged = widest(spread for found in by_job.values() for spread in found)
    entries = [
        f"  {json.dumps(s.metric)}: {_setting(s.proposal())}" for s in merged if s.proposal()
    ]
    return "\n".join(
        [*lines, *(["", "# for specgen.yaml", "metrics:", *entries] if entries else [])]
    )


def spreads_record(by_job: Mapping[str, Sequence[Spread]]) -> dict[str, Any]:
    def record(spread: Spread) -> dict[str, Any]:
        return {
            "name": spread.metric,
            "runs": spread.runs,
            "deterministic": not spread.varies,
            "relative_spread": spread.relative,
            "absolute_spread": spread.absolute,
            "proposal": spread.proposal(),
        }

    merged = widest(spread for found in by_job.values() for spread in found)
    jobs = [
        {"id": job, "metrics": list(map(record, found))} for job, found in by_job.items() if job
    ]
    return {"metrics": list(map(record, merged)), "jobs": jobs}

"""What `golden update` prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from specgen.core.wording import plural, printable
from specgen.golden.report import summary
from specgen.golden.report.unused import unused_lines
from specgen.golden.update.plan import Proposal, Refresh
from specgen.output.terminal import Paint

_COLOURS = {"create": "green", "update": "green", "refused": "red"}
_COUNTED = {"create": "to create", "update": "to update", "passing": "passing and left alone"}
_PATHS_SHOWN = 5


def refresh_text(refresh: Refresh, paint: Paint, *, verbose: bool = False) -> str:
    shown = [proposal for proposal in refresh.proposals if proposal.action in _COLOURS]
    in_full, several = verbose or len(shown) <= summary.FILES_IN_FULL, len(shown) > 1
    moved = [(each.path, each.shifts) for each in shown if each.action != "create"]
    lines = summary.summary_lines(moved, paint, verbose=verbose) if several else []
    lines += _each_file(shown, paint) if in_full else _needing_a_look(shown, paint)
    lines += unused_lines(refresh.unused, verbose=verbose)
    for place, paths in refresh.siblings.items():
        heading = paint(printable(f"not refreshed, {place}:"), "yellow")
        if in_full:
            lines += summary.path_lines(heading, paths, None if verbose else _PATHS_SHOWN)
        else:
            lines.append(f"{heading} {plural(len(paths), 'golden')}")
    if not refresh.proposals:
        unread = list(refresh.without_golden.items())[:_PATHS_SHOWN]
        lines += [printable(f"{job} reads no golden, because {why}") for job, why in unread]
    if not in_full:
        lines.append(paint(summary.MORE_HINT, "dim"))
    return summary.framed(paint(_headline(refresh), "bold"), lines, opens=several)


def _headline(refresh: Refresh) -> str:
    counts = Counter(proposal.action for proposal in refresh.proposals)
    parts = [f"{count:,} {_COUNTED.get(action, action)}" for action, count in counts.items()]
    line = plural(len(refresh.proposals), "golden")
    if parts:
        line += f": {', '.join(parts)}"
    if refresh.without_results:
        line += f"; {plural(len(refresh.without_results), 'job')} without results"
    if refresh.unused:
        line += f"; {plural(len(refresh.unused), 'result')} not used"
    return line


def _each_file(proposals: Sequence[Proposal], paint: Paint) -> list[str]:
    lines = []
    for proposal in proposals:
        action = paint(proposal.action, _COLOURS[proposal.action])
        lines.append(f"{action} {printable(proposal.path or proposal.job.id)}")
        if proposal.reason:
            lines.append(f"  {printable(proposal.reason)}")
        lines += [*summary.shift_lines(proposal.shifts, paint), ""]
    return lines


def _needing_a_look(proposals: Sequence[Proposal], paint: Paint) -> list[str]:
    """Every refusal, and the files that are new or have a note."""
    lines = []
    refused = ((p.reason, p.path or p.job.id) for p in proposals if p.action == "refused")
    for reason, paths in summary.grouped(refused).items():
        lines += summary.path_lines(f"{paint('refused', 'red')}: {printable(reason)}", paths)
    if created := [proposal.path for proposal in proposals if proposal.action == "create"]:
        lines += summary.path_lines(paint("create:", "green"), created, _PATHS_SHOWN)
    noted = ((p.reason, p.path) for p in proposals if p.writes and p.reason)
    for note, paths in summary.grouped(noted).items():
        if len(paths) > _PATHS_SHOWN:
            lines.append(printable(f"note on {plural(len(paths), 'golden')}: {note}"))
        else:
            lines += summary.path_lines(printable(f"note: {note}"), paths)
    return lines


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

"""What `golden update` prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from specgen.core.wording import plural
from specgen.golden.report import summary
from specgen.golden.report.unused import unused_blocks
from specgen.golden.update.plan import Proposal, Refresh
from specgen.output.blocks import Block, Bullets, Paragraph, Section, grouped_bullets
from specgen.output.terminal import Paint

_COLOURS = {"create": "green", "update": "green", "refused": "red"}
_COUNTED = {"create": "to create", "update": "to update", "passing": "passing and left alone"}


def refresh_text(refresh: Refresh, paint: Paint, *, verbose: bool = False) -> str:
    shown = [proposal for proposal in refresh.proposals if proposal.action in _COLOURS]
    in_full, several = verbose or len(shown) <= summary.FILES_IN_FULL, len(shown) > 1
    moved = [(each.path, each.shifts) for each in shown if each.action != "create"]
    blocks = summary.summary_blocks(moved, verbose=verbose) if several else []
    blocks += map(_file, shown) if in_full else _notable(shown)
    blocks += unused_blocks(refresh.unused, verbose=verbose)
    for place, paths in refresh.siblings.items():
        title = f"not refreshed, {place}:"
        if in_full:
            blocks.append(Bullets(title, paths, "yellow", None if verbose else summary.PATHS_SHOWN))
        else:
            blocks.append(Paragraph(f"{title} {plural(len(paths), 'golden')}", "yellow"))
    if not refresh.proposals:
        unread = list(refresh.without_golden.items())[: summary.PATHS_SHOWN]
        blocks += [Paragraph(f"{job} reads no golden, because {why}") for job, why in unread]
    if not in_full:
        blocks.append(summary.MORE_HINT)
    return summary.with_headline(_headline(refresh), blocks, paint, opens=several)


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


def _file(proposal: Proposal) -> Section:
    reason = [Paragraph(proposal.reason)] if proposal.reason else []
    title = f"{proposal.action} {proposal.path or proposal.job.id}"
    blocks = [*reason, *summary.shift_blocks(proposal.shifts)]
    return Section(title, blocks, _COLOURS[proposal.action])


def _notable(proposals: Sequence[Proposal]) -> list[Block]:
    """Every refusal, and the files that are new or have a note."""
    refused = (p for p in proposals if p.action == "refused")
    created = (("create:", p.path) for p in proposals if p.action == "create")
    blocks: list[Block] = [
        *grouped_bullets(((f"refused: {p.reason}", p.path or p.job.id) for p in refused), "red"),
        *grouped_bullets(created, "green", summary.PATHS_SHOWN),
    ]
    for noted in grouped_bullets((p.reason, p.path) for p in proposals if p.writes and p.reason):
        if len(noted.items) > summary.PATHS_SHOWN:
            blocks.append(Paragraph(f"note on {plural(len(noted.items), 'golden')}: {noted.title}"))
        else:
            blocks.append(noted._replace(title=f"note: {noted.title}"))
    return blocks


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

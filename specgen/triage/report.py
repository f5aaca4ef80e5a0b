"""A triage as JSON, and as the blocks from which text, Markdown and HTML are made."""

from __future__ import annotations

from collections import Counter
from typing import Any

from specgen.core.wording import listing, plural
from specgen.output.blocks import Block, Bullets, Paragraph, Section, Verbatim
from specgen.triage.failures import KINDS, FailedJob
from specgen.triage.groups import CauseGroup, Triage


def triage_document(triage: Triage) -> dict[str, Any]:
    return {
        "groups": [_group_record(group) for group in triage.groups],
        "passed": triage.passed,
        "not_judged": triage.not_judged,
        "unused": [each.record() for each in triage.unused],
    }


def _group_record(group: CauseGroup) -> dict[str, Any]:
    return {
        "kind": group.kind,
        "cause": group.cause,
        "jobs": [each.job.id for each in group.failures],
        "next": str(group.advice),
        "command": group.advice.command or None,
        "common": list(group.traits),
        "findings": [
            {"rule": each.rule, "message": each.message, "place": str(each.span)}
            for each in group.findings
        ],
        "failing_next": [job.id for job in group.failing_next],
        "details": [
            {
                "id": each.job.id,
                "reason": each.report.reason,
                "error": each.report.cause and each.report.cause.record(),
                "failed": each.failed,
                "runs": each.runs,
                "allow_failure": each.job.allow_failure,
            }
            for each in group.failures
        ],
    }


def headline(triage: Triage) -> str:
    failed = sum(len(group.failures) for group in triage.groups)
    parts = [f"{plural(failed, 'job')} in {plural(len(triage.groups), 'group')}"] if failed else []
    parts.append(f"{triage.passed:,} passed")
    if triage.not_judged:
        parts.append(f"{triage.not_judged:,} not judged, because they compare nothing")
    if unreadable := sum(each.unreadable for each in triage.unused):
        parts.append(f"{plural(unreadable, 'file')} could not be read")
    return "; ".join(parts)


def triage_blocks(triage: Triage, most: int | None) -> list[Block]:
    """Return a section for each group. It names at most `most` jobs."""
    return [_section(group, most, several=triage.runs > 1) for group in triage.groups]


def _section(group: CauseGroup, most: int | None, *, several: bool) -> Section:
    first, cause = group.failures[0].report, group.failures[0].report.cause
    names = [_named(each, several=several) for each in group.failures]
    facts = []
    if cause and cause.place:
        facts.append(f"where: {cause.place}")
    if log := (cause and cause.log) or first.logs:
        facts.append(f"log: {log}")
    if cause and not cause.certain:
        facts.append("this is the likeliest error, but the job may have survived it")
    if group.traits:
        facts.append(f"all have, and no passing job has: {listing(group.traits)}")
    facts += [f"validate: {f.span}: {f.message} [{f.rule}]" for f in group.findings[:most]]
    places = Counter(
        " on ".join(filter(None, (j.environment, j.platform))) for j in group.failing_next
    )
    if places:
        counts = (f"{place} ({plural(count, 'job')})" for place, count in sorted(places.items()))
        facts.append(f"likely to fail next: {listing(counts)}")
    text, command = group.advice
    blocks: list[Block] = [Bullets("", names, most=most), *map(Paragraph, facts)]
    blocks.append(Paragraph(f"next: {text}{':' if command else ''}", "cyan"))
    blocks += [Section("", [Verbatim([command], "sh")])] if command else []
    style = "red" if KINDS.index(group.kind) < KINDS.index("flaky") else "yellow"
    return Section(f"{group.kind}, {plural(len(names), 'job')}: {group.cause}", blocks, style)


def _named(failure: FailedJob, *, several: bool) -> str:
    notes = ["allowed to fail"] if failure.job.allow_failure else []
    if several and failure.kind not in ("missing", "cancelled", "infrastructure"):
        rate = f"failed in {failure.failed:,} of {plural(failure.runs, 'run')}"
        broken = failure.failed < failure.runs and failure.kind != "flaky"
        notes.append(f"{rate}, and has not passed since" if broken else rate)
    return f"{failure.job.id} ({'; '.join(notes)})" if notes else failure.job.id

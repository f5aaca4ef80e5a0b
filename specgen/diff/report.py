"""A difference as text, JSON and Markdown. The tests that stop running come first."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from specgen.core.wording import listing, plural, printable
from specgen.diff.difference import Difference, JobDifference
from specgen.diff.fields import FieldChange
from specgen.output.blocks import Block, Paragraph, Section, Table, Verbatim, as_text
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint

_HOURS = ("Scope", "GPU-hours before", "After", "Change")
_NAMED = 10  # of the jobs that share one edit; JSON has them all


def difference_document(difference: Difference) -> dict[str, Any]:
    entries = difference.entries
    return {
        "commit": difference.commit,
        "stopped": [{"id": e.old.id, "reason": e.stops} for e in entries if e.old and e.stops],
        "started": [{"id": e.new.id, "reason": e.starts} for e in entries if e.new and e.starts],
        "never_run": [{"id": e.job.id, "reason": e.never_runs} for e in entries if e.never_runs],
        "untested_flags": [each._asdict() for each in difference.untested],
        **{
            kind: [_record(entry) for entry in entries if entry.kind == kind]
            for kind in ("added", "removed", "changed")
        },
        "gpu_hours": [
            {
                "scope": scope or None,
                "old": round(old, 4),
                "new": round(new, 4),
                "change": round(new - old, 4),
            }
            for scope, old, new in difference.hours
        ],
        "stale_goldens": [
            {"id": job, "golden": golden, "changes": changes}
            for job, golden, changes, _ in difference.stale
        ],
        "unchecked": [{"path": path, "reason": why} for path, why in difference.unchecked.items()],
    }


def _record(entry: JobDifference) -> dict[str, Any]:
    job = entry.job
    record = {key: getattr(job, key) for key in ("id", "name", "recipe", "scope", "disabled")}
    if entry.old and entry.new:
        record["old_id"] = entry.old.id
        record["changes"] = [change._asdict() for change in entry.changes]
    return record


def difference_text(difference: Difference, paint: Paint) -> str:
    blocks = [*_listings(difference), *_edits(difference), *_hours(difference)]
    return as_text([*blocks, Paragraph(_summary(difference))], paint)


def difference_markdown(difference: Difference) -> str:
    blocks = [*_listings(difference), *_hours(difference), *_edits(difference)]
    return as_markdown([Paragraph(_summary(difference), "bold"), *blocks])


def _listings(difference: Difference) -> list[Block]:
    entries = difference.entries
    stops = [(e.old.id, e.stops) for e in entries if e.old and e.stops]
    starts = [(e.new.id, e.starts) for e in entries if e.new and e.starts]
    renamed = [(e.job.id, f"was {e.old.id}") for e in entries if e.old and e.renamed]
    disabled = [(e.job.id, e.kind) for e in entries if e.kind != "changed" and e.job.disabled]
    never = [(e.job.id, e.never_runs) for e in entries if e.never_runs]
    untested = [
        (flag, f"{reason}; it was in {listing(jobs, 1)}" if jobs else reason)
        for flag, reason, jobs in difference.untested
    ]
    stale = {each.golden: listing(each.changes, 3) for each in difference.stale}
    return [
        Section(f"{title} ({len(rows):,})", [Table(("", ""), rows)], colour)
        for title, colour, rows in (
            ("Stops running", "red", stops),
            ("Will never run", "red", never),
            ("Flags without a test", "yellow", untested),
            ("Could not compare", "yellow", list(difference.unchecked.items())),
            ("Goldens that are likely to be stale", "yellow", list(stale.items())),
            ("Starts running", "green", starts),
            ("Renamed", "yellow", renamed),
            ("In disabled scopes", "dim", disabled),
        )
        if rows
    ]


def _edits(difference: Difference) -> list[Block]:
    """Show each edit of a recipe or a config once, with all the jobs that it changes."""
    edits: dict[tuple[str, ...], list[str]] = {}
    for entry in difference.entries:
        listed = ["model", "test_case", "name"] if entry.renamed else []
        if entry.stops or entry.starts or entry.never_runs:
            listed += ["scope", "cadence"]
        changes = [c for c in entry.changes if c.section != "spec" or c.key not in listed]
        for sections in (("spec", "script"), ("file", "arguments", "config")):
            lines = (line for c in changes if c.section in sections for line in _lines(c))
            if edit := tuple(map(printable, lines)):
                edits.setdefault(edit, []).append(entry.job.id)
    blocks: list[Block] = []
    for edit, ids in edits.items():
        more = [f"and {plural(len(ids) - _NAMED, 'more job')}"] if len(ids) > _NAMED else []
        blocks += [*map(Paragraph, [*ids[:_NAMED], *more]), Section("", [Verbatim(edit, "diff")])]
    changed = {each for ids in edits.values() for each in ids}
    return [Section(f"Changed ({len(changed):,})", blocks, "yellow")] if edits else []


def _lines(change: FieldChange) -> list[str]:
    section, key, old, new = change
    if section == "script":
        return [f"~ {key}:", *(f"-   {line}" for line in old), *(f"+   {line}" for line in new)]
    if old is None:
        return [f"+ {key}: {_shown(new)}"]
    if new is None:
        return [f"- {key}: {_shown(old)}"]
    before, after = _shown(old), _shown(new)
    if before == after:
        before, after = json.dumps(old), json.dumps(new)
    return [f"~ {key}: {before} -> {after}"]


def _shown(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _hours(difference: Difference) -> list[Block]:
    rows = [
        (scope or "(none)", f"{old:,.2f}", f"{new:,.2f}", f"{new - old:+,.2f}")
        for scope, old, new in difference.hours
        if old != new
    ]
    return [Table(_HOURS, rows, _HOURS[1:])] if rows else []


def _summary(difference: Difference) -> str:
    unread = len(difference.unchecked)
    caveat = f"; {plural(unread, 'file')} could not be compared" if unread else ""
    if difference.untested:
        caveat = f"; {plural(len(difference.untested), 'flag')} without a test{caveat}"
    if not difference.entries:
        return f"none of {plural(difference.compared, 'job')} differs{caveat}"
    kinds = Counter(entry.kind for entry in difference.entries)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("added", "removed", "changed"))
    stopped = sum(1 for entry in difference.entries if entry.stops)
    stop = f"{plural(stopped, 'job')} {'stops' if stopped == 1 else 'stop'} running"
    hours = sum(new - old for _, old, new in difference.hours)
    return f"{stop}; {counts}; {hours:+,.2f} GPU-hours{caveat}"

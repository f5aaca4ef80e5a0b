"""A difference as text, JSON and Markdown. The tests that stop running come first."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.core.wording import plural, printable
from specgen.diff.difference import Difference, Entry
from specgen.diff.fields import Change
from specgen.output.markdown import markdown_text
from specgen.output.terminal import Paint, table

_HOURS = ("Scope", "GPU-hours before", "After", "Change")
_NAMED = 10  # of the jobs that share one edit; JSON has them all


class _Listing(NamedTuple):
    title: str
    colour: str
    rows: list[tuple[str, str]]


class _Edit(NamedTuple):
    ids: list[str]
    lines: list[str]

    @property
    def names(self) -> list[str]:
        more = len(self.ids) - _NAMED
        return [*self.ids[:_NAMED], f"and {plural(more, 'more job')}"] if more > 0 else self.ids


def difference_document(difference: Difference) -> dict[str, Any]:
    entries = difference.entries
    return {
        "commit": difference.commit,
        "stopped": [{"id": e.old.id, "reason": e.stops} for e in entries if e.old and e.stops],
        "started": [{"id": e.new.id, "reason": e.starts} for e in entries if e.new and e.starts],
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
        "unchecked": [{"path": path, "reason": why} for path, why in difference.unchecked.items()],
    }


def _record(entry: Entry) -> dict[str, Any]:
    job = entry.job
    record = {key: getattr(job, key) for key in ("id", "name", "recipe", "scope", "disabled")}
    if entry.old and entry.new:
        record["old_id"] = entry.old.id
        record["changes"] = [change._asdict() for change in entry.changes]
    return record


def difference_text(difference: Difference, paint: Paint) -> str:
    lines = []
    for title, colour, rows in _listings(difference):
        lines += [paint(title, colour), *table(("", "", ""), [("", *row) for row in rows])[1:], ""]
    if edits := _edits(difference):
        lines.append(paint(_changed_title(edits), "yellow"))
        for edit in edits:
            lines += [f"  {name}" for name in edit.names] + [f"    {line}" for line in edit.lines]
        lines.append("")
    if hours := _hours(difference):
        header = [title.upper() for title in _HOURS]
        lines += [*table(header, hours, right=header[1:], paint=paint), ""]
    return "\n".join([*lines, _summary(difference)])


def difference_markdown(difference: Difference) -> str:
    blocks = [f"**{_summary(difference)}**"]
    for title, _, rows in _listings(difference):
        blocks.append(f"\n### {title}\n")
        blocks += [f"- {_code(subject)}: {markdown_text(note)}" for subject, note in rows]
    if hours := _hours(difference):
        blocks += ["\n### GPU-hours\n", f"| {' | '.join(_HOURS)} |", "|---|--:|--:|--:|"]
        blocks += [f"| {' | '.join([markdown_text(scope), *rest])} |" for scope, *rest in hours]
    if edits := _edits(difference):
        blocks.append(f"\n### {_changed_title(edits)}")
        for edit in edits:
            body = "\n".join([*(f"# {name}" for name in edit.names), *edit.lines])
            fence = "`" * max(3, _backticks(body) + 1)
            blocks.append(f"\n{fence}diff\n{body}\n{fence}")
    return "\n".join(_within_a_comment(blocks))


def _within_a_comment(blocks: list[str]) -> Iterator[str]:
    size = 0
    for block in blocks:
        size += len(block) + 1
        if size > limits.MARKDOWN_CHARACTERS:
            yield "\nThe rest is too long for a comment. `specgen diff` prints it all."
            return
        yield block


def _listings(difference: Difference) -> list[_Listing]:
    entries = difference.entries
    stops = [(e.old.id, e.stops) for e in entries if e.old and e.stops]
    starts = [(e.new.id, e.starts) for e in entries if e.new and e.starts]
    renamed = [(e.job.id, f"was {e.old.id}") for e in entries if e.old and e.renamed]
    disabled = [(e.job.id, e.kind) for e in entries if e.kind != "changed" and e.job.disabled]
    return [
        _Listing(f"{title} ({len(rows):,})", colour, rows)
        for title, colour, rows in (
            ("Stops running", "red", stops),
            ("Could not compare", "yellow", list(difference.unchecked.items())),
            ("Starts running", "green", starts),
            ("Renamed", "yellow", renamed),
            ("In disabled scopes", "dim", disabled),
        )
        if rows
    ]


def _edits(difference: Difference) -> list[_Edit]:
    """An edit of a recipe or a config is shown once, for all the jobs that it reaches."""
    edits: dict[tuple[str, ...], list[str]] = {}
    for entry in difference.entries:
        listed = ["model", "test_case", "name"] if entry.renamed else []
        if entry.stops or entry.starts:
            listed += ["scope", "cadence"]
        changes = [c for c in entry.changes if c.section != "spec" or c.key not in listed]
        for sections in (("spec", "script"), ("file", "arguments", "config")):
            lines = (line for c in changes if c.section in sections for line in _lines(c))
            if edit := tuple(map(printable, lines)):
                edits.setdefault(edit, []).append(entry.job.id)
    return [_Edit(ids, list(lines)) for lines, ids in edits.items()]


def _changed_title(edits: list[_Edit]) -> str:
    return f"Changed ({len({each for edit in edits for each in edit.ids}):,})"


def _lines(change: Change) -> list[str]:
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


def _hours(difference: Difference) -> list[tuple[str, ...]]:
    return [
        (scope or "(none)", f"{old:,.2f}", f"{new:,.2f}", f"{new - old:+,.2f}")
        for scope, old, new in difference.hours
        if old != new
    ]


def _summary(difference: Difference) -> str:
    unread = len(difference.unchecked)
    caveat = f"; {plural(unread, 'file')} could not be compared" if unread else ""
    if not difference.entries:
        return f"none of {plural(difference.compared, 'job')} differs{caveat}"
    kinds = Counter(entry.kind for entry in difference.entries)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("added", "removed", "changed"))
    stopped = sum(1 for entry in difference.entries if entry.stops)
    stop = f"{plural(stopped, 'job')} {'stops' if stopped == 1 else 'stop'} running"
    hours = sum(new - old for _, old, new in difference.hours)
    return f"{stop}; {counts}; {hours:+,.2f} GPU-hours{caveat}"


def _backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _code(text: str) -> str:
    fence, pad = "`" * (_backticks(text) + 1), " " if "`" in text else ""
    return f"{fence}{pad}{printable(text)}{pad}{fence}"

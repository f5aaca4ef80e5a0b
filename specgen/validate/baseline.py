"""The findings that a project has accepted for now.

An entry names a finding by its rule, its file and the text of its line, so lines may move. It must
also have the finding's message or its facts, so a later specgen may reword the message. It covers
only the jobs that it lists, and an entry for a warning does not cover an error.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.grouping import grouped
from specgen.files.json import read_json
from specgen.files.write import replace_own
from specgen.output.terminal import source_lines
from specgen.project.project import Project

# Release 0.1.0 stored no facts, so they are taken from the message, less lines and releases.
_NO_FACT = re.compile(r"\bline \d+|\b0\.\d+\b")
_FACT = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|--[\w-]+|\w*[\d_/]\w*")


class BaselineEntry(NamedTuple):
    path: str
    rule: str
    severity: str
    source: str
    message: str
    facts: list[str] | None = None
    jobs: list[str] | None = None
    """None in an entry of release 0.1.0, which covers every job."""
    hook_only: bool = False
    """The whole run does not check its file, so it cannot tell whether the finding is fixed."""

    @property
    def place(self) -> tuple[str, str, str]:
        return self.path, self.rule, self.source


def _entry(diagnostic: Diagnostic, project: Project) -> BaselineEntry:
    path, line, column = diagnostic.span
    lines = source_lines(project.root / path)
    # A finding about a whole file does not depend on what its first line happens to be.
    whole = path.endswith(".json") or (line, column) == (1, 1)
    source = "" if whole else " ".join("".join(lines[line - 1 : line]).split())[:200]
    # Where a rule states no facts, only an unchanged file shows that the mistake is the same.
    facts = list(diagnostic.facts) or [f"crc32 {crc32(ascii(lines).encode()):08x}"]
    rule, severity, message = diagnostic[:3]
    return BaselineEntry(
        _relative(path, project), rule, severity, source, message, facts, sorted(diagnostic.jobs)
    )


def _relative(path: str, project: Project) -> str:
    """Make a path relative to the project.

    Findings far outside the project have absolute paths, which differ between clones.
    """
    return os.path.relpath(project.root / path, project.root)


def write_baseline(
    project: Project, diagnostics: Sequence[Diagnostic], hook_only: Sequence[Diagnostic] = ()
) -> None:
    entries = [_entry(each, project) for each in diagnostics]
    entries += [_entry(each, project)._replace(hook_only=True) for each in hook_only]
    records = (
        {key: value for key, value in entry._asdict().items() if value is not False}
        for entry in sorted(entries)
    )
    rows = ",\n".join(f"    {json.dumps(record)}" for record in records)
    text = f'{{\n  "version": 1,\n  "findings": [\n{rows}\n  ]\n}}\n'
    replace_own(project.root / project.settings.baseline, text, mark='"findings"')


def _read(project: Project) -> list[BaselineEntry]:
    path = project.settings.baseline
    if not project.exists(path):
        return []
    hint = "`specgen validate --update-baseline` writes it again"
    data = read_json(project.root / path, path, hint)
    try:
        if data["version"] > 1:
            message = f"the baseline has version {data['version']}, which needs a newer specgen"
            raise SpecgenError(message, Span(path))
        return [_stored(record, project) for record in data["findings"]]
    except (KeyError, TypeError):
        raise SpecgenError("this is not a baseline", Span(path), hint=hint) from None


def _stored(record: dict[str, Any], project: Project) -> BaselineEntry:
    path, rule, severity, source, message = (str(record[key]) for key in BaselineEntry._fields[:5])
    facts, jobs = (list(map(str, record[k])) if k in record else None for k in ("facts", "jobs"))
    hook_only = bool(record.get("hook_only"))
    return BaselineEntry(
        _relative(path, project), rule, severity, source, message, facts, jobs, hook_only
    )


def _same_message(stored: BaselineEntry, found: BaselineEntry) -> bool:
    return (stored.message, stored.severity) == (found.message, found.severity)


def _same_facts(stored: BaselineEntry, found: BaselineEntry) -> bool:
    """Match by facts. An error also covers the warning that it becomes for disabled jobs."""
    if stored.severity not in ("error", found.severity):
        return False
    if stored.facts is not None:
        return stored.facts == found.facts or stored.message == found.message
    old, new = (set(_FACT.findall(_NO_FACT.sub("", each.message))) for each in (stored, found))
    return old == new


def _uncovered(stored: BaselineEntry, jobs: Sequence[str]) -> tuple[str, ...]:
    listed = set(jobs if stored.jobs is None else stored.jobs)
    return tuple(job for job in jobs if job not in listed)


def without_baseline(
    project: Project, diagnostics: Sequence[Diagnostic]
) -> tuple[list[Diagnostic], int]:
    """The new findings, each with only its new jobs, and how many entries match nothing."""
    unused = grouped((entry.place, entry) for entry in _read(project))
    if not unused:
        return list(diagnostics), 0
    found = [_entry(each, project) for each in diagnostics]
    matches: dict[int, BaselineEntry] = {}
    for same in (_same_message, _same_facts):
        for index, entry in enumerate(found):
            jobs, candidates = diagnostics[index].jobs, unused.get(entry.place, [])
            for stored in candidates if index not in matches else ():
                if same(stored, entry) and (not jobs or _uncovered(stored, jobs) != jobs):
                    matches[index] = stored
                    candidates.remove(stored)
                    break
    new = []
    for index, diagnostic in enumerate(diagnostics):
        if index not in matches:
            new.append(diagnostic)
        elif jobs := _uncovered(matches[index], diagnostic.jobs):
            new.append(diagnostic._replace(jobs=jobs))
    return new, sum(not entry.hook_only for entries in unused.values() for entry in entries)

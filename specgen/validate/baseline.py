"""The findings that a project has accepted for now.

An entry holds a finding's rule, file and severity, the text of its line, and the numbers and names
in its message. So it survives moved lines and rewording, and lapses when that line is edited, the
facts change, or a warning becomes an error.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.files.json import read_json
from specgen.files.write import write_file
from specgen.output.terminal import source_lines
from specgen.project.project import Project

_KEYS = ("path", "rule", "severity", "source", "message")
Entry = tuple[str, ...]
# Lines move, and releases (0.15) go by, while the mistake stays.
_NO_FACT = re.compile(r"\bline \d+|\b0\.\d+\b")
_FACT = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|--[\w-]+|\w*[\d_/]\w*")


def baseline_path(project: Project) -> str:
    return project.settings.root.text("baseline") or "specgen-baseline.json"


def _entry(diagnostic: Diagnostic, project: Project) -> Entry:
    path, line, column = diagnostic.span
    # A finding about a whole file does not depend on what its first line happens to be.
    whole = path.endswith(".json") or (line, column) == (1, 1)
    lines = [] if whole else source_lines(project.root / path)[line - 1 : line]
    source = " ".join("".join(lines).split())[:200]
    return (path, diagnostic.rule, diagnostic.severity, source, diagnostic.message)


def _facts(entry: Entry) -> Entry:
    return (*entry[:-1], *sorted(set(_FACT.findall(_NO_FACT.sub("", entry[-1])))))


def write_baseline(project: Project, diagnostics: Sequence[Diagnostic]) -> None:
    entries = sorted(_entry(each, project) for each in diagnostics)
    rows = ",\n".join(
        "    " + json.dumps(dict(zip(_KEYS, entry, strict=True))) for entry in entries
    )
    text = f'{{\n  "version": 1,\n  "findings": [\n{rows}\n  ]\n}}\n'
    write_file(project.root / baseline_path(project), text, follow_link=True)


def _read(project: Project) -> list[Entry]:
    path = baseline_path(project)
    if not project.exists(path):
        return []
    hint = "`specgen validate --update-baseline` writes it anew"
    data = read_json(project.root / path, path, hint)
    try:
        if data["version"] != 1:
            raise SpecgenError(
                f"the baseline has version {data['version']}, which needs a newer specgen",
                Span(path),
            )
        return [tuple(str(entry[key]) for key in _KEYS) for entry in data["findings"]]
    except (KeyError, TypeError):
        raise SpecgenError("this is not a baseline", Span(path), hint=hint) from None


def without_baseline(
    project: Project, diagnostics: Sequence[Diagnostic]
) -> tuple[list[Diagnostic], int]:
    """The new findings, and the number of entries that match nothing."""
    accepted = Counter(_read(project))
    if not accepted:
        return list(diagnostics), 0
    unmatched = []
    for diagnostic in diagnostics:
        entry = _entry(diagnostic, project)
        if accepted[entry]:
            accepted[entry] -= 1
        else:
            unmatched.append((diagnostic, _facts(entry)))
    # What is left matches by the facts in its message, which a later specgen may word differently.
    loosely = Counter(map(_facts, accepted.elements()))
    new = []
    for diagnostic, entry in unmatched:
        # What is an error in the whole project is a warning where only parked jobs are checked.
        graver = (*entry[:2], "error", *entry[3:])
        if match := next((each for each in (entry, graver) if loosely[each]), None):
            loosely[match] -= 1
        else:
            new.append(diagnostic)
    return new, loosely.total()

"""`# specgen: ignore[rule]` comments."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Diagnostic, Span
from specgen.output.terminal import source_lines
from specgen.project.project import Project

_IGNORE = re.compile(r"#\s*specgen:\s*ignore\[([^\]]*)\]")


def is_ignored(diagnostic: Diagnostic, project: Project) -> bool:
    """Tell whether a comment on the finding's line, or just above it, ignores its rule."""
    span = diagnostic.span
    return not span.path.endswith(".json") and diagnostic.rule in _ignored_at(span, project)


def _ignored_at(span: Span, project: Project) -> list[str]:
    lines = source_lines(project.root / span.path)
    nearby = lines[span.line - 1 : span.line]
    above = span.line - 2
    # A comment cannot stand inside a continued shell command, so it counts from above its start.
    while 0 <= above < len(lines) and (
        lines[above].lstrip().startswith("#") or lines[above].endswith("\\")
    ):
        nearby.append(lines[above])
        above -= 1
    listed = (match for line in nearby for match in _IGNORE.findall(line))
    return [rule.strip() for rules in listed for rule in rules.split(",")]

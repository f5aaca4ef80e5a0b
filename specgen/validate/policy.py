"""From raw findings to the ones shown: merging, severities and `# specgen: ignore[rule]`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from specgen.diagnostics import Diagnostic, Note, Span
from specgen.project.project import Project
from specgen.rules import REGISTRY
from specgen.terminal import source_lines
from specgen.validate.file_rules import UNKNOWN_KEY
from specgen.wording import suggestion

_IGNORE = re.compile(r"#\s*specgen:\s*ignore\[([^\]]*)\]")
_MOST_VARIANTS = 4


def graded(
    diagnostic: Diagnostic, project: Project, disabled: Collection[str], *, dormant: bool
) -> Diagnostic | None:
    """With the project's severity. What touches nothing that runs is a warning at most."""
    level = project.settings.severities.get(diagnostic.rule, diagnostic.severity)
    if level == "off":
        return None
    parked = bool(diagnostic.jobs) and all(job in disabled for job in diagnostic.jobs)
    severe = level == "error" and not dormant and not parked
    return diagnostic._replace(severity="error" if severe else "warning")


def merged(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """One finding for each mistake, sorted by place, with all the jobs that share it."""
    groups: dict[object, list[Diagnostic]] = {}
    for each in diagnostics:
        rule = REGISTRY.get(each.rule)
        # One wrong size reads differently on each number of GPUs that it is run on.
        by_place = rule is not None and rule.subject == "Megatron layouts"
        groups.setdefault((each.rule, each.span, by_place or each.message), []).append(each)
    return sorted(map(_merge, groups.values()), key=lambda d: (d.span, d.rule, d.message))


def _merge(group: list[Diagnostic]) -> Diagnostic:
    first = min(group, key=lambda each: each.severity != "error")
    variants = {each.message: each for each in group if each.message != first.message}
    notes = [
        Note(f"also: {message}", next((n.span for n in each.related[::-1] if n.span), None))
        for message, each in list(variants.items())[:_MOST_VARIANTS]
    ]
    if len(variants) > _MOST_VARIANTS:
        notes.append(Note(f"and {len(variants) - _MOST_VARIANTS:,} more variants"))
    # The same words can come from several recipes, and each is a place to look.
    files = {note.span.path for note in first.related if note.span} | {first.span.path}
    elsewhere = {
        note.span.path: note
        for each in group
        if each.message == first.message
        for note in each.related
        if note.span and note.span.path not in files
    }
    notes[:0] = list(elsewhere.values())[:_MOST_VARIANTS]
    jobs = tuple(dict.fromkeys(job for each in group for job in each.jobs))
    return first._replace(related=(*first.related, *notes), jobs=jobs)


def is_ignored(diagnostic: Diagnostic, project: Project) -> bool:
    """By a comment on its line or on a line of comment just above."""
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


def unknown_rules(project: Project) -> Iterator[Diagnostic]:
    """A misspelt id under `rules` would silently change nothing."""
    keys = project.settings.root.mapping("rules").keys
    if not keys.keys() <= REGISTRY.keys():
        from specgen.validate.catalogue import all_rules

        for name, key in keys.items():
            if name not in all_rules():
                yield UNKNOWN_KEY.at(
                    key.span, f"no rule is called `{name}`", hint=suggestion(name, REGISTRY)
                )

"""From raw findings to the ones shown: merging and severities."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.grouping import grouped
from specgen.core.registry import REGISTRY
from specgen.core.wording import suggestion
from specgen.project.project import Project
from specgen.validate.rules.files import UNKNOWN_KEY

_MOST_VARIANTS = 4


def with_severity(
    diagnostic: Diagnostic, project: Project, disabled: Collection[str], *, inactive: bool
) -> Diagnostic | None:
    """Apply the project's severity. What touches nothing that runs is a warning at most."""
    level = project.settings.severities.get(diagnostic.rule, diagnostic.severity)
    if level == "off":
        return None
    severe = level == "error" and not inactive
    diagnostic = diagnostic._replace(
        severity="error" if severe else "warning", inactive=inactive or diagnostic.inactive
    )
    return warning_if_disabled(diagnostic, disabled)


def warning_if_disabled(diagnostic: Diagnostic, disabled: Collection[str]) -> Diagnostic:
    if diagnostic.jobs and all(job in disabled for job in diagnostic.jobs):
        return diagnostic._replace(severity="warning", inactive=True)
    return diagnostic


def merged(diagnostics: Iterable[Diagnostic], *, variants: bool) -> list[Diagnostic]:
    """One finding for each mistake, with all the jobs that share it.

    One wrong size reads differently on each number of GPUs; `variants` keeps those apart,
    and in their order. Otherwise the findings are sorted by place.
    """
    groups: dict[object, list[Diagnostic]] = {}
    for each in diagnostics:
        rule = REGISTRY.get(each.rule)
        by_place = not variants and rule is not None and rule.one_per_place
        groups.setdefault((each.rule, each.span, by_place or each.message), []).append(each)
    found = list(map(_merge, groups.values()))
    if variants:
        return found
    return sorted(_by_cause(sorted(found, key=_place)), key=_place)


def _place(diagnostic: Diagnostic) -> tuple[Span, str, str]:
    return diagnostic.span, diagnostic.rule, diagnostic.message


def _by_cause(diagnostics: list[Diagnostic]) -> Iterator[Diagnostic]:
    """Join the findings that one change has caused. The first error lists the other places."""
    groups = grouped(((each.rule, each.cause or at), each) for at, each in enumerate(diagnostics))
    for group in groups.values():
        first = min(group, key=lambda each: (each.severity != "error", each.inactive))
        others = (Note("also here", each.span) for each in group if each is not first)
        jobs = tuple(dict.fromkeys(job for each in group for job in each.jobs))
        yield first._replace(related=(*first.related, *others), jobs=jobs)


def _merge(group: list[Diagnostic]) -> Diagnostic:
    if len(group) == 1:
        return group[0]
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
    inactive = all(each.inactive for each in group)
    return first._replace(related=(*first.related, *notes), jobs=jobs, inactive=inactive)


def unknown_rules(project: Project) -> Iterator[Diagnostic]:
    """Report the ids under `rules` that are no rule.

    A misspelled id under `rules` would silently change nothing.
    """
    keys = project.settings.root.mapping("rules").keys
    if not keys.keys() <= REGISTRY.keys():
        from specgen.validate.rules.catalogue import all_rules

        for name, key in keys.items():
            if name not in all_rules():
                yield UNKNOWN_KEY.at(
                    key.span, f"no rule is called `{name}`", hint=suggestion(name, REGISTRY)
                )

"""Whether the `groups` and `tiers` of specgen.yaml select what they name."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Unchecked
from specgen.plan.groups import is_own, read_groups
from specgen.plan.tiers import read_tiers
from specgen.suite.suite import Suite
from specgen.validate.rules.recipes import NO_JOBS


def check_groups(suite: Suite) -> Iterator[Finding]:
    settings = suite.project.settings
    for name, group in read_groups(settings).by_name.items():
        if not group.own:
            continue
        span = group.span
        selected = suite.matching(group.select, include_disabled=True)
        faults = suite.unmatched(group.select)
        if suite.broken and (faults or not selected):
            reason = "a recipe that cannot be expanded may hold a group's jobs"
            yield Unchecked(NO_JOBS.id, span.path, reason)
        elif not selected:
            hint = "; ".join(faults) or suite.why_empty(group.select)
            yield NO_JOBS.at(span, f"the group {name} selects no job", hint=hint)
        elif faults:
            message = f"part of the group {name} selects no job"
            yield NO_JOBS.at(span, message, hint="; ".join(faults), severity="warning")
    if is_own(settings.root.get("tiers"), settings) and not suite.broken:
        read_tiers(suite)

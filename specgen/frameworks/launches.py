"""Runs every check on a launch: its framework's, and those that all frameworks share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.frameworks.devices import check_devices
from specgen.frameworks.framework import ALL_RULES, Launch


def memory_findings(launch: Launch) -> Iterator[Finding]:
    """Not part of `Launch.check`, as `drop_invalid` must give the same jobs on every card."""
    if (card := launch.card) and (roles := launch.megatron_roles()):
        from specgen.frameworks.memory.rules import check_memory

        for role in roles:
            found = check_memory(role, card, launch.context)
            width = role.args.get("--hidden-size") if role.state_savings == () else None
            yield from launch.context.models.credited(found, width.span) if width else found


def _findings(launch: Launch) -> Sequence[Finding]:
    if launch.command.may_fail:
        reason = "a script starts a launch of this file under `!`, so it may be meant to fail"
        return [Unchecked(ALL_RULES, launch.command.span.path, reason)]
    return (*launch.check(), *check_devices(launch), *memory_findings(launch))


def check_launches(launches: Sequence[Launch]) -> Iterator[Finding]:
    """Each finding once. It says which branches of a script it is on, unless it is on all."""
    branches: dict[Finding, set[str]] = {}
    for launch in launches:
        for finding in _findings(launch):
            branches.setdefault(finding, set()).add(launch.command.branch)
    everywhere = {launch.command.branch for launch in launches}
    for finding, names in branches.items():
        if isinstance(finding, Diagnostic) and "" not in names and names != everywhere:
            when = "; or ".join(sorted(names)[:3])
            finding = finding._replace(message=f"{finding.message} (when {when})")
        yield finding

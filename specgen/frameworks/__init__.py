"""The training frameworks that specgen can check. A new one is a folder, and a line here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Finding, Span, Unchecked
from specgen.core.values import World
from specgen.frameworks.devices import check_devices
from specgen.frameworks.framework import Context, Framework, Launch, Role
from specgen.frameworks.megatron.claim import MEGATRON
from specgen.frameworks.ms_swift.claim import MS_SWIFT
from specgen.frameworks.nemo_rl.claim import NEMO_RL
from specgen.frameworks.slime.claim import SLIME
from specgen.frameworks.verl.claim import VERL
from specgen.shell.bash.words import known
from specgen.shell.commands.command import Command

FRAMEWORKS: dict[str, Framework] = {
    framework.name: framework
    for framework in (  # They are asked in this order.
        VERL,
        NEMO_RL,
        MS_SWIFT,
        SLIME,
        MEGATRON,
    )
}
NO_FRAMEWORK = "other"
"""The FRAMEWORK of a config that no framework's rules apply to."""
ALL_RULES = "megatron-rules"
"""Stands in an Unchecked for every rule about a trainer's arguments."""


def claim(command: Command) -> Command | None:
    """The command with its `framework`. None if no framework knows it."""
    for name, framework in FRAMEWORKS.items():
        if claimed := framework.claim(command):
            return claimed._replace(framework=name)
    return None


def claim_file(path: str, text: str, arguments: Sequence[str] = ()) -> Command | None:
    """The launch that a YAML file states in a framework's own form, with its caller's words."""
    for name, framework in FRAMEWORKS.items():
        if re.match(framework.markers.file, text):
            world = World(None, "the file states it")
            line = tuple(known(word, Span(path)) for word in arguments)
            return Command(path, line, (), world, Span(path), framework=name, is_file=True)
    return None


def read(command: Command, context: Context) -> Launch:
    """A framework that the command already names is not asked whether it knows the command."""
    if not command.framework:
        command = claim(command) or command
    if framework := FRAMEWORKS.get(command.framework):
        return framework.load()(command, context)
    return Unclaimed(command, context)


class Unclaimed(Launch):
    def check(self) -> list[Finding]:
        if self.command.framework == NO_FRAMEWORK or self.command.config is None:
            return []
        reason = "these are not the arguments of a trainer that specgen knows"
        return [Unchecked(ALL_RULES, self.command.span.path, reason)]

    def roles(self) -> list[Role]:
        return []


def memory_findings(launch: Launch) -> Iterator[Finding]:
    """Not part of `Launch.check`, as `drop_invalid` must give the same jobs on every card."""
    if (card := launch.card) and (roles := launch.megatron_roles()):
        from specgen.frameworks.memory.remembered import check_or_recall

        for role in roles:
            found = check_or_recall(role, card, launch.context)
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

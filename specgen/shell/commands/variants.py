"""Reads one script, and gathers its launches over all branches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.shell.bash.branches import Branch, read_script
from specgen.shell.bash.interpreter import Invocation
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.state import Remarks, Scope, Variable
from specgen.shell.bash.words import BLANK_TO_FILL, chars
from specgen.shell.commands import world_size
from specgen.shell.commands.command import Command
from specgen.shell.commands.environment import slurm_export
from specgen.shell.commands.find import Finder
from specgen.shell.commands.heuristics import Trainers


class Script(NamedTuple):
    commands: list[Command]
    gaps: list[str]
    """Why there may be launches or settings that were not seen."""
    remarks: Remarks

    @property
    def unknown_trainers(self) -> list[str]:
        return list(self.remarks.unknown_trainers)[: limits.LAUNCHES]


def read_commands(
    files: ShellFiles, trainers: Trainers, env: Mapping[str, str], arguments: Sequence[str]
) -> Script:
    text = files.read(files.script)
    allocation = world_size.header(text)
    job = slurm_export(allocation.get("export"), Invocation([], {}, None, text[0].span))

    def prepare(scope: Scope) -> None:
        for name, value in {**job.env, **world_size.slurm_variables(allocation)}.items():
            scope.variables[name] = Variable({0: value}, exported=True)
        scope.give(env, arguments, text[0].span)
        scope.no_unset = bool(re.match(r"#!\S*sh -\w*u", chars(text)))

    may_launch = trainers.may_launch(chars(text))
    search = limits.STEPS // (5 if may_launch else 10)
    try:
        reading = read_script(files, Finder(trainers, allocation), prepare, search)
    except SpecgenError as error:
        if not may_launch:
            return Script([], [], Remarks())
        if error.span and BLANK_TO_FILL.search(files.line(error.span)):
            return Script([], [f"{_line(error.span)} has a blank to fill in"], Remarks())
        raise
    variants = _variants(reading.branches)
    passed_over = list(reading.remarks.passed_over)[: limits.LAUNCHES]
    exits = [branch.exit for branch in reading.branches if branch.exit]
    stopped = len(exits) == len(reading.branches) and trainers.has_launcher(chars(text))
    stopped = stopped and not reading.remarks.unknown_trainers
    if not variants and not passed_over and not may_launch and not stopped:
        return Script([], [], Remarks(unknown_trainers=reading.remarks.unknown_trainers))
    gaps = [note.message for branch in reading.branches for note in branch.unread]
    if not reading.complete:
        gaps.append(f"only the first {len(reading.branches)} branches of the script were checked")
    if len(variants) > limits.LAUNCHES:
        gaps.append(f"only the first {limits.LAUNCHES} launches of the script were checked")
    if variants or passed_over or reading.remarks.breaks:
        gaps += passed_over
    elif reading.remarks.unknown_trainers:
        pass  # The launch was reached.
    elif exits:
        gaps.append(f"the script exits at {_line(exits[0])} before it starts a trainer")
    elif trainers.has_launch_line(chars(text)):
        gaps.append("with its defaults, the script does not reach its launch")
    return Script(variants[: limits.LAUNCHES], list(dict.fromkeys(gaps)), reading.remarks)


def _line(span: Span) -> str:
    return f"{span.path}:{span.line}"


def _variants(branches: list[Branch]) -> list[Command]:
    """Return each distinct command, with the conditions of the branches that start it."""
    groups: dict[Command, list[tuple[str, ...]]] = {}
    for branch in branches:
        for command in branch.found:
            assert isinstance(command, Command)
            groups.setdefault(command, []).append(branch.labels)
    everywhere = (
        set.intersection(*(set(b.labels) for b in branches if b.found)) if groups else set()
    )
    variants = []
    for command, paths in groups.items():
        shared = [label for label in paths[0] if all(label in path for path in paths)]
        if not shared and len(paths) < sum(bool(branch.found) for branch in branches):
            shared = list(paths[0])
        branch_name = _name([label for label in shared if label not in everywhere])
        variants.append(command._replace(branch=branch_name))
    return variants


def _name(labels: list[str]) -> str:
    """Join a branch's conditions. `DEVICE=npu` makes the `DEVICE!=gpu` before it needless."""
    settled = {label.partition("=")[0] for label in labels if re.match(r"\w+=", label)}
    kept = (label for label in labels if label.partition("!=")[0] not in settled)
    return ", ".join(dict.fromkeys(kept))

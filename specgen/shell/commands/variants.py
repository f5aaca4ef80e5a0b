"""Reads one script, and gathers its launches over all branches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.shell.bash.branches import Branch, read_script
from specgen.shell.bash.interpreter import Invocation
from specgen.shell.bash.sources import Files
from specgen.shell.bash.state import Remarks, Scope, Variable
from specgen.shell.bash.words import chars
from specgen.shell.commands import world_size
from specgen.shell.commands.environment import slurm_export
from specgen.shell.commands.find import Finder, Start
from specgen.shell.commands.heuristics import has_launch_line, may_launch


class Variant(NamedTuple):
    """A launch as some of the branches make it."""

    start: Start
    branch: str
    """Empty where every branch that reaches the launch agrees on it."""


class Script(NamedTuple):
    variants: list[Variant]
    gaps: list[str]
    """Why there may be launches or settings that were not seen."""
    remarks: Remarks


def read_launches(files: Files, env: Mapping[str, str], arguments: Sequence[str]) -> Script:
    text = files.read(files.script)
    allocation = world_size.header(text)
    job = slurm_export(allocation.get("export"), Invocation([], {}, None, text[0].span))

    def prepare(scope: Scope) -> None:
        for name, value in {**job.env, **world_size.slurm_variables(allocation)}.items():
            scope.variables[name] = Variable({0: value}, exported=True)
        scope.give(env, arguments, text[0].span)

    try:
        reading = read_script(files, Finder(allocation), prepare)
    except SpecgenError:
        if may_launch(chars(text)):
            raise
        return Script([], [], Remarks())
    variants = _variants(reading.branches)
    passed_over = list(reading.remarks.passed_over)[: limits.LAUNCHES]
    if not variants and not passed_over and not may_launch(chars(text)):
        return Script([], [], Remarks())
    gaps = [note.message for branch in reading.branches for note in branch.unread]
    if not reading.complete:
        gaps.append(f"only the first {limits.BRANCHES} branches of the script were checked")
    if len(variants) > limits.LAUNCHES:
        gaps.append(f"only the first {limits.LAUNCHES} launches of the script were checked")
    exits = [branch.exit for branch in reading.branches if branch.exit]
    if variants or passed_over or reading.remarks.breaks:
        gaps += passed_over
    elif exits:
        gaps.append(f"the script exits at {_line(exits[0])} before it starts a trainer")
    elif has_launch_line(chars(text)):
        gaps.append("with its defaults, the script does not reach its launch")
    return Script(variants[: limits.LAUNCHES], list(dict.fromkeys(gaps)), reading.remarks)


def _line(span: Span) -> str:
    return f"{span.path}:{span.line}"


def _variants(branches: list[Branch]) -> list[Variant]:
    groups: dict[Start, list[tuple[str, ...]]] = {}
    for branch in branches:
        for start in branch.found:
            assert isinstance(start, Start)
            groups.setdefault(start, []).append(branch.labels)
    everywhere = (
        set.intersection(*(set(b.labels) for b in branches if b.found)) if groups else set()
    )
    variants = []
    for start, paths in groups.items():
        shared = [label for label in paths[0] if all(label in path for path in paths)]
        if not shared and len(paths) < sum(bool(branch.found) for branch in branches):
            shared = list(paths[0])
        variants.append(
            Variant(start, _name([label for label in shared if label not in everywhere]))
        )
    return variants


def _name(labels: list[str]) -> str:
    """`DEVICE=npu` makes the `DEVICE!=gpu` before it needless."""
    settled = {label.partition("=")[0] for label in labels if re.match(r"\w+=", label)}
    kept = (label for label in labels if label.partition("!=")[0] not in settled)
    return ", ".join(dict.fromkeys(kept))

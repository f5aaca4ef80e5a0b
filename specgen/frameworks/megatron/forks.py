"""Megatron's rules on a launch that may run on a fork, another release or a parser of its own."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Diagnostic, Finding, Span, Unchecked, errors_in
from specgen.files.text import text_or_empty
from specgen.frameworks.aspects import Coverage
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.check import check_launch, read_arguments
from specgen.frameworks.megatron.claim import is_pretraining
from specgen.frameworks.megatron.flags import known_releases, release_name
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.rules.parsing import UNKNOWN_FLAG
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.program.entry import find_entry
from specgen.shell.commands.command import Command

_IN_EVERY_MEGATRON = ("world-size", "heads-tp")
_GRID_SIZE = re.compile(r"--[\w-]+-parallel-size")
_ASSIGNED = re.compile(r"(?m)^[ \t]*args\.(\w+) *=(?!=)")
_PATCHES = re.compile(r"(?m)^(?:from \S+ )?import [\w.]*megatron_(?:adapt[eo]r|patch)\b")
_PATCHED = "the entry script patches Megatron, and specgen cannot follow that"


def check_on_any_fork(
    launch: MegatronLaunch, command: Command, context: Context, coverage: Coverage
) -> list[Finding]:
    """Check a script's launch.

    Where the source is read, it tells which fork this is. An unknown flag stays a warning, since a
    script is often kept for the commit it was written on.
    """
    found = [
        each._replace(severity="warning")
        if isinstance(each, Diagnostic) and each.rule == UNKNOWN_FLAG.id
        else each
        for each in check_launch(launch, context, coverage=coverage)
    ]
    program = read_arguments(launch, context).program
    is_trusted = program and program.is_trusted(launch)
    if is_trusted and not _PATCHES.search(_entry_text(command, context)):
        return found
    return as_on_any_fork(found, launch, command, context)


def as_on_any_fork(
    found: list[Finding], launch: MegatronLaunch, command: Command, context: Context
) -> list[Finding]:
    """Turn uncertain errors into unchecked rules.

    An error stays one only if the Megatron that the script runs on surely refuses it.
    """
    text = _entry_text(command, context)
    if _PATCHES.search(text):
        return [
            Unchecked(each.rule, launch.span.path, f"{each.message}, but {_PATCHED}")
            if isinstance(each, Diagnostic)
            else each
            for each in found
        ]
    if not any(map(_is_refusal, found)):
        return found
    chosen = chosen_release(context)
    fork = ""
    if any(flag.startswith("--deepspeed") for flag in launch.args):
        fork = "Megatron-DeepSpeed has flags and checks of its own"
    elif chosen.notice and chosen.release == known_releases()[0]:
        fork = "the project's Megatron is older than specgen knows"
    assigned = _assigned_places(launch, text)
    return [_unless_uncertain(each, launch, fork, assigned) for each in found]


def _entry_text(command: Command, context: Context) -> str:
    entry = find_entry(command, context)
    return "" if isinstance(entry, str) else text_or_empty(context.project.root / entry.path)


def _assigned_places(launch: MegatronLaunch, entry_text: str) -> set[Span]:
    """Return where the flags are written to which the entry script gives another value.

    A checkpoint converter is given placeholders, and then reads the real sizes from the model.
    """
    flags = {"--" + name.replace("_", "-") for name in _ASSIGNED.findall(entry_text)}
    return {setting.span for flag, setting in launch.args.items() if flag in flags}


def _is_refusal(finding: Finding) -> bool:
    """Tell whether the finding says that Megatron stops.

    An unknown choice is one too, though it is only a warning beside unknown flags.
    """
    return isinstance(finding, Diagnostic) and (
        finding.severity == "error" or finding.rule == "bad-value"
    )


def _unless_uncertain(
    finding: Finding, launch: MegatronLaunch, fork: str, assigned: set[Span]
) -> Finding:
    if not isinstance(finding, Diagnostic) or not _is_refusal(finding):
        return finding
    reason = "" if finding.rule in _IN_EVERY_MEGATRON else fork
    own_parser = finding.rule == "bad-value" and not is_pretraining(launch.entry or "")
    if own_parser and finding.span not in _grid_places(launch):
        reason = "the entry script may define the flag itself"
    if finding.rule != "bad-value" and not assigned.isdisjoint(finding.places):
        reason = "the entry script sets the value itself"
    if not reason:
        return finding
    return Unchecked(finding.rule, launch.span.path, f"{finding.message}, but {reason}")


def _grid_places(launch: MegatronLaunch) -> set[Span]:
    return {setting.span for flag, setting in launch.args.items() if _GRID_SIZE.fullmatch(flag)}


def check_as_pinned(
    launch: MegatronLaunch, context: Context, coverage: Coverage, release: int, framework: str
) -> list[Finding]:
    """Check a launch, and keep as errors only what `release` refuses too.

    For a framework that installs its own Megatron, the newest release is no safe guess.
    """
    found = check_launch(launch, context, coverage=coverage)
    if not chosen_release(context).guessed or not (errors := errors_in(found)):
        return found
    certain = {each.rule for each in errors_in(check_launch(launch, context, release))}
    pinned = release_name(release)
    hint = f"Core {pinned}, which {framework} pins, accepts it; set `megatron` in specgen.yaml"
    return [
        each._replace(severity="warning", hint=hint)
        if isinstance(each, Diagnostic) and each in errors and each.rule not in certain
        else each
        for each in found
    ]

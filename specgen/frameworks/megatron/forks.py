"""Megatron's rules on a launch that may run on a fork, another release or a parser of its own."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.frameworks.launch import Launch
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.command_line import is_slime
from specgen.frameworks.megatron.flags import known_releases
from specgen.frameworks.megatron.releases import project_release
from specgen.project.project import Project
from specgen.shell.commands.find import is_pretraining

_IN_EVERY_MEGATRON = ("world-size", "heads-tp")
_SLIME_RELEASE = 16
_GUESSED = "the newest known"
_ABOUT_A_GRID_SIZE = re.compile(r"--[\w-]+-parallel-size ")


def check_megatron(launch: Launch, release: int, project: Project) -> list[Finding]:
    found = check_launch(launch, release, project)
    if not any(map(_is_error, found)):
        return found
    chosen = project_release(project)
    if is_slime(launch):
        guessed = (chosen.release, chosen.origin) == (release, _GUESSED)
        return _as_slime_pins(found, launch, project) if guessed else found
    fork = ""
    if any(flag.startswith("--deepspeed") for flag in launch.args):
        fork = "Megatron-DeepSpeed has flags and checks of its own"
    elif chosen.notice and chosen.release == release == known_releases()[0]:
        fork = "the project's Megatron is older than specgen knows"
    return [_doubted(each, launch, fork) for each in found]


def _is_error(finding: Finding) -> bool:
    return isinstance(finding, Diagnostic) and finding.severity == "error"


def _doubted(finding: Finding, launch: Launch, fork: str) -> Finding:
    if not isinstance(finding, Diagnostic) or not _is_error(finding):
        return finding
    reason = "" if finding.rule in _IN_EVERY_MEGATRON else fork
    own_parser = finding.rule == "bad-value" and not is_pretraining(launch.entry or "")
    if own_parser and not _ABOUT_A_GRID_SIZE.match(finding.message):
        reason = "the entry script may define the flag itself"
    if not reason:
        return finding
    return Unchecked(finding.rule, launch.span.path, f"{finding.message}, but {reason}")


def _as_slime_pins(found: list[Finding], launch: Launch, project: Project) -> list[Finding]:
    """slime pins a Megatron commit, so the newest release is no safe guess for its launches."""
    certain = {
        each.rule for each in check_launch(launch, _SLIME_RELEASE, project) if _is_error(each)
    }
    hint = f"Core 0.{_SLIME_RELEASE}, which slime pins, accepts it; set `megatron` in specgen.yaml"
    return [
        each._replace(severity="warning", hint=hint)
        if isinstance(each, Diagnostic) and _is_error(each) and each.rule not in certain
        else each
        for each in found
    ]

"""What `validate` and `layout` ask of a shell script, or of a file that states a launch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TypeGuard

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked
from specgen.core.wording import listing
from specgen.frameworks.allocation import check_allocation
from specgen.frameworks.aspects import Examined
from specgen.frameworks.framework import Caller, Context, Launch
from specgen.frameworks.launches import check_launches
from specgen.frameworks.program.launch import own_program
from specgen.frameworks.registry import claim, claim_file, known_trainers, read
from specgen.frameworks.scripts import ScriptReading, read_script, script_files
from specgen.frameworks.source import SOURCE_ASSERTION
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import HOLE, chars
from specgen.shell.commands.command import Command, FromScript
from specgen.shell.rules.home_paths import check_paths
from specgen.shell.rules.unused_options import UNUSED
from specgen.shell.rules.variables import CLUSTER_SIZE, unbound_variables
from specgen.validate.rules.entries import absent_scripts
from specgen.validate.rules.named_files import misplaced_files
from specgen.validate.targets import LAUNCH_FILE_SUFFIXES


def check_script(
    path: str, context: Context, tally: set[Examined] | None = None
) -> tuple[list[Launch], list[Finding]]:
    """Return a script's launches and findings. Both are empty if the script holds no launch."""
    if path.endswith(LAUNCH_FILE_SUFFIXES):
        commands = claim_file(path, context.project.read_text(path), context.caller.arguments)
        launches = [read(command, context) for command in commands]
        return launches, [*check_launches(launches, tally), *_unused_world(path, launches, context)]
    files = script_files(context.project, path)
    commands, findings, remarks = _read(files, context, context.caller)
    findings += absent_scripts(files)
    if not commands and not findings:
        return [], []
    launches = [read(command, context) for command in commands]
    text = chars(files.read(files.script))
    findings += _unused_world(path, launches, context)
    findings += unbound_variables(files, remarks.unbound)
    findings += misplaced_files(files, remarks.launch_lines)
    findings += check_allocation(launches, remarks)
    found = list(check_launches(launches, tally))
    if remarks.fallbacks and any(map(_is_error, found)):
        found = list(_with_fallbacks(found, path, remarks.fallbacks, context))
    as_root = "/root" in text and _uses_slime(commands, context)
    return launches, [*findings, *found, *check_paths(path, text, runs_as_root=as_root)]


def _uses_slime(commands: Sequence[Command], context: Context) -> bool:
    source = context.source("slime", "utils/arguments.py")
    return bool(source and not source.installed) or any(c.framework == "slime" for c in commands)


def _read(files: ShellFiles, context: Context, caller: Caller) -> ScriptReading:
    def take(command: Command) -> Command | None:
        if claimed := claim(command):
            return claimed
        own = own_program(command._replace(script=FromScript(files, True)), context)
        return own and own._replace(script=None)

    return read_script(files, caller, known_trainers(take))


def _is_error(finding: Finding) -> TypeGuard[Diagnostic]:
    return isinstance(finding, Diagnostic) and finding.severity == "error"


def _with_fallbacks(
    found: list[Finding], path: str, fallbacks: Mapping[Span, str], context: Context
) -> Iterator[Finding]:
    """Say which errors rest on the fallback of a variable: those that go once it is unknown.

    If a cluster normally sets the variable, the error holds only elsewhere, and becomes a warning.
    """

    @cache
    def errors_without(*names: str) -> set[tuple[str, Span]]:
        caller = context.caller._replace(env={**context.caller.env, **dict.fromkeys(names, HOLE)})
        commands = _read(script_files(context.project, path), context, caller).commands
        left = check_launches([read(command, context) for command in commands])
        return {(each.rule, each.span) for each in left if _is_error(each)}

    sizes = sorted(set(filter(CLUSTER_SIZE.fullmatch, fallbacks.values())))
    for each in found:
        if not _is_error(each):
            yield each
            continue
        spans = (each.span, *(note.span for note in each.related))
        own = list(dict.fromkeys(fallbacks[span] for span in spans if span and span in fallbacks))
        if sizes and (each.rule, each.span) not in errors_without(*sizes):
            each = _noted(each, sizes, ", which a cluster normally sets")
            each = each._replace(severity="warning")
        elif each.rule == SOURCE_ASSERTION.id:
            pass  # Any unknown value may stop the reading of the source, so that proves nothing.
        elif own and (each.rule, each.span) not in errors_without(*own):
            each = _noted(each, own, "")
        yield each


def _noted(error: Diagnostic, names: list[str], remark: str) -> Diagnostic:
    text = f"this rests on the fallback of {listing(names, 4)}{remark}"
    note = Note(f"{text}; give another value with --env {names[0]}=...")
    return error._replace(related=(*error.related, note))


def _unused_world(path: str, launches: list[Launch], context: Context) -> list[Finding]:
    given = context.caller.world
    if not (given and launches) or any(
        each.world == given or not each.world.size for each in launches
    ):
        return []
    reason = (
        "--nodes and --gpus-per-node have no effect, as the file sets its own size; "
        "change that with --env or arguments after --"
    )
    return [Unchecked(UNUSED.id, path, reason)]

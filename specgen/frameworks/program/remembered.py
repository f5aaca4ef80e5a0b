"""Follows a program only once for each command line that it accepts, until its source changes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Finding
from specgen.core.values import World
from specgen.frameworks.answers import Answers, reader_version
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.program.check import ProgramCheck
from specgen.frameworks.program.entry import EntryFile
from specgen.frameworks.program.reading import StandIns, program_reader
from specgen.shell.bash.words import chars, is_absent
from specgen.shell.commands.command import Command

_OVER_LIMIT = "the limit of steps for all trainers was reached; check this file on its own"


class _OverLimit(Exception):
    """No steps are left. This is no answer, so it must not be cached."""


def check_program(
    command: Command,
    context: Context,
    entry: EntryFile,
    coverage: Coverage,
    world: World,
    *,
    only_flags: bool = False,
    known: StandIns = (),
) -> list[Finding]:
    """Return what the program refuses. See `Argv` for `only_flags`."""
    check = ProgramCheck(command, context, entry, only_flags=only_flags, known=known)
    found: list[Finding] | None = None

    def follow() -> dict[str, Any]:
        nonlocal found
        if sum(_steps_taken(context)) >= limits.PYTHON_STEPS_OF_ALL_TRAINERS:
            raise _OverLimit
        found, own = check.findings(world)
        _steps_taken(context).append(check.steps)
        return {
            "again": bool(found) or check.reads_more,
            "claimed": sorted(each.value for each in own.claimed),
            "skipped": [(aspect.value, why) for aspect, why in own.skipped.items()],
            "sources": sorted(own.sources),
        }

    answers = _answers(context, entry.search, known)
    try:
        answer = answers.get((entry, _launch_key(command, world), only_flags), follow)
        if answer["again"] and found is None:
            answer = follow()
    except _OverLimit:
        for each in (Aspect.FLAGS, Aspect.START_UP):
            coverage.skip(each, _OVER_LIMIT)
        return []
    coverage.claim(*map(Aspect, answer["claimed"]))
    coverage.sources.update(answer["sources"])
    for aspect, why in answer["skipped"]:
        coverage.skip(Aspect(aspect), why)
    return found or []


def _launch_key(command: Command, world: World) -> tuple[object, ...]:
    """Return all that the program can learn about its launch, without lines and columns."""
    words = [(chars(word), is_absent(word)) for word in command.words]
    env = [(name, chars(value)) for name, value in command.env]
    is_open = command.forwards, command.config and command.config.open_args
    started = command.launcher, chars(command.rank_flag), bool(command.script), command.remote
    return command.entry, words, env, is_open, started, world.size, world == command.world


@per_context
def _steps_taken(context: Context) -> list[int]:
    """Return the reader's steps for each program that was followed so far."""
    return []


@per_context
def _answers(context: Context, search: tuple[str, ...], known: StandIns) -> Answers:
    files = program_reader(context, search, known).files
    version = reader_version(Path(__file__).parent)
    return Answers(f"programs {version} {files.root} {files.search} {bool(known)}", files)

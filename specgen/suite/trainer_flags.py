"""The flags that a suite's Megatron entry scripts take, whether or not a job passes them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.flags import Flag, find_flag, spellings
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.registry import read
from specgen.shell.commands.command import Command
from specgen.suite.suite import Suite

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.source import MegatronSource, Program

ENUM = "enum"
"""The type of a flag whose choices are the names of an enum. Its parser may take more words."""


class TrainerFlags(NamedTuple):
    """The flags of a trainer. Both tables are by spelling, in the parser's order."""

    flags: dict[str, Flag]
    groups: dict[str, str]
    """The title of each flag's group. It is empty without a source."""
    from_source: bool


def job_launches(suite: Suite, context: Context) -> Iterator[tuple[Command, MegatronLaunch | None]]:
    """Yield the commands of all jobs, each with its launch if that has Megatron's flags."""
    for job in suite.jobs:
        with suppress(SpecgenError):
            for command in suite.start(job).commands if job.id not in suite.faults else ():
                yield command, read(command, context).megatron


def readable_program(
    source: MegatronSource | None, launch: MegatronLaunch | None
) -> Program | None:
    program = source.program(launch) if source and launch else None
    return None if program and program.problem else program


def trainer_flags(
    launches: Iterable[MegatronLaunch | None], source: MegatronSource | None, release: int
) -> TrainerFlags:
    """Read the flags from the parsers in the source, or else take those of the release."""
    found = TrainerFlags({}, {}, from_source=True)
    for launch in {each.entry: each for each in launches if each}.values():
        program = readable_program(source, launch)
        for name in program.rows if program else spellings(release):
            if flag := program.flag(name) if program else find_flag(name, release):
                found.flags[name] = flag
        if program:
            for name, (group, members, default) in program.listing.items():
                found.groups[name] = group
                if members and (flag := found.flags.get(name)) and not flag.choices:
                    found.flags[name] = flag._replace(type=ENUM, choices=members, default=default)
        else:
            found = found._replace(from_source=False)
    return found

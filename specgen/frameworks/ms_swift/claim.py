"""Which commands are ms-swift's."""

from __future__ import annotations

from specgen.shell.bash.words import chars, known
from specgen.shell.commands.command import Command, Markers

_TASKS = ("sft", "pt", "rlhf", "export")


def claim(command: Command) -> Command | None:
    """The task becomes the first word, also where torchrun is given the task's own file."""
    if command.python:
        before, found, task = command.entry.removesuffix(".py").replace(".", "/").rpartition("/")
        if found and before.endswith("swift/cli/_megatron") and task in _TASKS:
            return command._replace(line=(known(task, command.span), *command.line))
        return None
    named = command.entry.rpartition("/")[2] == "megatron"
    return command if named and command.line and chars(command.line[0]) in _TASKS else None


MARKERS = Markers(entry=r"swift/cli/_megatron/\w+\.py")

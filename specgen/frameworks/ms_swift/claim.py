"""Which commands are ms-swift's."""

from __future__ import annotations

from specgen.shell.bash.words import chars, known
from specgen.shell.commands.command import Command, Markers

_TASKS = ("sft", "pt", "rlhf", "export")
_COMMANDS = {"megatron": _TASKS, "swift": (*_TASKS, "infer", "rollout", "deploy", "eval", "sample")}


def claim(command: Command) -> Command | None:
    """Claim the command, with the task as its first word, also if torchrun gets the task's file."""
    if command.python:
        before, found, task = command.entry.removesuffix(".py").replace(".", "/").rpartition("/")
        line = (known(task, command.span), *command.line)
        if found and before.endswith("swift/cli/_megatron") and task in _TASKS:
            return command._replace(line=line)
        if found and f"/{before}".endswith("/swift/cli") and task in _COMMANDS["swift"]:
            return command._replace(entry="swift", line=line)
        return None
    tasks = _COMMANDS.get(command.entry.rpartition("/")[2], ())
    return command if command.line and chars(command.line[0]) in tasks else None


MARKERS = Markers(entry=r"swift/cli/_megatron/\w+\.py")

"""Which commands are verl's."""

from __future__ import annotations

from specgen.frameworks.devices import device_variables
from specgen.frameworks.verl.defaults import ACTOR, ENTRIES
from specgen.shell.bash.words import HOLE, chars
from specgen.shell.commands.command import Command, Markers

_SUPERVISED = {"data", "model", "engine", "trainer"}


def claim(command: Command) -> Command | None:
    """Claim the command under its module's name. Unread variables go, as they only add branches."""
    if not command.python:
        return None
    env = device_variables(command)
    if command.line and not command.config and (inner := chars(command.line[0])) in ENTRIES:
        # A module that registers a plug-in, then runs verl.
        return command._replace(entry=inner, line=command.line[1:], env=env)
    dotted = "." + command.entry.removesuffix(".py").replace("/", ".")
    if module := next((name for name in ENTRIES if dotted.endswith("." + name)), None):
        return command._replace(entry=module, env=env, strict=True)
    unknown = HOLE in dotted
    if not unknown and not dotted.startswith((".recipe.", ".verl")):
        return None
    written = [chars(word) for word in command.words]
    if any(word.startswith(ACTOR) for word in written):
        return command._replace(entry=dotted[1:].replace(HOLE, "?"), env=env)
    if unknown and {word.partition(".")[0] for word in written} >= _SUPERVISED:
        return command._replace(entry="verl.trainer.sft_trainer", env=env)
    return None


MARKERS = Markers(
    entry=r"verl\.(?:trainer|experimental)\.[\w.]+", setting=r"\+*actor_rollout_ref\.[\w.]+="
)

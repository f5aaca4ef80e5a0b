"""Lists the frameworks, and finds the one that knows a command. Each is loaded on first use."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from specgen.core.diagnostics import Span
from specgen.core.values import World
from specgen.frameworks.framework import Context, Framework, Launch
from specgen.frameworks.megatron import claim as megatron
from specgen.frameworks.megatron_bridge import claim as bridge
from specgen.frameworks.ms_swift import claim as ms_swift
from specgen.frameworks.nemo_rl import claim as nemo_rl
from specgen.frameworks.slime import claim as slime
from specgen.frameworks.verl import claim as verl
from specgen.shell.bash.words import known
from specgen.shell.commands.command import Command
from specgen.shell.commands.heuristics import Trainers


def _load_verl() -> type[Launch]:
    from specgen.frameworks.verl.check import VerlLaunch

    return VerlLaunch


def _load_nemo_rl() -> type[Launch]:
    from specgen.frameworks.nemo_rl.check import NemoLaunch

    return NemoLaunch


def _load_ms_swift() -> Callable[[Command, Context], Launch]:
    from specgen.frameworks.ms_swift.check import read_launch

    return read_launch


def _load_slime() -> Callable[[Command, Context], Launch]:
    from specgen.frameworks.slime.check import read_launch

    return read_launch


def _load_bridge() -> type[Launch]:
    from specgen.frameworks.megatron_bridge.check import BridgeLaunch

    return BridgeLaunch


def _load_megatron() -> type[Launch]:
    from specgen.frameworks.megatron.training import Training

    return Training


FRAMEWORKS: dict[str, Framework] = {
    framework.name: framework
    for framework in (  # They are asked in this order.
        Framework("verl", verl.claim, _load_verl, verl.MARKERS),
        Framework("nemo-rl", nemo_rl.claim, _load_nemo_rl, nemo_rl.MARKERS),
        Framework("ms-swift", ms_swift.claim, _load_ms_swift, ms_swift.MARKERS),
        Framework("slime", slime.claim, _load_slime, slime.MARKERS),
        Framework(bridge.FRAMEWORK, bridge.claim, _load_bridge, bridge.MARKERS),
        Framework("megatron", megatron.claim, _load_megatron, megatron.MARKERS),
    )
}


def claim(command: Command) -> Command | None:
    """Return the command with its `framework`. None if no framework knows it."""
    for name, framework in FRAMEWORKS.items():
        if claimed := framework.claim(command):
            return claimed._replace(framework=name)
    return None


def known_trainers(take: Callable[[Command], Command | None] = claim) -> Trainers:
    """Tell the shell reader about all frameworks. `take` picks the commands that are wanted."""
    return Trainers(take, [framework.markers for framework in FRAMEWORKS.values()])


def claim_file(path: str, text: str, arguments: Sequence[str] = ()) -> list[Command]:
    """Return the launches that a file states in a framework's own form, with its caller's words."""
    line = tuple(known(word, Span(path)) for word in arguments)
    if path.endswith(".py"):
        return [each._replace(line=line) for each in bridge.recipes(path, text)]
    for name, framework in FRAMEWORKS.items():
        if re.match(framework.markers.file, text):
            world = World(None, "the file states it")
            return [Command(path, line, (), world, Span(path), framework=name, is_file=True)]
    return []


def read(command: Command, context: Context) -> Launch:
    """Read a command as its framework's Launch.

    A framework that the command already names is not asked whether it knows the command.
    """
    if not command.framework:
        command = claim(command) or command
    if framework := FRAMEWORKS.get(command.framework):
        return framework.load()(command, context)
    from specgen.frameworks.program.launch import ProgramLaunch

    return ProgramLaunch(command, context)

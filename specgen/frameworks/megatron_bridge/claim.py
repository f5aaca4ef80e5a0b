"""Which commands and files are Megatron-Bridge's."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Span
from specgen.core.values import World
from specgen.shell.commands.command import Command, Markers

FRAMEWORK = "megatron-bridge"
RUNNER = "scripts/training/run_recipe.py"
_RECIPE = re.compile(r"(?m)^def ([a-z]\w*)\(([^)]*)\)\s*->\s*[\"']?ConfigContainer[\"']?:")
_HARDWARE = re.compile(r"_([1-9][0-9]{0,5})gpu_([a-z0-9]+)")


def claim(command: Command) -> Command | None:
    if not command.python or command.config or not command.entry.endswith(RUNNER):
        return None
    return command


def recipes(path: str, text: str) -> list[Command]:
    """Return a launch for each public function that makes a whole config without arguments."""
    found = {}
    for each in _RECIPE.finditer(text) if "megatron.bridge" in text else ():
        name, parameters = each.groups()
        if parameters.strip() and not re.match(r"\s*\*\*|[^,]*=", parameters):
            continue
        span = Span(path, text.count("\n", 0, each.start()) + 1, len("def ") + 1)
        world = World(None, "the recipe's name has no number of GPUs (give --nodes)")
        command = Command(path, (), (), world, span, framework=FRAMEWORK, is_file=True, recipe=name)
        if hardware := _HARDWARE.search(name):
            world = World(int(hardware[1]), "the recipe's name", span)
            command = command._replace(world=world, platform=hardware[2])
        found[name] = command
    return list(found.values())


MARKERS = Markers(entry=re.escape(RUNNER))

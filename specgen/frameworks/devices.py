"""Whether a launch asks for more GPUs than its script lets it see."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.core.wording import plural
from specgen.shell.bash.words import Text, chars, place
from specgen.shell.commands.command import NO_FRAMEWORK, Command

if TYPE_CHECKING:
    from specgen.frameworks.framework import Launch

VISIBLE_DEVICES = define(
    "visible-devices",
    "error",
    """A launch asks for more GPUs on a node than its script makes visible.

A rank fails when it selects a GPU that it cannot see, and a Ray job waits for one or stops:

    CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc-per-node 8 pretrain_gpt.py

List more devices, or ask for fewer. The variables of ROCm and Ascend count too. This is a warning
where Slurm or a running Ray cluster may give the workers other devices, and for a trainer of your
own, whose ranks may share a GPU.""",
    subject="Launch scripts",
)
_LISTS = tuple(f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR", "ASCEND_RT"))
_SCHEDULERS = ("RAY_ADDRESS", "SLURM_JOB_ID")
_DEVICES = re.compile(r"\d+(?:, ?\d+)*,?")


def device_variables(command: Command) -> tuple[tuple[str, Text], ...]:
    """Return the environment variables that this rule reads."""
    lists = tuple(each for each in command.env if each[0] in _LISTS)
    return lists and (*lists, *(each for each in command.env if each[0] in _SCHEDULERS))


def _after_ray_start(command: Command, devices: Span) -> bool:
    """Tell whether the devices are set after `ray start`.

    Ray's workers keep the devices that `ray start` saw. torchrun's ranks are not Ray's.
    """
    if command.script is None or command.world.size:
        return False
    earlier = (devices._replace(line=line) for line in range(1, devices.line))
    return any(re.match(r"[^#]*\bray start\b", command.script.files.line(at)) for at in earlier)


def check_devices(launch: Launch) -> Iterator[Diagnostic]:
    command = launch.command
    env = dict(device_variables(command))
    lists = {name: chars(text) for name, text in env.items() if name in _LISTS}
    if not lists or not all(map(_DEVICES.fullmatch, lists.values())):
        return
    # Which variable counts depends on the machine.
    count, name = max((len(re.findall(r"\d+", text)), name) for name, text in lists.items())
    world = launch.world
    if world.per_node and world.per_node > count:
        own_ranks = command.world.per_node == world.per_node or world.size == world.per_node
        elsewhere = command.remote or env.keys() != lists.keys()
        certain = own_ranks and not elsewhere and not _after_ray_start(command, place(env[name]))
        certain = certain and command.framework != NO_FRAMEWORK
        yield VISIBLE_DEVICES.at(
            place(env[name]),
            f"{name} shows {plural(count, 'GPU')}, but the launch takes {world.per_node} on a node",
            Note(f"the GPUs: {world.origin}", world.span),
            severity=None if certain else "warning",
        )

"""All rules over one slime launch."""

from __future__ import annotations

from specgen.core.diagnostics import Finding
from specgen.core.values import World
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.command_line import megatron_launch
from specgen.frameworks.megatron.forks import check_as_pinned
from specgen.frameworks.megatron.launch import MegatronLaunch
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.slime.claim import ACTOR
from specgen.shell.bash.words import Text, hole, known
from specgen.shell.commands.command import Command
from specgen.shell.commands.world_size import grid_world

_PINNED_RELEASE = 16


class SlimeLaunch(Launch):
    megatron: MegatronLaunch

    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        launch = megatron_launch(command, context)
        nodes, gpus = (_text(launch, flag) for flag in ACTOR)
        world = grid_world(nodes, gpus or known("8", command.span), ACTOR)
        self.megatron = launch._replace(
            world=world if world.size else context.caller.world or world,
            mode="pretraining",
            layout_only="the script does not state it",
        )

    def check(self) -> list[Finding]:
        return check_as_pinned(self.megatron, self.context, _PINNED_RELEASE, "slime")

    def roles(self) -> list[Role]:
        return [describe(self.megatron, self.context.megatron.release)]

    @property
    def world(self) -> World:
        return self.megatron.world


def _text(launch: MegatronLaunch, flag: str) -> Text | None:
    setting = launch.args.get(flag)
    if setting and setting.unknown:
        return hole(setting.unknown, setting.span)
    return known(setting.words[0], setting.span) if setting and setting.words else None

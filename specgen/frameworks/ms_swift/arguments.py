"""What the `megatron` command is given: flags, a YAML file of flags, and its number of ranks."""

from __future__ import annotations

from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.core.values import Setting, World
from specgen.files.nodes import MapNode, Scalar
from specgen.files.yaml import read_yaml
from specgen.frameworks.config.flags import FlagConfig
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.command_line import flag_settings
from specgen.frameworks.megatron.installed import chosen_release
from specgen.shell.bash.words import HOLE, Text, chars, known
from specgen.shell.commands.command import Command
from specgen.shell.commands.world_size import grid_world

_DEFAULTS = {
    "--micro_batch_size": "1",
    "--global_batch_size": "16",
    "--expert_tensor_parallel_size": "1",
    "--use_distributed_optimizer": "true",
    "--num_generations": "8",
    **{f"--{axis}_parallel_size": "1" for axis in ("tensor_model", "pipeline_model", "context")},
}
_RANKS = ("NNODES", "NPROC_PER_NODE")


class SwiftConfig(FlagConfig):
    reader = "ms-swift"

    def on(self, key: str) -> bool:
        return super().on(key) and self.known(key).text.lower() not in ("no", "n", "f", "none")


def read_arguments(command: Command, context: Context) -> tuple[SwiftConfig, World]:
    words, env = command.words[1:], dict(command.env)
    args, unread = flag_settings(words, chosen_release(context).release)
    args = {"--" + flag[2:].replace("-", "_"): setting for flag, setting in args.items()}
    if words and not chars(words[0]).startswith("-") and chars(words[0]) != HOLE:
        if (root := arguments_file(words[0], command, context)) is None:
            unread = f"{chars(words[0]).replace(HOLE, '...')[-80:]} could not be read"
        else:
            args = _flags(root) | args
            stated = root.mapping("ENV").values.items()
            env = {n: known(v.text, v.span) for n, v in stated if isinstance(v, Scalar)} | env
    if "--config" in args:
        unread = "--config names a file that specgen does not read"
    config = SwiftConfig(args, _DEFAULTS, unread)
    world = swift_world(command, env)
    if config.is_set("--use_ray"):
        world = World(None, "Ray places the ranks")
    return config, context.caller.completed(world)


def arguments_file(name: Text, command: Command, context: Context) -> MapNode | None:
    path = command.script and command.script.files.locate(name, dict(command.env).get("PWD"))
    try:
        root = read_yaml(Path(path), context.project.relative(path)).root if path else None
    except SpecgenError:
        return None
    return root if isinstance(root, MapNode) else None


def _flags(root: MapNode) -> dict[str, Setting]:
    return {
        f"--{name}": Setting((node.text,), node.span)
        if isinstance(node, Scalar)
        else Setting((), node.span, "it is a list or a mapping")
        for name, node in root.values.items()
    }


def swift_world(command: Command, env: dict[str, Text]) -> World:
    if command.python:
        return command.world
    nodes, per_node = map(env.get, _RANKS)
    if per_node is None:
        return World(None, "the script does not export NPROC_PER_NODE")
    return grid_world(nodes, per_node, _RANKS)

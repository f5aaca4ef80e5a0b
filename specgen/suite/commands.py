"""A model config, alone or with a job, as the commands that it stands for."""

from __future__ import annotations

import re
from collections.abc import Callable

from specgen.core.values import Setting, World
from specgen.core.wording import plural
from specgen.files.nodes import Scalar
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, argument
from specgen.shell.commands.command import Command, FromConfig
from specgen.suite.job_files import JobFiles, config_world

NO_SIZE = World(None, "no job uses this file; give --nodes and --gpus-per-node")
Arguments = dict[str, Setting]


def lone_commands(
    config: ModelConfig, world: World | None, arguments: Callable[[ModelConfig, str], Arguments]
) -> list[Command]:
    """The commands of a config that no job runs."""
    if config.perf:
        return [_benchmark(config)]
    world = world or NO_SIZE
    nodes = world.size // world.per_node if world.size and world.per_node else 1
    # A private recipe picks the hardware of a release case, so only its name can tell.
    platform = config.path if config.test_type == "release" else None
    return [
        _command(
            config,
            block,
            arguments(config, block),
            config_world(config, block, nodes) or world,
            platform,
        )
        for block in config.blocks or ["MODEL_ARGS"]
    ]


def job_commands(
    job: Job,
    files: JobFiles,
    config: ModelConfig,
    arguments: Callable[[Job, ModelConfig, str], Arguments],
    *,
    resizes: bool = False,
) -> list[Command]:
    """Return a job's commands. With `resizes`, the config's GPUS_PER_NODE replaces the job's."""
    if config.perf:
        return [_benchmark(config)]
    commands = []
    for block in config.blocks or ["MODEL_ARGS"]:
        world = (resizes and config_world(config, block, job.nodes)) or job_world(job, files)
        args = arguments(job, config, block)
        commands.append(_command(config, block, args, world, job.platform, files.entry or ""))
    return commands


def _command(
    config: ModelConfig,
    block: str,
    args: Arguments,
    world: World,
    platform: str | None,
    entry: str = "",
) -> Command:
    env = config.env
    if isinstance(before := config.root.get("BEFORE_SCRIPT"), Scalar):
        env |= assigned(before, "BEFORE_SCRIPT")
    label = block if len(config.blocks) > 1 else ""
    stated = FromConfig(args, env, mode=config.mode, platform=platform, label=label)
    span = config.root.keys.get(block, config.root).span
    return Command(
        entry, (), (), world, span, framework=config.root.text("FRAMEWORK") or "", config=stated
    )


def _benchmark(config: ModelConfig) -> Command:
    """Return a benchmark's command, which always starts TP x PP x max(DP, EP) ranks."""
    root = config.root
    flags = {
        "TP": "--tensor-model-parallel-size",
        "PP": "--pipeline-model-parallel-size",
        "EP": "--expert-model-parallel-size",
    }
    args = {flag: argument(node) for key, flag in flags.items() if (node := root.get(key))}
    elsewhere = "the model's shape is in the benchmark server's arguments"
    texts = [root.text(key) or "1" for key in ("TP", "PP", "DP", "EP")]
    world = World(None, "a parallel size is not a whole number")
    if all(re.fullmatch("[1-9][0-9]{0,5}", text) for text in texts):
        tp, pp, dp, ep = map(int, texts)
        origin = f"TP {tp} x PP {pp} x the larger of DP {dp} and EP {ep}"
        world = World(tp * pp * max(dp, ep), origin, (root.get("DP") or root).span)
        if tp > 1:
            args["--expert-tensor-parallel-size"] = Setting((), root.span, elsewhere)
    stated = FromConfig(args, mode="inference", model_elsewhere=elsewhere)
    return Command("", (), (), world, root.span, framework="megatron", config=stated)


def assigned(script: Scalar, where: str) -> dict[str, Setting]:
    """The variables that shell text may set, where the bash reader does not tell."""
    names = re.findall(r"\b([A-Z][A-Z0-9_]*)=", script.text)
    return {name: Setting((), script.span, f"{where} sets it") for name in names}


def job_world(job: Job, files: JobFiles) -> World:
    if files.ranks is None:
        return World(None, "the job does not state how many GPUs it starts")
    origin = f"{plural(job.nodes, 'node')} x {files.ranks}"
    remarks = [] if job.spec.get("nodes") else ["1 node is the default"]
    if remarks := [*remarks, *filter(None, [files.ranks_origin])]:
        origin += f" ({'; '.join(remarks)})"
    return World(job.nodes * files.ranks, origin, files.ranks_span, files.ranks)

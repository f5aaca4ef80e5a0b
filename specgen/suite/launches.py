"""A model config, alone or with a job, as the launches that it stands for."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from specgen.core.diagnostics import Span
from specgen.core.wording import plural
from specgen.files.nodes import MapNode, Scalar, is_null
from specgen.frameworks.launch import Framework, Launch, Setting, World
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, argument, unquoted
from specgen.suite.harness.megatron_lm import LAUNCHER, Driver, launcher_source
from specgen.suite.job_files import Wiring, uses_model_args

NO_SIZE = World(None, "no job uses this file; give --nodes and --gpus-per-node")


def _block_arguments(config: ModelConfig, block: str, driver: Driver | None) -> dict[str, Setting]:
    args = config.arguments(block, driver=driver is not None)
    if driver and "\\" in config.document.text:
        for flag, each in args.items():
            text = " ".join(each.words)
            if "\\" in text and set(text).isdisjoint(driver.guarded):
                args[flag] = each._replace(words=tuple(unquoted(text)))
    if driver is None or driver.quotes:
        return args
    return {
        flag: each._replace(words=tuple(" ".join(each.words).split()))
        for flag, each in args.items()
    }


def job_arguments(
    job: Job, config: ModelConfig, block: str, driver: Driver | None
) -> dict[str, Setting]:
    """The config's arguments under the recipe's overrides."""
    args = _block_arguments(config, block, driver)
    for flag, node in job.args.items():
        if is_null(node):
            args.pop(flag, None)
        else:
            args[flag] = argument(node)
    return args


def config_launches(
    config: ModelConfig, world: World | None = None, driver: Driver | None = None
) -> list[Launch]:
    """The launches of a config that no job runs."""
    if config.perf:
        return [_perf_launch(config)]
    world = world or NO_SIZE
    nodes = world.size // world.per_node if world.size and world.per_node else 1
    # A private recipe picks the hardware of a release case, so only its name can tell.
    platform = config.path if config.test_type == "release" else None
    return [
        _launch(config, block, _block_arguments(config, block, driver or Driver()), None)._replace(
            world=_own_world(config, block, nodes) or world, platform=platform
        )
        for block in config.blocks or ["MODEL_ARGS"]
    ]


def job_launches(
    job: Job, wiring: Wiring, config: ModelConfig, driver: Driver | None
) -> list[Launch]:
    if config.perf:
        return [_perf_launch(config)]
    script = job.template("script")
    launches = []
    for block in config.blocks or ["MODEL_ARGS"]:
        launch = _launch(config, block, job_arguments(job, config, block, driver), wiring.entry)
        own_world = _own_world(config, block, job.nodes) if driver else None
        launch = launch._replace(world=own_world or _world(job, wiring), platform=job.platform)
        if script and not driver:
            launch = _beside_script(launch, script, uses_model_args(job))
        launches.append(launch)
    return launches


@lru_cache(maxsize=4)
def driver_environment(root: Path) -> dict[str, Setting]:
    """The defaults that the checkout's test launcher exports, such as NCCL_ALGO."""
    return {
        match[1]: Setting((match[2],), Span(LAUNCHER, number))
        for number, line in enumerate(launcher_source(root).splitlines(), 1)
        if (match := re.fullmatch(r'export (\w+)="?\$\{\1:-([^$}]+)\}"?', line))
    }


def _launch(config: ModelConfig, block: str, args: dict[str, Setting], entry: str | None) -> Launch:
    place = config.root.keys.get(block, config.root)
    before = config.root.get("BEFORE_SCRIPT")
    env = config.env
    if isinstance(before, Scalar):
        env |= _assigned(before, "BEFORE_SCRIPT")
    return Launch(
        framework=_framework(config, args, entry),
        span=place.span,
        world=NO_SIZE,
        args=args,
        env=env,
        entry=entry,
        mode=config.mode,
        label=block if len(config.blocks) > 1 else "",
    )


def _perf_launch(config: ModelConfig) -> Launch:
    """An inference benchmark starts TP x PP x max(DP, EP) ranks, whatever its job asks for."""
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
    return Launch("perf", root.span, world, args, {}, mode="inference", layout_only=elsewhere)


def _beside_script(launch: Launch, script: Scalar, passes_args: bool) -> Launch:
    """A recipe's own script may set variables, and flags beside `{model_args}`."""
    commands = script.text.replace("\\\n", " ").splitlines() if passes_args else []
    beside = " ".join(command for command in commands if "{model_args}" in command)
    added = {
        flag: Setting((), script.span, "the job's script passes it")
        for flag in re.findall(r"(?<= )--[a-z][\w-]*", re.split(r"\.py\b", beside)[-1])
    }
    env = {**launch.env, **_assigned(script, "the job's script")}
    return launch._replace(args={**launch.args, **added}, env=env)


def _assigned(script: Scalar, where: str) -> dict[str, Setting]:
    names = re.findall(r"\b([A-Z][A-Z0-9_]*)=", script.text)
    return {name: Setting((), script.span, f"{where} sets it") for name in names}


def _framework(config: ModelConfig, args: dict[str, Setting], entry: str | None) -> Framework:
    if config.root.text("FRAMEWORK") == "other":
        return "other"
    dotted = [key for key in args if "." in key and not key.startswith("-")]
    if "nemo" in (entry or "").lower() or len(dotted) * 2 > len(args):
        return "nemo"
    return "megatron"


def _world(job: Job, wiring: Wiring) -> World:
    if wiring.ranks is None:
        return World(None, "the job does not state how many GPUs it starts")
    origin = f"{plural(job.nodes, 'node')} x {wiring.ranks}"
    remarks = [] if job.spec.get("nodes") else ["1 node is the default"]
    if remarks := [*remarks, *filter(None, [wiring.ranks_origin])]:
        origin += f" ({'; '.join(remarks)})"
    return World(job.nodes * wiring.ranks, origin, wiring.ranks_span, wiring.ranks)


def _own_world(config: ModelConfig, block: str, nodes: int) -> World | None:
    """The size, where the config itself sets GPUS_PER_NODE for this block or for all."""
    sections: tuple[MapNode, ...] = (
        config.root.mapping("MODEL_ENV_VARS").mapping(block),
        config.root.mapping("ENV_VARS"),
    )
    for section in sections:
        if (text := section.text("GPUS_PER_NODE")) is not None:
            if not re.fullmatch("[1-9][0-9]{0,5}", text):
                return World(None, f"GPUS_PER_NODE is {text}")
            origin = f"{plural(nodes, 'node')} x GPUS_PER_NODE {text}"
            return World(nodes * int(text), origin, section.values["GPUS_PER_NODE"].span, int(text))
    return None

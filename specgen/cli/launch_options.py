"""The options that `validate` and `layout` share: what a file does not say about its launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from math import isnan
from typing import Any

import click

from specgen.cli.options import assignments, whole_number, with_options
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.framework import Caller


def _card_size(value: Any) -> float:
    size: float = click.FloatRange(0.001, 2**20).convert(value, None, None)
    if isnan(size):  # it is inside every range
        raise click.BadParameter("nan is not a size")
    return size


_SIZE = whole_number(1, 2**20)
_OPTIONS = (
    click.option(
        "--megatron",
        "release",
        metavar="X.Y",
        help="The Megatron Core release.  [default: the project's]",
    ),
    click.option(
        "--megatron-source",
        metavar="DIR",
        help="Read Megatron's own checks from the `megatron` package in DIR; `none` reads none.  "
        "[default: the checkout or its submodule]",
    ),
    click.option(
        "--source",
        "sources",
        multiple=True,
        metavar="DIR",
        help="A folder of Python packages that jobs run on: a checkout, an unpacked wheel or a "
        "site-packages. Repeatable.",
    ),
    click.option(
        "--nodes",
        type=_SIZE,
        metavar="N",
        help="The number of nodes, if no job or script states it. `layout` also resizes a job.",
    ),
    click.option(
        "--gpus-per-node", type=_SIZE, metavar="G", help="GPUs on each node.  [default: 8]"
    ),
    click.option(
        "--env",
        multiple=True,
        metavar="NAME=VALUE",
        callback=assignments,
        help="Check a script as if its caller had set this variable. Repeatable.",
    ),
    click.option(
        "--hf-config",
        type=click.Path(exists=True),
        metavar="FILE",
        help="The Hugging Face config.json of a script's model.",
    ),
    click.option(
        "--gpu-memory",
        type=_card_size,
        metavar="GIB",
        help="The memory of each GPU.  [default: from specgen.yaml or the platform's name]",
    ),
    click.option(
        "--vocab",
        type=whole_number(1, 2**31),
        metavar="N",
        help="The tokenizer's size before padding, for the memory estimate.",
    ),
)
_SCRIPT_ARGUMENTS = "specgen.script_arguments"


class TakesScriptArguments(click.Command):
    """What follows `--` is what a script would be called with."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_SCRIPT_ARGUMENTS] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])


def launch_options(function: Callable[..., int]) -> Callable[..., int]:
    """Passes `release`, and the other options as `caller`."""

    @wraps(function)
    def command(
        nodes: int | None,
        gpus_per_node: int | None,
        env: dict[str, str],
        hf_config: str | None,
        gpu_memory: float | None,
        vocab: int | None,
        megatron_source: str | None,
        sources: tuple[str, ...],
        **options: Any,
    ) -> int:
        world = None
        if nodes or gpus_per_node:
            count, each = nodes or 1, gpus_per_node or 8
            origin = f"{plural(count, 'node')} x {each}"
            if not (nodes and gpus_per_node):
                origin += f" ({'8 per node' if nodes else '1 node'} is the default)"
            world = World(count * each, origin, None, each)
        arguments = click.get_current_context().meta[_SCRIPT_ARGUMENTS]
        caller = Caller(
            world, env, arguments, hf_config, gpu_memory, vocab, megatron_source, sources
        )
        return function(caller=caller, **options)

    return with_options(command, *_OPTIONS)

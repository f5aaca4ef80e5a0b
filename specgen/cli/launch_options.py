"""The options that `validate` and `layout` share: what a file does not say about its launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from math import isnan
from typing import Any

import click

from specgen.cli.options import assignments
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.framework import Caller


def _a_number(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and isnan(value):  # it is inside every range
        raise click.BadParameter("nan is not a size")
    return value


_SIZE = click.IntRange(1, 2**20)
_OPTIONS = (
    click.option(
        "--megatron",
        "release",
        metavar="X.Y",
        help="The Megatron Core release. Default: the project's.",
    ),
    click.option(
        "--megatron-source",
        metavar="DIR",
        help="A folder that holds the `megatron` package, whose own checks are read; or `none`. "
        "Default: the checkout or its submodule.",
    ),
    click.option(
        "--source",
        "sources",
        multiple=True,
        metavar="DIR",
        help="A folder of Python packages that jobs run on: a checkout, an unpacked wheel or a "
        "site-packages. It repeats.",
    ),
    click.option(
        "--nodes",
        type=_SIZE,
        metavar="N",
        help="Nodes, for a file that no job or script gives a size. `layout` resizes a job too.",
    ),
    click.option("--gpus-per-node", type=_SIZE, metavar="G", help="GPUs on each.  [default: 8]"),
    click.option(
        "--env",
        multiple=True,
        metavar="NAME=VALUE",
        callback=assignments,
        help="A variable that a script's caller sets.",
    ),
    click.option(
        "--hf-config",
        type=click.Path(exists=True),
        metavar="FILE",
        help="The Hugging Face config.json of a script's model.",
    ),
    click.option(
        "--gpu-memory",
        type=click.FloatRange(0.001, 2**20),
        callback=_a_number,
        metavar="GIB",
        help="The memory of each GPU. Default: from specgen.yaml, or from the platform's name.",
    ),
    click.option(
        "--vocab",
        type=click.IntRange(1, 2**31),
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
            default = (
                ""
                if nodes and gpus_per_node
                else f" ({'8 per node' if nodes else '1 node'} is the default)"
            )
            world = World(count * each, f"{plural(count, 'node')} x {each}{default}", None, each)
        arguments = click.get_current_context().meta[_SCRIPT_ARGUMENTS]
        caller = Caller(
            world, env, arguments, hf_config, gpu_memory, vocab, megatron_source, sources
        )
        return function(caller=caller, **options)

    decorated: Callable[..., int] = command
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated

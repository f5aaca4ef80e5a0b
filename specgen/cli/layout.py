"""`specgen layout`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial

import click

from specgen.cli.launch_options import TakesScriptArguments, launch_options
from specgen.cli.options import (
    current_project,
    format_option,
    print_json,
    say,
    whole_number,
    with_options,
)
from specgen.core.limits import LAYOUTS_SEARCHED
from specgen.core.wording import printable
from specgen.frameworks.cards import Fit
from specgen.frameworks.framework import Caller, Context
from specgen.frameworks.megatron.arguments import CP, EP, ETP, GBS, MBS, PP, TP
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.memory.report import memory_notes
from specgen.layout.layouts import (
    Layouts,
    launch_record,
    launch_text,
    ranked_layouts,
    read_layouts,
    role_record,
    suggestions_text,
)
from specgen.output.terminal import finding, painter

_BEST = 10
_FLAGS = {
    "tp": TP,
    "pp": PP,
    "cp": CP,
    "ep": EP,
    "etp": ETP,
    "layers": "--num-layers",
    "heads": "--num-attention-heads",
    "experts": "--num-experts",
    "micro_batch": MBS,
    "global_batch": GBS,
}


def _size_options(function: Callable[..., int]) -> Callable[..., int]:
    size = partial(click.option, type=whole_number(1, 2**31), metavar="N")
    options = (size(f"--{k.replace('_', '-')}", help=f"Megatron's {v}.") for k, v in _FLAGS.items())
    return with_options(function, *options)


@click.command("layout", cls=TakesScriptArguments)
@click.argument(
    "target",
    required=False,
    type=click.Path(dir_okay=False),
    metavar="[FILE | TEST_CASE | JOB] [-- SCRIPT_ARGUMENT...]",
)
@_size_options
@launch_options
@click.option("--suggest", is_flag=True, help="List the nearest layouts for this model and GPUs.")
@click.option("--all", "every", is_flag=True, help=f"With --suggest, list all, not just {_BEST}.")
@format_option("text", "json")
def command(
    target: str | None,
    release: str | None,
    caller: Caller,
    suggest: bool,
    every: bool,
    output_format: str,
    **sizes: int | None,
) -> int:
    """Show how a launch splits its ranks, and what each pipeline stage holds in GPU memory.

    The launch is a model config, a launch script, a test case, a job id or bare sizes.
    Exits 1 if the layout breaks a rule or cannot fit in memory; with --suggest, if no layout fits.

    \b
    Examples:
      specgen layout --nodes 2 --gpus-per-node 8 --tp 2 --pp 2 --ep 8 --etp 1
      specgen layout model_config.yaml --nodes 4 --gpu-memory 80 --suggest
    """
    flags = {_FLAGS[name]: size for name, size in sizes.items() if size}
    if not (target or flags or caller.world):
        raise click.UsageError("give a FILE, or sizes such as --nodes 2 --tp 2")
    if every and not suggest:
        raise click.UsageError("--all needs --suggest")
    project = current_project()
    context = Context(project, caller, release)
    if notice := chosen_release(context).notice:
        say(notice)
    if target and os.path.exists(target):
        target = project.relative(target)
    layouts = read_layouts(target, flags, context)
    for note in layouts.notes:
        say(f"note: {note}")
    if suggest:
        return _suggest(layouts, context, output_format, None if every else _BEST)
    if output_format == "json":
        print_json({"launches": list(map(launch_record, layouts.shown))})
    else:
        texts = (launch_text(each, painter(sys.stdout)) for each in layouts.shown)
        print("\n\n".join(texts) or printable(f"no launch in {target}"))
    sys.stdout.flush()
    for fault in layouts.faults:
        print("\n" + finding(fault, project.root, painter(sys.stderr)), file=sys.stderr)
    return int(any(fault.severity == "error" for fault in layouts.faults))


def _suggest(layouts: Layouts, context: Context, output_format: str, most: int | None) -> int:
    if not layouts.launches:
        raise click.UsageError("--suggest needs a Megatron launch, and this file has none")
    fitting, complete = ranked_layouts(layouts, context)
    if output_format == "json":
        found = {"suggestions": [role_record(*each) for each in fitting], "complete": complete}
        print_json({"launches": list(map(launch_record, layouts.shown)), **found})
    elif fitting:
        print(suggestions_text(fitting[:most], painter(sys.stdout)))
        if most and len(fitting) > most:
            say(f"these are the best {most} of {len(fitting):,}; --all lists the others")
        say("these pass the layout rules; no estimate can promise that one fits in memory")
        for note in memory_notes(fitting[0].memory, "training"):
            say(note)
    else:
        print("no layout fits" if complete else "no layout that was tried fits")
    if len(layouts.launches) > 1:
        first = layouts.launches[0]
        say(f"of several launches, this is for {first.label or f'line {first.span.line}'}")
    if not complete:
        say(f"the search stopped at its limit of {LAYOUTS_SEARCHED:,} layouts, by rising TP")
    return int(all(each.memory.fit() is Fit.CANNOT for each in fitting))

"""`specgen layout`."""

from __future__ import annotations

import sys
from collections.abc import Callable

import click

from specgen.cli.launch_options import TakesScriptArguments, launch_options
from specgen.cli.options import current_project, format_option, print_json, say
from specgen.core.limits import LAYOUTS_SEARCHED
from specgen.core.wording import printable
from specgen.frameworks.framework import Caller, Context
from specgen.frameworks.megatron.arguments import CP, EP, ETP, GBS, MBS, PP, TP
from specgen.frameworks.megatron.layout import fitting_layouts
from specgen.output.terminal import finding, painter
from specgen.project.project import Project
from specgen.validate.layout import (
    Layouts,
    launch_record,
    launch_text,
    read_layouts,
    role_record,
    suggestions_text,
)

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
    for name, flag in reversed(_FLAGS.items()):
        option = "--" + name.replace("_", "-")
        function = click.option(
            option, type=click.IntRange(1, 2**31), metavar="N", help=f"Megatron's {flag}."
        )(function)
    return function


@click.command("layout", cls=TakesScriptArguments)
@click.argument(
    "file",
    required=False,
    type=click.Path(exists=True, dir_okay=False),
    metavar="[FILE] [-- SCRIPT_ARGUMENT...]",
)
@_size_options
@launch_options
@click.option("--suggest", is_flag=True, help="List the layouts that fit this model on these GPUs.")
@format_option("text", "json")
def command(
    file: str | None,
    release: str | None,
    caller: Caller,
    suggest: bool,
    output_format: str,
    **sizes: int | None,
) -> int:
    """Show how a model config, a launch script or bare sizes split the ranks.

    Exits 1 if the layout breaks a rule; with --suggest, if no layout fits.

    \b
    Examples:
      specgen layout --nodes 2 --gpus-per-node 8 --tp 2 --pp 2 --ep 8 --etp 1
      specgen layout model_config.yaml --nodes 4 --suggest
    """
    flags = {_FLAGS[name]: size for name, size in sizes.items() if size}
    if not (file or flags or caller.world):
        raise click.UsageError("give a FILE, or sizes such as --nodes 2 --tp 2")
    project = current_project()
    context = Context(project, caller, release)
    chosen, path = context.megatron, file and project.relative(file)
    if chosen.notice:
        say(chosen.notice)
    layouts = read_layouts(path, flags, context)
    if suggest:
        return _suggest(layouts, chosen.release, project, output_format)
    if output_format == "json":
        print_json({"launches": list(map(launch_record, layouts.shown))})
    else:
        texts = (launch_text(each, path, painter(sys.stdout)) for each in layouts.shown)
        print("\n\n".join(texts) or printable(f"no launch in {path}"))
    for fault in layouts.faults:
        print("\n" + finding(fault, project.root, painter(sys.stderr)), file=sys.stderr)
    return int(any(fault.severity == "error" for fault in layouts.faults))


def _suggest(layouts: Layouts, release: int, project: Project, output_format: str) -> int:
    if not layouts.launches:
        raise click.UsageError("--suggest needs a Megatron launch, and this file has none")
    fitting, complete = fitting_layouts(layouts.launches[0], release, project.settings.severities)
    if output_format == "json":
        found = {"suggestions": list(map(role_record, fitting)), "complete": complete}
        print_json({"launches": list(map(launch_record, layouts.shown)), **found})
    elif fitting:
        print(suggestions_text(fitting, painter(sys.stdout)))
        say("these pass the layout rules; whether they fit in memory is not checked")
    else:
        print("no layout fits" if complete else "no layout that was tried fits")
    if len(layouts.launches) > 1:
        first = layouts.launches[0]
        say(f"of several launches, this is for {first.label or f'line {first.span.line}'}")
    if not complete:
        say(f"the search stopped at its limit of {LAYOUTS_SEARCHED:,} layouts, by rising TP")
    return int(not fitting)

"""`specgen init`."""

from __future__ import annotations

from pathlib import Path

import click

from specgen.cli.options import say
from specgen.project.starter import write_starter


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--framework",
    type=click.Choice(("megatron", "verl", "other")),
    help="The trainer of the first test. `other` is any trainer.  [default: megatron]",
)
def command(folder: Path, framework: str | None) -> int:
    """Start a new suite in FOLDER, or in the current folder. No file is overwritten.

    In a checkout that specgen knows, it writes only a specgen.yaml, unless --framework is given.

    \b
    Examples:
      specgen init && specgen expand --scope mr
      specgen init --framework other && specgen run --out results
    """
    for path in write_starter(folder, framework):
        print(path)
    say("next: `specgen validate`, and `specgen expand --scope mr` for a suite's jobs")
    return 0

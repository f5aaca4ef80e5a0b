"""`specgen init`."""

from __future__ import annotations

from pathlib import Path

import click

from specgen.cli.options import say
from specgen.project.starter import write_starter


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> int:
    """Start a suite in FOLDER, or here. No file is overwritten.

    In a Megatron-LM or verl checkout, which needs no suite, it writes only a specgen.yaml.

    \b
    Example:
      specgen init && specgen expand --scope mr
    """
    for path in write_starter(folder):
        print(path)
    say("next: `specgen validate`, and `specgen expand --scope mr` for a suite's jobs")
    return 0

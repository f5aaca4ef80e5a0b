"""`specgen golden`."""

from __future__ import annotations

import click

from specgen.cli.group import LazyGroup

COMMANDS = ("calibrate", "compare", "diff", "extract", "log", "prune", "update")


@click.group("golden", cls=LazyGroup, package=__name__, names=COMMANDS)
def command() -> None:
    """Compare results with golden values, and refresh those values.

    \b
    Examples:
      specgen golden compare --scope mr --results results
      specgen golden update --scope mr --results results
    """

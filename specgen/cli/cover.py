"""`specgen cover`."""

from __future__ import annotations

import sys

import click

from specgen.cli.options import Choice, format_option, open_suite, print_json, say, set_option
from specgen.cover.choose import choose_all, write_record
from specgen.cover.report import cover_document, cover_text
from specgen.output.terminal import painter


@click.command("cover")
@click.argument("recipes", nargs=-1, type=click.Path(), metavar="[RECIPE]...")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 if a .lock file would change."
)
@set_option
@format_option("text", "json")
def command(
    recipes: tuple[str, ...], check: bool, overrides: dict[str, str], output_format: str
) -> int:
    """Choose a few jobs of a sweep that test every pair or triple of its values.

    It works on the recipes that have `cover`, and writes a .lock file beside each.

    \b
    Examples:
      specgen cover
      specgen cover --check test_cases/recipes/moe_sweep.yaml
    """
    suite = open_suite(Choice({}, overrides), recipes)
    outcomes = choose_all(suite, overrides, named=bool(recipes))
    for outcome in outcomes:
        if outcome.complete and outcome.changed and not check:
            write_record(suite, outcome)
    if output_format == "json":
        print_json(cover_document(outcomes, wrote=not check))
    elif outcomes:
        print(cover_text(outcomes, painter(sys.stdout), wrote=not check))
    else:
        say("no recipe has `cover: pairs` or `cover: triples` at its top level")
    return int(any(not each.complete or (check and each.changed) for each in outcomes))

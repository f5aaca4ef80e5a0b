"""`specgen expand`."""

from __future__ import annotations

import sys

import click

from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.core.wording import printable
from specgen.files.yaml import dump_yaml
from specgen.output.terminal import painter
from specgen.recipes.selection import select
from specgen.suite.report import jobs_document, jobs_table


@click.command("expand")
@click.argument("recipes", nargs=-1, type=click.Path(), metavar="[RECIPE]...")
@selection_options
@format_option("table", "text", "json", "yaml", "names", "ids")
@click.option("--allow-empty", is_flag=True, help="Exit 0 even if no job is selected.")
def command(recipes: tuple[str, ...], choice: Choice, output_format: str, allow_empty: bool) -> int:
    """List the jobs that the recipes expand into.

    \b
    Examples:
      specgen expand --scope mr
      specgen expand --model 'gpt*' --environment dev --format json
    """
    suite = open_suite(choice, recipes)
    jobs = selected_jobs(suite, choice, include_disabled=True)
    scopes = suite.project.settings.scopes
    gone = [each.job for each in suite.dropped]
    asked = select(gone, choice.filters, scopes, suite.flags, include_disabled=True)
    ids = {job.id for job in asked}
    dropped = [each for each in suite.dropped if each.job.id in ids]
    if output_format == "json":
        print_json(jobs_document(suite, jobs, dropped))
    elif output_format == "yaml":
        print(dump_yaml({"version": 1, **jobs_document(suite, jobs, dropped)}), end="")
    elif output_format in ("table", "text"):
        print(jobs_table(suite, jobs, dropped, painter(sys.stdout)))
    else:
        for job in jobs:
            print(job.id if output_format == "ids" else printable(job.name))
    return 0 if jobs or allow_empty else 1

"""`specgen diff`."""

from __future__ import annotations

import sys

import click

from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.diff.difference import compare
from specgen.diff.report import difference_document, difference_markdown, difference_text
from specgen.diff.revision import past_suite
from specgen.files import git
from specgen.output.terminal import painter
from specgen.suite.suite import Suite


@click.command("diff")
@click.argument("revision", metavar="REV")
@click.option(
    "--merge-base", is_flag=True, help="Compare with where HEAD left REV, as a pull request does."
)
@selection_options
@format_option("text", "json", "markdown")
def command(revision: str, merge_base: bool, choice: Choice, output_format: str) -> int:
    """Show the jobs added, removed and changed since a git revision.

    \b
    Examples:
      specgen diff HEAD
      specgen diff origin/main --merge-base --format markdown
    """
    present = Suite(current_project(), choice.overrides)
    # The jobs of a broken recipe would pass for removed, so it stops the command here.
    present.select(choice.filters, include_disabled=True)
    commit = (git.merge_base if merge_base else git.resolve)(present.project.root, revision)
    with past_suite(present, commit, choice.overrides) as past:
        if not (past.has_recipes or present.has_recipes):
            raise present.project.no_recipes()
        difference = compare(past, present, choice.filters)
    if output_format == "json":
        print_json(difference_document(difference, commit))
    elif output_format == "markdown":
        print(difference_markdown(difference))
    else:
        print(difference_text(difference, painter(sys.stdout)))
    if choice.narrows and not difference.compared and not difference.unchecked:
        return int(not selected_jobs(present, choice, include_disabled=True))
    return 0

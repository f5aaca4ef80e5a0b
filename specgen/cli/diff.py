"""`specgen diff`."""

from __future__ import annotations

import sys

import click

from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    merge_base_option,
    print_result,
    selected_jobs,
    selection_options,
)
from specgen.diff.difference import compare_with
from specgen.diff.report import difference_document, difference_markdown, difference_text
from specgen.files import git
from specgen.output.terminal import painter
from specgen.suite.suite import Suite


@click.command("diff")
@click.argument("revision", metavar="REV")
@merge_base_option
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
    commit = (git.merge_base if merge_base else git.resolve)(present.project.root, revision)
    difference = compare_with(present, commit, choice.filters, choice.overrides)
    if output_format == "json":
        print_result(difference_document(difference))
    elif output_format == "markdown":
        print_result(difference_markdown(difference))
    else:
        print_result(difference_text(difference, painter(sys.stdout)))
    if choice.narrows and not difference.compared and not difference.unchecked:
        return int(not selected_jobs(present, choice, include_disabled=True))
    return 0

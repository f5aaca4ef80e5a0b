"""`specgen diff`."""

from __future__ import annotations

import sys
from collections.abc import Callable

import click

from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.diff.difference import Difference, compare_with
from specgen.diff.report import difference_document, difference_markdown, difference_text
from specgen.files import git
from specgen.output.terminal import painter
from specgen.suite.suite import Suite

FORMATS: dict[str, Callable[[Difference], None]] = {
    "text": lambda difference: print(difference_text(difference, painter(sys.stdout))),
    "json": lambda difference: print_json(difference_document(difference)),
    "markdown": lambda difference: print(difference_markdown(difference)),
}


@click.command("diff")
@click.argument("revision", metavar="REV")
@click.option(
    "--merge-base",
    is_flag=True,
    help="Compare with the merge base of REV and HEAD, as a pull request does.",
)
@selection_options
@format_option(*FORMATS)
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
    FORMATS[output_format](difference)
    if choice.narrows and not difference.compared and not difference.unchecked:
        return int(not selected_jobs(present, choice, include_disabled=True))
    return 0

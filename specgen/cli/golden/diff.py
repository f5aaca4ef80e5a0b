"""`specgen golden diff`."""

from __future__ import annotations

import sys

import click

from specgen.cli.golden.options import verbose_option
from specgen.cli.options import current_project, format_option, merge_base_option, print_result
from specgen.files import git
from specgen.golden.report.changes import changes_markdown, changes_record, changes_text
from specgen.golden.report.changes_page import changes_page
from specgen.golden.update.history import changes
from specgen.output.terminal import painter
from specgen.suite.suite import Suite


@click.command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@merge_base_option
@verbose_option
@format_option("text", "json", "markdown", "html")
def command(revision: str, merge_base: bool, verbose: bool, output_format: str) -> int:
    """Show how the goldens have changed since REV, by default HEAD.

    \b
    Examples:
      specgen golden diff
      specgen golden diff origin/main --merge-base --format markdown
      specgen golden diff HEAD~ --format html > goldens.html
    """
    project = current_project()
    commit = (git.merge_base if merge_base else git.resolve)(project.root, revision)
    found = changes(Suite(project), commit, with_curves=output_format == "html")
    if output_format == "json":
        print_result(changes_record(found))
    elif output_format == "text":
        print_result(changes_text(found, painter(sys.stdout), verbose=verbose))
    else:
        print_result(changes_page(found) if output_format == "html" else changes_markdown(found))
    return 0

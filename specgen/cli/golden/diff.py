"""`specgen golden diff`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import click

from specgen.cli.golden.options import (
    Formats,
    painted,
    show,
)
from specgen.cli.options import (
    current_project,
    format_option,
)
from specgen.files import git
from specgen.golden.report.changes import changes_markdown, changes_record, changes_text
from specgen.golden.report.changes_page import changes_page
from specgen.golden.update.history import GoldenChange, changes
from specgen.suite.suite import Suite

FORMATS: Formats[Sequence[GoldenChange]] = {
    "text": painted(changes_text),
    "json": changes_record,
    "markdown": changes_markdown,
    "html": changes_page,
}
VERBOSE_FORMATS = {**FORMATS, "text": painted(partial(changes_text, verbose=True))}


@click.command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@click.option(
    "--merge-base",
    is_flag=True,
    help="Compare with the merge base of REV and HEAD, as a pull request does.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show every file, also where there are many.")
@format_option(*FORMATS)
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
    show((VERBOSE_FORMATS if verbose else FORMATS)[output_format](found))
    return 0

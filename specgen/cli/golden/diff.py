"""`specgen golden diff`."""

from __future__ import annotations

from collections.abc import Sequence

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
from specgen.golden.report.update import changes_markdown, changes_record, changes_text
from specgen.golden.update.history import Change, changes
from specgen.suite.suite import Suite

FORMATS: Formats[Sequence[Change]] = {
    "text": painted(changes_text),
    "json": changes_record,
    "markdown": changes_markdown,
}


@click.command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@click.option(
    "--merge-base", is_flag=True, help="Compare with where HEAD left REV, as a pull request does."
)
@format_option(*FORMATS)
def command(revision: str, merge_base: bool, output_format: str) -> int:
    """Show how the goldens differ from those of REV, or of HEAD.

    \b
    Examples:
      specgen golden diff
      specgen golden diff origin/main --merge-base --format markdown
    """
    project = current_project()
    commit = (git.merge_base if merge_base else git.resolve)(project.root, revision)
    show(FORMATS[output_format](changes(Suite(project), commit)))
    return 0

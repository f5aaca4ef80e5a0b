"""`specgen golden log`."""

from __future__ import annotations

import sys
from itertools import islice

import click

from specgen.cli.golden.options import metric_option
from specgen.cli.options import current_project, format_option, print_result, say, whole_number
from specgen.core.wording import listing
from specgen.files import git
from specgen.golden.report.changes import log_record, log_text
from specgen.golden.update.log import named_golden, revisions
from specgen.output.terminal import painter
from specgen.suite.suite import Suite


@click.command("log")
@click.argument("golden")
@metric_option
@click.option(
    "-n", "--max-count", type=whole_number(1), metavar="N", help="Only the latest N commits."
)
@format_option("text", "json")
def command(
    golden: str, metrics: tuple[str, ...], max_count: int | None, output_format: str
) -> int:
    """Show how one golden moved, commit by commit and across renames.

    GOLDEN is a path, a job id, or a test case that has one golden.

    \b
    Examples:
      specgen golden log golden_values/tiny/tiny_lm/dev_cpu.json
      specgen golden log tiny_lm --metric "lm loss" -n 5
    """
    suite = Suite(current_project())
    found = list(islice(revisions(suite, named_golden(suite, golden), metrics), max_count))
    print_result(
        log_record(found) if output_format == "json" else log_text(found, painter(sys.stdout))
    )
    if absent := set(metrics) - {s.metric for each in found for s in each.change.shifts}:
        say(f"none of these versions has {listing(sorted(absent))}")
    if not found[-1].commit.parent and git.is_shallow(suite.project.root):
        say(f"earlier commits are missing, as {git.DEEPEN}")
    return 0

"""`specgen triage`."""

from __future__ import annotations

from pathlib import Path

import click

from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    print_report,
    say,
    selected_jobs,
    selection_options,
)
from specgen.golden.report.unused import unused_blocks
from specgen.output.blocks import as_text
from specgen.triage.advice import AdviceRequest
from specgen.triage.groups import triage
from specgen.triage.report import headline, triage_blocks, triage_document

_JOBS_NAMED = {"text": 3, "markdown": 10}


@click.command("triage")
@click.option(
    "--results",
    required=True,
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="A results folder, or CI artifacts. Repeat it, oldest first, to find flaky jobs.",
)
@selection_options
@click.option("-v", "--verbose", is_flag=True, help="Name every job of a group.")
@format_option("text", "json", "markdown", "html")
def command(results: tuple[Path, ...], choice: Choice, verbose: bool, output_format: str) -> int:
    """Group the failed jobs of a run by cause, and say what to do next.

    The exit status is 1 if there is a group, or if no job is known to have passed.

    \b
    Examples:
      specgen triage --results results
      specgen triage --results artifacts --scope mr-github --format markdown
      specgen triage --results monday --results tuesday --results wednesday
    """
    if len({path.resolve() for path in results}) < len(results):
        raise click.UsageError("--results names the same path twice")
    suite = open_suite(choice)
    filters = [
        word
        for key, values in choice.filters.items()
        for value in values
        for word in ("--" + key.replace("_", "-"), value)
    ]
    found = triage(
        AdviceRequest(suite, selected_jobs(suite, choice), results, filters, choice.overrides)
    )
    if output_format == "json":
        print_json(triage_document(found))
    else:
        blocks = triage_blocks(found, None if verbose else _JOBS_NAMED.get(output_format))
        print_report(output_format, "Triage", headline(found), blocks)
    for line in as_text(unused_blocks(found.unused, verbose=verbose)).splitlines():
        say(line)
    unreadable = any(each.unreadable for each in found.unused)
    return int(bool(found.groups) or unreadable or not found.passed)

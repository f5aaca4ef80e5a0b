"""`specgen audit`."""

from __future__ import annotations

import click

from specgen.audit.audit import audit
from specgen.audit.document import audit_document
from specgen.audit.report import TOPICS, audit_blocks, headline
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    print_report,
    selected_jobs,
    selection_options,
)
from specgen.edit.scopes import disabled_jobs


@click.command("audit")
@click.option(
    "--show",
    multiple=True,
    type=click.Choice([*TOPICS, "all"]),
    metavar="TOPIC",
    help=f"Print the details of {', '.join(TOPICS)} or all. Repeatable.",
)
@selection_options
@format_option("text", "json", "markdown", "html")
def command(show: tuple[str, ...], choice: Choice, output_format: str) -> int:
    """Show what the suite really tests, and what it has stopped testing.

    \b
    Examples:
      specgen audit
      specgen audit --scope mr --show compares-nothing
      specgen audit --format html > audit.html
    """
    suite = open_suite(choice)
    jobs = suite.jobs
    if choice.narrows:
        disabled = disabled_jobs(suite, choice.filters)
        chosen = suite.select(choice.filters) if disabled else selected_jobs(suite, choice)
        ids = {job.id for job in (*chosen, *disabled)}
        if not (jobs := [job for job in jobs if job.id in ids]):
            return 1
    found = audit(suite, jobs)
    if output_format == "json":
        print_json(audit_document(found))
    else:
        blocks = audit_blocks(found, list(TOPICS) if "all" in show else show, output_format)
        print_report(output_format, "What the suite tests", headline(found), blocks)
    return 0

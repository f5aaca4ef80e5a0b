"""`specgen audit`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from specgen.audit.audit import Audit, audit
from specgen.audit.document import audit_document
from specgen.audit.report import TOPICS, contents, headline, overview
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.edit.scopes import disabled_jobs
from specgen.output.blocks import Block, Paragraph, as_text
from specgen.output.html import as_html
from specgen.output.markdown import as_markdown
from specgen.output.terminal import painter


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
        print(_report(found, list(TOPICS) if "all" in show else show, output_format))
    return 0


def _report(found: Audit, show: Sequence[str], output_format: str) -> str:
    title = Paragraph(headline(found), "bold")
    asked: list[Block] = [TOPICS[name](found) for name in dict.fromkeys(show)]
    gaps = [Paragraph(f"not checked: {reason}") for reason in found.unchecked]
    if output_format == "text":
        blocks = asked or [*overview(found), *contents(found)]
        return as_text([*blocks, *gaps, title], painter(sys.stdout))
    too_long = ("flags", "choices") if output_format == "markdown" else ()
    every = (TOPICS[name](found)._replace(folded=True) for name in TOPICS if name not in too_long)
    blocks = [*overview(found), *gaps, *(asked or [each for each in every if each.blocks])]
    if output_format == "html":
        return as_html("What the suite tests", title.text, blocks)
    return as_markdown([title, *blocks])

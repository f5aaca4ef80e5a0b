"""`specgen disable`."""

from __future__ import annotations

import click

from specgen.cli.edits import dry_run_option, finish
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    say,
    selected_jobs,
    selection_options,
)
from specgen.edit.draft import Draft
from specgen.edit.scopes import disable


@click.command("disable")
@click.option(
    "--reason",
    required=True,
    metavar="TEXT",
    help="Why the jobs are disabled. It is kept as a comment.",
)
@selection_options
@dry_run_option
@format_option("text", "json")
def command(reason: str, choice: Choice, dry_run: bool, output_format: str) -> int:
    """Stop jobs from running, and keep the reason in the recipe.

    \b
    Examples:
      specgen disable --test-case moe_ep4 --reason "hangs in the first step"
      specgen disable --test-case moe_ep4 --scope mr --reason flaky --dry-run
    """
    if not choice.narrows:
        raise click.UsageError("say which jobs, for example with --test-case")
    if not reason.strip() or not " ".join(reason.split()).isprintable():
        raise click.UsageError("--reason needs plain text")
    suite = open_suite(choice)
    selected = selected_jobs(suite, choice)
    if not (jobs := [job for job in selected if not job.disabled]):
        if selected:
            say("these jobs are disabled already")
        return 1
    draft = Draft(suite.project, choice.overrides)
    finish(draft, disable(draft, suite, jobs, reason), "disabled", output_format, dry_run)
    return 0

"""`specgen enable`."""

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
from specgen.edit.scopes import disabled_jobs, enable


@click.command("enable")
@selection_options
@dry_run_option
@format_option("text", "json")
def command(choice: Choice, dry_run: bool, output_format: str) -> int:
    """Let disabled jobs run again.

    \b
    Examples:
      specgen enable --test-case moe_ep4
      specgen enable --test-case moe_ep4 --scope mr --dry-run
    """
    if not choice.narrows:
        raise click.UsageError("say which jobs, for example with --test-case")
    suite = open_suite(choice)
    if not (jobs := disabled_jobs(suite, choice.filters)):
        if selected_jobs(suite, choice):
            say("none of these jobs is disabled")
        return 1
    draft = Draft(suite.project, choice.overrides)
    finish(draft, enable(draft, suite, jobs), "enabled", output_format, dry_run)
    return 0

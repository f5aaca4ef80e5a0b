"""`specgen golden update`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from specgen.cli.golden.options import verbose_option
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_result,
    say,
    selected_jobs,
    selection_options,
)
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.golden.report.update import refresh_record, refresh_text
from specgen.golden.update.plan import Planner
from specgen.golden.update.write import write_refresh
from specgen.output.terminal import painter


@click.command("update")
@click.option(
    "--results",
    required=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="What `specgen run` wrote, or CI artifacts: a folder, a zip or a folder of zips.",
)
@selection_options
@click.option("--only-failing", is_flag=True, help="Leave the goldens of passing jobs alone.")
@click.option("--accept-shift", is_flag=True, help="Also write values that moved beyond tolerance.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--yes", is_flag=True, help="Write without asking.")
@verbose_option
@format_option("text", "json")
def command(
    results: Path,
    choice: Choice,
    dry_run: bool,
    yes: bool,
    verbose: bool,
    output_format: str,
    **switches: bool,
) -> int:
    """Refresh the selected jobs' goldens from their results.

    A run that is incomplete, newly nan or missing a metric is refused, and the exit status is 1.

    \b
    Examples:
      specgen golden update --scope mr --results results --dry-run
      specgen golden update --results artifacts --platform dgx_h100 --only-failing --yes
    """
    suite = open_suite(choice)
    refresh = Planner(suite, **switches).plan(selected_jobs(suite, choice), results)
    # People read the text before they answer. JSON says what was written.
    if output_format == "text":
        print_result(refresh_text(refresh, painter(sys.stdout), verbose=verbose))
    files = {} if dry_run else refresh.files
    declined = bool(files) and not yes and not _confirmed(f"Write {plural(len(files), 'file')}?")
    if files and not declined:
        refresh = write_refresh(suite.project, refresh)
        for each in refresh.proposals:
            if each.path in files and each.path not in refresh.written:
                say(f"refused {each.path}: {each.reason}")
    if output_format == "json":
        print_result(refresh_record(refresh))
    say(f"wrote {plural(len(refresh.written), 'file')}" if refresh.written else "wrote nothing")
    return int(declined or not refresh.complete)


def _confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not sys.stdin or not sys.stdin.isatty():
        print(file=sys.stderr)
    if not answer:
        raise SpecgenError("no answer came, so nothing was written", hint="pass --yes")
    return answer.strip().lower() in ("y", "yes")

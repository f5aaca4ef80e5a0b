"""`specgen run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from specgen.cli.options import (
    Choice,
    format_option,
    gpus_option,
    open_suite,
    print_json,
    print_result,
    say,
    selection_options,
    whole_number,
)
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.cli.render import script_options
from specgen.core.wording import plural
from specgen.output.terminal import finding, painter
from specgen.plan.request import Request
from specgen.recipes.job import Job
from specgen.render.script import ScriptOptions
from specgen.results.folder import REPORT_FILE
from specgen.run.dry_run import preview_document, preview_text
from specgen.run.engine import RunPolicy
from specgen.run.executors import EXECUTORS
from specgen.run.jobs import FinishedRun, RunOptions, dry_run_fails, prepare, run_fails, run_jobs
from specgen.run.preflight import preflight
from specgen.run.report import summary_text
from specgen.run.state import Mode, of_earlier_run
from specgen.suite.job_script import quote
from specgen.suite.suite import Suite


@click.command("run")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep logs, results and reports here.",
)
@selection_options
@plan_options
@click.option(
    "--executor",
    type=click.Choice(list(EXECUTORS)),
    default="local",
    show_default=True,
    help="Run on this machine, or submit with sbatch.",
)
@gpus_option
@click.option(
    "--retries",
    type=whole_number(0, 100),
    default=0,
    metavar="N",
    help="Start a failed job up to N more times. A pass is then reported as flaky.",
)
@click.option("--fail-fast", is_flag=True, help="Cancel the other jobs at the first failure.")
@click.option("--rerun-failed", is_flag=True, help="Keep the passes in DIR and run the rest.")
@click.option("--fresh", is_flag=True, help="Do not resume an unfinished run in DIR.")
@click.option("--follow", is_flag=True, help="Show the logs live, each line labelled by job.")
@click.option("--dry-run", is_flag=True, help="Validate and say what would run, then stop.")
@click.option(
    "--allow-all-skipped",
    is_flag=True,
    help="Exit 0 even if every job skips itself. Meant for one CI job of many.",
)
@script_options
@format_option("text", "json")
def command(
    choice: Choice,
    request: Request,
    dry_run: bool,
    allow_all_skipped: bool,
    output_format: str,
    **given: Any,
) -> int:
    """Validate jobs, run them here or on Slurm, and compare them with their goldens.

    \b
    Examples:
      specgen run --scope mr --out results
      specgen run --changed-since origin/main --gpus 4 --follow --out results
      specgen run --scope nightly --executor slurm --out results
    """
    options, as_json = _run_options(**given), output_format == "json"
    suite = open_suite(choice)
    picked = picked_jobs(suite, choice, request)
    rerun = options.mode == "rerun-failed"
    picks = of_earlier_run(options.out, picked.picks) if rerun else picked.picks
    if picked.failed or not _valid(suite, [pick.job for pick in picks]):
        if as_json:
            print_json({"jobs": []})
        return 1
    run, named = prepare(suite, picks, options), choice.filters["job"]
    if dry_run:
        preview = run.preview()
        print_result(
            preview_document(preview) if as_json else preview_text(preview, painter(sys.stdout))
        )
        return int(dry_run_fails(run, preview, named))
    if (ended := run_jobs(run)) is None or not _report(ended, choice, as_json=as_json):
        return 130
    return int(run_fails(run, named, allow_all_skipped=allow_all_skipped))


def _run_options(
    *,
    out: Path,
    executor: str,
    gpus: int | None,
    retries: int,
    fail_fast: bool,
    rerun_failed: bool,
    fresh: bool,
    follow: bool,
    script: ScriptOptions,
) -> RunOptions:
    if rerun_failed and fresh:
        raise click.UsageError("--rerun-failed and --fresh exclude each other")
    if gpus is not None and not EXECUTORS[executor].uses_this_machine:
        raise click.UsageError("--gpus is for --executor local: on Slurm each job asks for its own")
    mode: Mode = "rerun-failed" if rerun_failed else "fresh" if fresh else "resume"
    return RunOptions(out, executor, gpus, mode, RunPolicy(retries, fail_fast), script, follow)


def _valid(suite: Suite, jobs: Sequence[Job]) -> bool:
    """Prints what validation found, and says whether the run may start."""
    found = preflight(suite, jobs)
    for diagnostic in found.shown:
        print(finding(diagnostic, suite.project.root, painter(sys.stderr)) + "\n", file=sys.stderr)
    if found.blocking:
        say(f"nothing was run because of {plural(found.blocking, 'error')} in the selected jobs")
        say("  a finding in the baseline, or of a rule set to warning, does not stop a run")
        return False
    for note in found.notes:
        say(note)
    return True


def _report(run: FinishedRun, choice: Choice, *, as_json: bool) -> bool:
    """Print how the run ended, and return whether it finished."""
    if as_json:
        print_result(run.document)
    elif run.statuses:
        print_result("\n" + summary_text(run.out, run.statuses, run.reports, painter(sys.stdout)))
    if run.needs_refresh:
        say(f"if the new values are right, record them: {_update_command(run.out, choice)}")
    if run.statuses:
        say(f"report: {run.out / REPORT_FILE}")
    if run.interrupted:
        say("the run was interrupted; the same command resumes it")
    return not run.interrupted


def _update_command(out: Path, choice: Choice) -> str:
    words = ["--results", str(out), "--only-failing", "--accept-shift"]
    for key, value in choice.overrides.items():
        if key != "n_repeat":
            words += ["--set", f"{key}={value}"]
    return "specgen golden update " + " ".join(map(quote, words))

"""`specgen run`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    say,
    selection_options,
    whole_number,
)
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.cli.render import script_options
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing, plural
from specgen.output.github import set_step_output
from specgen.output.terminal import finding, painter
from specgen.plan.request import Request
from specgen.recipes.job import Job
from specgen.render.script import ScriptOptions
from specgen.results.folder import REPORT_FILE, JobStatus
from specgen.run.dry_run import Intent, intent_document, intent_text, mixed_platforms, skipped_ids
from specgen.run.engine import RunPolicy
from specgen.run.executors import EXECUTORS
from specgen.run.jobs import Ended, Prepared, RunOptions, prepare, run_jobs
from specgen.run.preflight import preflight
from specgen.run.report import summary_text
from specgen.run.state import Mode, of_earlier_run
from specgen.suite.job_script import quote
from specgen.suite.suite import Suite


class _Format(NamedTuple):
    """How to print a run that ended, a dry run, and a run that may not start."""

    ended: Callable[[Ended], None]
    intent: Callable[[Intent], None]
    refused: Callable[[], None]


def _print_summary(run: Ended) -> None:
    if run.statuses:
        text = summary_text(run.out, run.statuses, run.reports, painter(sys.stdout))
        print("\n" + text, flush=True)


FORMATS = {
    "text": _Format(
        _print_summary,
        lambda intent: print(intent_text(intent, painter(sys.stdout)), flush=True),
        lambda: None,
    ),
    "json": _Format(
        lambda run: print_json(run.document),
        lambda intent: print_json(intent_document(intent)),
        lambda: print_json({"jobs": []}),
    ),
}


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
@click.option(
    "--gpus",
    type=whole_number(0, limits.MACHINE_GPUS),
    metavar="N",
    help="Use N of this machine's GPUs.  [default: all that are visible]",
)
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
@format_option(*FORMATS)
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
    options, form = _run_options(**given), FORMATS[output_format]
    suite = open_suite(choice)
    picked = picked_jobs(suite, choice, request)
    rerun = options.mode == "rerun-failed"
    picks = of_earlier_run(options.out, picked.picks) if rerun else picked.picks
    if picked.failed or not _valid(suite, [pick.job for pick in picks]):
        form.refused()
        return 1
    run = prepare(suite, picks, options)
    if dry_run:
        return _dry_run(run, choice, form)
    if (ended := run_jobs(run)) is None or not _report(ended, choice, form):
        return 130
    return int(_fails(run, ended.statuses, choice, allow_all_skipped=allow_all_skipped))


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


def _dry_run(run: Prepared, choice: Choice, form: _Format) -> int:
    intent = run.intent()
    form.intent(intent)
    try:
        run.require_ready()
    except SpecgenError as error:
        say(f"a real run would stop: {error.one_line()}")
    skipped = skipped_ids(intent)
    if skipped and len(skipped) == len(run.tasks):
        say("every job would be skipped, so nothing would be tested")
        return 1
    return int(_misses_named_job(run, skipped, choice))


def _report(run: Ended, choice: Choice, form: _Format) -> bool:
    """Prints how the run ended, and says whether it finished."""
    form.ended(run)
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


def _fails(
    run: Prepared, statuses: Sequence[JobStatus], choice: Choice, *, allow_all_skipped: bool
) -> bool:
    skipped = [status for status in statuses if status.status == "skipped"]
    # A job that exits with its `skip_exit_code` did run, and its project allows that.
    could_not_run = [status.id for status in skipped if status.exit_code is None]
    if allow_all_skipped:  # The workflow's last job fails if no part has tested anything.
        set_step_output("tested" if len(skipped) < len(statuses) else "skipped", "true", say)
    if skipped and len(skipped) == len(statuses):
        say("every job was skipped, so nothing was tested")
        if could_not_run or not allow_all_skipped:
            return True
    ran = {status.id for status in statuses if status.status != "skipped"}
    if mixed := mixed_platforms((task for task in run.tasks if task.job.id in ran), run.executor):
        say(f"{mixed}; `specgen golden compare --platform NAME --results DIR` judges one")
        return True
    return _misses_named_job(run, could_not_run, choice) or any(each.blocks for each in statuses)


def _misses_named_job(run: Prepared, could_not_run: Sequence[str], choice: Choice) -> bool:
    """A CI job names its tests, and must not turn green on a runner that is too small for some."""
    named = {word.strip() for words in choice.filters["job"] for word in words.split(",")}
    required = {task.job.id for task in run.tasks if not task.job.allow_failure}
    if missed := [key for key in could_not_run if key in named & required]:
        say(f"--job asks for {listing(missed, 3)}, which could not run")
    return bool(missed)

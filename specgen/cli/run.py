"""`specgen run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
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
)
from specgen.cli.plan_options import Request, picked_jobs, plan_options
from specgen.cli.render import script_options
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing, plural
from specgen.golden.compare.jobs import explain
from specgen.output.terminal import finding, painter
from specgen.recipes.job import Job
from specgen.render.notes import script_notes
from specgen.render.script import ScriptOptions
from specgen.results.folder import REPORT_FILE, JobStatus
from specgen.run.dry_run import intent_document, intent_text
from specgen.run.engine import Engine, Policy
from specgen.run.executors import make_executor, make_tasks, refuse_unless_ready
from specgen.run.executors.machine import MOST_GPUS
from specgen.run.judge import Judge
from specgen.run.preflight import preflight
from specgen.run.progress import Progress
from specgen.run.report import summary_text, write_reports
from specgen.run.state import Earlier, Ledger, Mode, locked, of_earlier_run, source_state
from specgen.run.task import Executor, Task
from specgen.suite.job_script import quote
from specgen.suite.suite import Suite


class _Options(NamedTuple):
    out: Path
    executor: str
    gpus: int | None
    retries: int
    fail_fast: bool
    rerun_failed: bool
    fresh: bool
    follow: bool
    dry_run: bool
    output_format: str

    @property
    def mode(self) -> Mode:
        return "rerun-failed" if self.rerun_failed else "fresh" if self.fresh else "resume"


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
    type=click.Choice(["local", "slurm"]),
    default="local",
    show_default=True,
    help="Run on this machine, or submit with sbatch.",
)
@click.option(
    "--gpus",
    type=click.IntRange(0, MOST_GPUS),
    metavar="N",
    help="Use N of this machine's GPUs.  [default: all that are visible]",
)
@click.option(
    "--retries",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Start a failed job up to N more times. A pass is then reported as flaky.",
)
@click.option("--fail-fast", is_flag=True, help="Cancel the other jobs at the first failure.")
@click.option("--rerun-failed", is_flag=True, help="Keep the passes in DIR and run the rest.")
@click.option("--fresh", is_flag=True, help="Do not resume an unfinished run in DIR.")
@click.option("--follow", is_flag=True, help="Show the logs live, each line labelled by job.")
@click.option("--dry-run", is_flag=True, help="Validate and say what would run, then stop.")
@script_options
@format_option("text", "json")
def command(choice: Choice, request: Request, script: ScriptOptions, **given: Any) -> int:
    """Validate jobs, run them here or on Slurm, and compare them with their goldens.

    \b
    Examples:
      specgen run --scope mr --out results
      specgen run --changed-since origin/main --gpus 4 --follow --out results
      specgen run --scope nightly --executor slurm --out results
    """
    options = _Options(**given)
    if options.rerun_failed and options.fresh:
        raise click.UsageError("--rerun-failed and --fresh exclude each other")
    if options.executor == "slurm" and options.gpus is not None:
        raise click.UsageError("--gpus is for --executor local: on Slurm each job asks for its own")
    return _run(open_suite(choice), choice, request, script, options)


def _run(
    suite: Suite, choice: Choice, request: Request, script: ScriptOptions, options: _Options
) -> int:
    picked = picked_jobs(suite, choice, request)
    picks = of_earlier_run(options.out, picked.picks) if options.rerun_failed else picked.picks
    if picked.failed or not _valid(suite, [pick.job for pick in picks]):
        if options.output_format == "json":
            print_json({"jobs": []})
        return 1
    slurm, progress = options.executor == "slurm", Progress(follow=options.follow)
    tasks = make_tasks(suite, picks, options.out, script, slurm=slurm)
    for note in script_notes(suite, [task.job for task in tasks]):
        say(note)
    executor = make_executor(suite, tasks, options.executor, options.gpus, progress.tell)
    ledger = Ledger(options.out, tasks, executor.name, source_state(suite))
    if options.dry_run:
        _dry_run(tasks, executor, ledger.earlier(options.mode), options.output_format)
        try:
            refuse_unless_ready(suite, tasks, executor, allow_host=script.allow_host)
        except SpecgenError as error:
            say(f"a real run would stop: {explain(error)}")
        return 0
    refuse_unless_ready(suite, tasks, executor, allow_host=script.allow_host)
    judge = Judge(suite, lightweight=script.lightweight)
    with locked(options.out):
        earlier = ledger.earlier(options.mode)
        print(intent_text(tasks, executor, earlier, painter(sys.stderr)), file=sys.stderr)
        policy = Policy(options.retries, options.fail_fast)
        finished = Engine(executor, ledger, judge, progress, policy).run(tasks, earlier)
        if len(ledger.statuses) < len(tasks):
            return 130  # Jobs go on under Slurm, and a report without them would look like a pass.
        _report(tasks, ledger, judge, options.output_format, finished=finished)
    if any(map(judge.needs_refresh, tasks)):
        say(f"if the new values are right, record them: {_update_command(options.out, choice)}")
    if ledger.statuses:
        say(f"report: {options.out / REPORT_FILE}")
    if not finished:
        say("the run was interrupted; the same command resumes it")
        return 130
    return _exit_status(ledger.statuses, choice)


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


def _dry_run(tasks: Sequence[Task], executor: Executor, earlier: Earlier, form: str) -> None:
    if form == "json":
        print_json(intent_document(tasks, executor, earlier))
    else:
        print(intent_text(tasks, executor, earlier, painter(sys.stdout)), flush=True)


def _report(
    tasks: Sequence[Task], ledger: Ledger, judge: Judge, form: str, *, finished: bool
) -> None:
    statuses, out = ledger.statuses, ledger.out
    reports = [judge.report(task, status) for task, status in zip(tasks, statuses, strict=True)]
    write_reports(out, reports)
    if form == "json":
        print_json(ledger.document(finished=finished))
    elif statuses:
        print("\n" + summary_text(out, statuses, reports, painter(sys.stdout)), flush=True)


def _update_command(out: Path, choice: Choice) -> str:
    words = ["--results", str(out), "--only-failing", "--accept-shift"]
    for key, value in choice.overrides.items():
        words += ["--set", f"{key}={value}"] * (key != "n_repeat")
    return "specgen golden update " + " ".join(map(quote, words))


def _exit_status(statuses: Sequence[JobStatus], choice: Choice) -> int:
    skipped = [status for status in statuses if status.status == "skipped"]
    if skipped and len(skipped) == len(statuses):
        say("every job was skipped, so nothing was tested")
        return 1
    # A CI job names its tests, and must not turn green on a runner that is too small for some.
    named = {word.strip() for words in choice.filters["job"] for word in words.split(",")}
    if missed := [each.id for each in skipped if each.id in named and not each.allow_failure]:
        say(f"--job asks for {listing(missed, 3)}, which could not run")
        return 1
    return int(any(status.blocks for status in statuses))

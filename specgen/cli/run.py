"""`specgen run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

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
from specgen.diagnostics import SpecgenError
from specgen.golden.jobs import explain
from specgen.jobs.job import Job
from specgen.render.script import ScriptOptions
from specgen.results_folder import REPORT_FILE
from specgen.run.engine import Engine, Policy
from specgen.run.ledger import Earlier, Ledger, Mode, locked, source_state
from specgen.run.machine import MOST_GPUS
from specgen.run.preflight import preflight
from specgen.run.preparation import action, make_executor, make_tasks, refuse_unless_ready
from specgen.run.progress import Progress
from specgen.run.summary import intent_lines, summary_text, write_reports
from specgen.run.tasks import Executor, Task
from specgen.run.verdicts import Judge
from specgen.suite import Suite
from specgen.terminal import finding, painter
from specgen.wording import listing, plural, printable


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
    suite = open_suite(choice)
    picked = picked_jobs(suite, choice, request)
    if picked.failed or not _valid(suite, [pick.job for pick in picked.picks]):
        if options.output_format == "json":
            print_json({"jobs": []})
        return 1
    slurm, progress = options.executor == "slurm", Progress(follow=options.follow)
    tasks = make_tasks(suite, picked.picks, options.out, script, slurm=slurm)
    executor = make_executor(suite, tasks, options.executor, options.gpus, progress.tell)
    ledger = Ledger(options.out, tasks, executor.name, source_state(suite))
    if options.dry_run:
        return _dry_run(suite, tasks, executor, ledger.earlier(options.mode), options, script)
    refuse_unless_ready(suite, tasks, executor, allow_host=script.allow_host)
    judge = Judge(suite, lightweight=script.lightweight)
    with locked(options.out):
        earlier = ledger.earlier(options.mode)
        print(_intent(tasks, executor, earlier, sys.stderr), file=sys.stderr)
        policy = Policy(options.retries, options.fail_fast)
        finished = Engine(executor, ledger, judge, progress, policy).run(tasks, earlier)
        return _conclude(tasks, ledger, judge, options, finished=finished)


def _valid(suite: Suite, jobs: Sequence[Job]) -> bool:
    """Prints the errors that stop a run. Those in goldens do not: only a run can mend them."""
    found = preflight(suite, jobs)
    for diagnostic in found.blocking:
        print(finding(diagnostic, suite.project.root, painter(sys.stderr)), "\n", file=sys.stderr)
    if found.blocking:
        say(f"nothing was run: the selected jobs have {plural(len(found.blocking), 'error')}")
        return False
    for note in found.notes:
        say(note)
    return True


def _intent(tasks: Sequence[Task], executor: Executor, earlier: Earlier, stream: TextIO) -> str:
    if not tasks:
        return "no job is picked, so there is nothing to run"
    actions = {task.job.id: action(task, executor, earlier) for task in tasks}
    to_run = [task for task in tasks if actions[task.job.id][0] in ("run", "reattach")]
    notes = [f"{len(to_run):,} of {plural(len(tasks), 'job')} to run on {executor.describe()}"]
    platforms = {task.job.platform for task in to_run if task.pick.gpus and task.job.platform}
    if executor.name == "local" and len(platforms) > 1:
        named = listing(sorted(platforms))
        notes.append(f"note: these jobs are meant for {named}; --platform picks this machine's")
    notes += filter(None, [earlier.note])
    return "\n".join([*intent_lines(tasks, actions, painter(stream)), "", *map(printable, notes)])


def _dry_run(
    suite: Suite,
    tasks: Sequence[Task],
    executor: Executor,
    earlier: Earlier,
    options: _Options,
    script: ScriptOptions,
) -> int:
    if options.output_format == "json":
        actions = ((task.job, *action(task, executor, earlier)) for task in tasks)
        jobs = [{"id": j.id, "name": j.name, "action": a, "reason": why} for j, a, why in actions]
        print_json({"executor": executor.name, "jobs": jobs})
    else:
        print(_intent(tasks, executor, earlier, sys.stdout))
    try:
        refuse_unless_ready(suite, tasks, executor, allow_host=script.allow_host)
    except SpecgenError as error:
        say(f"a real run would stop: {explain(error)}")
    return 0


def _conclude(
    tasks: Sequence[Task], ledger: Ledger, judge: Judge, options: _Options, *, finished: bool
) -> int:
    statuses, by_id, out = ledger.statuses, {task.job.id: task for task in tasks}, options.out
    reports = [judge.report(by_id[status.id], status) for status in statuses]
    if len(statuses) < len(tasks):
        return 130  # Jobs go on under Slurm, and a report without them would look like a pass.
    write_reports(out, reports)
    if options.output_format == "json":
        print_json(ledger.document(finished=finished))
    elif statuses:
        print("\n" + summary_text(out, statuses, reports, painter(sys.stdout)), flush=True)
    if not finished:
        say("the run was interrupted; the same command resumes it")
        return 130
    if statuses and all(status.status == "skipped" for status in statuses):
        say("every job was skipped, so nothing was tested")
        return 1
    if any(status.failed_stage == "comparison" for status in statuses):
        say(f"if the new values are right, `specgen golden update --results {out}` records them")
    say(f"report: {out / REPORT_FILE}")
    return int(any(status.blocks for status in statuses))

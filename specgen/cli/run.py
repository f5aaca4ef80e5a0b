"""`specgen run`.

### When a run fails

- The exit code is 0 if each job passed, was skipped or has `allow_failure`, or if the change needs
  no job.
- It is 1 if validation or a job failed, or if the selection is empty. It is also 1, with
  `--dry-run` too, if every job is skipped, or `--job` names one that is too large for the machine.
- `--allow-all-skipped` is for one CI job of many. On GitHub it sets the step's output `tested` or
  `skipped`, by which a generated workflow fails if all its tests skipped.
- It is 1 if this machine ran jobs of several GPU platforms.
- A validation error does not stop the run if it is in the baseline, or if its rule is set to
  `warning`. `missing-golden`, `bad-golden` and `unchecked-metric` never stop it, but a job that
  cannot be compared fails.
- `--retries` also applies to a timeout, and each attempt gets an empty output folder. A job that
  fails and then skips itself has failed. `--fail-fast` waits for a job's last attempt, and ignores
  jobs with `allow_failure`.
- Megatron-LM's jobs exit 1 when their own comparison fails. If the stored values are complete, only
  the comparison counts as failed, and `golden update` accepts them.

### Devices and ports

The devices come from the first of these variables that is set: `ASCEND_RT_VISIBLE_DEVICES`,
`HIP_VISIBLE_DEVICES`, `CUDA_VISIBLE_DEVICES` and `ROCR_VISIBLE_DEVICES`. If none is set, they are
those that `nvidia-smi`, `npu-smi` or `rocm-smi` lists. If nothing lists any, `--gpus N` takes 0 to
N-1. A job gets its devices in the host's variable. It gets them in `CUDA_VISIBLE_DEVICES` too,
except beside `ROCR_VISIBLE_DEVICES`, because verl refuses that pair.

Jobs start in the order of `specgen plan`, without standard input. `PYTHONUNBUFFERED` is 1 unless
you set it. A job with `gpus: 0` takes one core for each rank. With `ports`, a job waits until a
range within 61000-65535 is free of the run's other jobs.

A `launcher` is split into words as a shell would split it. Then placeholders and variables are
filled in, inside single quotes too. No other shell syntax applies. The command that specgen appends
hands on `OUTPUT_PATH`, the ports and the node variables.

### Stopping and resuming

After a time limit, Ctrl-C, SIGTERM, SIGQUIT or SIGHUP, a job's processes get SIGTERM. They get
SIGKILL after 10 seconds or a second Ctrl-C. Processes that a finished job leaves behind are stopped
too. A job's processes are those in its session. On Linux they also include those that inherit
`SPECGEN_PROCESS_MARKS`, as torchrun's workers do.

- After a finished run, the same command runs every job again. After an interrupted or killed run,
  it keeps the passes, failures and timeouts, and runs the rest.
- A result is kept only if the job's config and the scripts that it names are unchanged. It is
  compared with today's golden.
- A run is not resumed after an edit of a tracked file or of untracked source, other than a config
  or a golden. `--rerun-failed` still keeps its passes, with a note.
- Jobs that a selection leaves out of `--rerun-failed` wait for the next `--rerun-failed`.
- A job that outlived specgen is killed before it starts again. Two runs cannot use one folder at
  the same time.

### Jobs on Slurm

A job asks for its `nodes`, one task on each, and its `time_limit` rounded up to minutes. It asks
for GPUs with `--gres=gpu:N`, and adds that to a `--gres` for something else. A directive replaces
it if it has a `--gpus` option, or a `--gres` with `none`, `gpu`, `npu` or `{gpus}`. A job with
`gpus: 0` asks for one core for each rank. `MASTER_PORT` is 20000 plus the last four digits of the
Slurm job's number. Under pyxis, specgen's variables override those of the image and of enroot's
hooks.

In the settings, `{gpus}` is the number that the job really starts on each node. Shell variables do
not expand in `account`, `partition` and `directives`, because sbatch expands none. Variables such
as `SBATCH_ACCOUNT` override the settings, except those that would change a job's GPUs or time
limit. With the directive `--clusters`, each job is followed on the cluster that sbatch names.

specgen calls `squeue` four times a second after a change, and slows down to once in 15 seconds.

- A `COMPLETED` job gets the status of its comparison, and a `TIMEOUT` is a `timeout`.
- `FAILED`, `OUT_OF_MEMORY`, `NODE_FAIL`, `PREEMPTED` and similar states are `failed`, and
  `CANCELLED` is `cancelled`, even with exit code 0.
- A job fails with Slurm's reason if sbatch refuses it, or if it is pending for longer than
  `slurm.max_pending`. No reason alone ends a job: Slurm also shows `PartitionTimeLimit` or
  `InvalidAccount` for jobs that start later.
- Slurm forgets a job some minutes after its end. The job is then judged by the exit status that
  each node recorded, and by Slurm's lines in the log. Without either, it does not pass.
- A job is found by its unique name, even if sbatch's answer was lost. When specgen reattaches, it
  submits the job again if its script, its config or the tracked files have changed, or with
  `--fresh`.

### The results folder

`golden compare`, `golden update` and `plan --durations` read this folder. A new one is hidden from
git. The log of an attempt that was retried is `JOB/job.attempt-N.log`. specgen refuses a folder
in which it would replace a file that it did not write.

When a job ends, the values of variables named like a token, key or password are masked in its log
and script, and so in the reports. The files that the job itself writes stay as they are, and so
does the log of a job that is still running when specgen is killed with SIGKILL.

`run.json` is also what `--format json` prints. It has `version`, `executor`, `finished`, the
`selected` ids and the ids `deferred` by `--rerun-failed`. Its `jobs` holds the `JOB/status.json` of
each job that has ended:

| Key | What it holds |
|---|---|
| `id`, `name`, `status`, `reason`, `allow_failure` | the job, and how it ended |
| `attempts`, `flaky` | how often it was started, and whether it passed after a failure |
| `seconds`, `exit_code` | those of the last attempt, or null |
| `failed_stage` | `job`, `comparison` or null |
| `log` | a path relative to the folder, or null if the job never started |
| `lightweight` | whether it ran in lightweight mode |
| `source`, `fingerprint`, `arguments`, `files` | checksums that show a stale result |
| `machine` | a checksum of the machine, unless Slurm picked it |

With `--dry-run`, each job has only `id`, `name`, `reason` and `action`. The action is `run`,
`skip`, `keep` or `reattach`.

In `junit.xml`, a failure or timeout is a `failure` with its first error and the last 100 lines of
the log. A cancelled job is an `error`, and an allowed failure is `skipped`.
"""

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
)
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.cli.render import script_options
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing, plural
from specgen.golden.compare.jobs import explain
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
    type=click.IntRange(0, limits.MACHINE_GPUS),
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
@click.option(
    "--allow-all-skipped",
    is_flag=True,
    help="Exit 0 if every job skips itself, because other CI jobs run the other tests.",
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
        say(f"a real run would stop: {explain(error)}")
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

"""`specgen plan`.

### How jobs are picked and packed

- `--changed-since REV` compares the working tree with the merge base of REV and HEAD. A rename
  counts under both names. An untracked file, such as a log, never picks every job. A file outside
  the project has a path such as `../src/model.py`.
- A job of a disabled scope, or of a scope in `scopes.on_request`, is picked only if an option or a
  group's `select` names it.
- In Megatron-LM, a file such as `CODEOWNERS` picks only the jobs that name it.
- A job takes the GPUs that it really starts, and a job of several nodes takes whole nodes.
- A runner with `platforms` takes only jobs of those platforms, and jobs that name none. Without
  `runners` and `--gpus`, the runner has the smallest size that can hold each job.
- The longest jobs come first. Whenever GPUs are free, the first waiting job that fits starts.
  specgen also tries the widest jobs first, and keeps that order if it ends sooner. Jobs without
  GPUs start at once.
- With `--shard`, `--max-gpu-hours` applies to the share. The saving counts only the selected jobs
  that no label and no change needs. A share reports none.
- The first of the `tiers` that matches `--event` and the labels limits what a change can pick. A
  label still picks its whole group. `--label` alone means `--event pull_request`. A preset's tiers
  do not apply with `--scope` or `--job`, nor in a checkout that lacks their jobs.

An empty plan exits 0. The exit code is 1 if a job cannot fit, or if the plan is over
`--max-gpu-hours`. It is also 1 if the selection options alone match no job, or if nothing is
picked and a label is very close to a known one. Both are usually typos.

### JSON of plan

- `runners` has the `name`, `platform`, `nodes`, `gpus` and `seconds` of each runner that is used.
  They work side by side. `runner` is the name if the plan uses exactly one of the project's
  `runners`, and otherwise null.
- `jobs` has `id`, `name`, `reason`, `platform`, `nodes`, `gpus`, `runner`, `devices`, `start` and
  `end`. Times are in seconds. Devices are numbered through all nodes of their runner.
- `unplaced` has the jobs that cannot fit, each with its `problem`.
- `seconds` and `gpu_hours` are the plan's length and cost. `all_gpu_hours` is the cost of all
  selected jobs, and `saving` is the fraction that the plan saves.
- With `--why`, each of `jobs` has `id`, `name`, `picked` and `reasons`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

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
from specgen.core import limits
from specgen.core.wording import listing, plural
from specgen.output.terminal import painter
from specgen.plan.report import Cost, answers_text, cost, plan_document, plan_text
from specgen.plan.request import Request
from specgen.plan.runners import Runner, read_runners, too_large
from specgen.plan.schedule import Schedule, packed
from specgen.plan.why import Answer, explain

FORMATS: dict[str, Callable[[Schedule, Cost], None]] = {
    "text": lambda schedule, spent: print(plan_text(schedule, spent, painter(sys.stdout))),
    "json": lambda schedule, spent: print_json(plan_document(schedule, spent)),
}
WHY_FORMATS: dict[str, Callable[[list[Answer]], None]] = {
    "text": lambda answers: print(answers_text(answers)),
    "json": lambda answers: print_json({"jobs": [answer._asdict() for answer in answers]}),
}


@click.command("plan")
@plan_options
@selection_options
@click.option(
    "--gpus",
    type=click.IntRange(0),
    metavar="N",
    help="Pack on N GPUs per node.  [default: the best of `runners`]",
)
@click.option(
    "--nodes", type=click.IntRange(1), metavar="N", help="With --gpus, pack on N such nodes."
)
@click.option(
    "--smallest", is_flag=True, help="Pack on the smallest runner that fits, not the fastest."
)
@click.option("--why", metavar="JOB", help="Say why this job or test case is picked or left out.")
@format_option(*FORMATS)
def command(
    request: Request,
    choice: Choice,
    gpus: int | None,
    nodes: int | None,
    smallest: bool,
    why: str | None,
    output_format: str,
) -> int:
    """Pick the jobs that a change needs, and pack them on GPUs.

    \b
    Examples:
      specgen plan --changed-since origin/main
      specgen plan --label ci-core --label ci-e2e --gpus 4
      specgen plan --changed-since origin/main --why 'gpt*'
    """
    asked = _asked_runner(gpus, nodes)
    suite = open_suite(choice)
    picked = picked_jobs(suite, choice, request)
    if why is not None:
        answers = explain(picked.picker, choice.filters, picked.picks, why)
        WHY_FORMATS[output_format](answers)
        return 0
    schedule = packed(picked.picks, read_runners(suite.project.settings), asked, smallest=smallest)
    spent = cost(picked.picks, picked.left_out)
    FORMATS[output_format](schedule, spent)
    if ids := [each.pick.job.id for each in schedule.unplaced]:
        say(f"{plural(len(ids), 'job')} cannot fit: {listing(ids, 3)}")
    return int(picked.failed or bool(schedule.unplaced))


def _asked_runner(gpus: int | None, nodes: int | None) -> Runner | None:
    if gpus is None:
        if nodes:
            raise click.UsageError("--nodes needs --gpus")
        return None
    if too_large(nodes or 1, gpus):
        raise click.UsageError(f"that is more than the limit of {limits.RUNNER_GPUS:,} GPUs")
    return Runner(None, gpus, nodes or 1)

"""`specgen plan`."""

from __future__ import annotations

import sys

import click

from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_result,
    say,
    selection_options,
    whole_number,
)
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.core import limits
from specgen.core.wording import listing, plural
from specgen.output.terminal import painter
from specgen.plan.report import answers_text, cost, plan_document, plan_text
from specgen.plan.request import Request
from specgen.plan.runners import Runner, read_runners, too_large
from specgen.plan.schedule import packed
from specgen.plan.why import explain


@click.command("plan")
@plan_options
@selection_options
@click.option(
    "--gpus",
    type=whole_number(0),
    metavar="N",
    help="Pack on N GPUs per node.  [default: the best of `runners`]",
)
@click.option(
    "--nodes", type=whole_number(1), metavar="N", help="With --gpus, pack on N such nodes."
)
@click.option(
    "--smallest", is_flag=True, help="Pack on the smallest runner that fits, not the fastest."
)
@click.option("--why", metavar="JOB", help="Say why this job or test case is picked or left out.")
@format_option("text", "json")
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
    asked, as_json = _asked_runner(gpus, nodes), output_format == "json"
    suite = open_suite(choice)
    picked = picked_jobs(suite, choice, request)
    if why is not None:
        answers = explain(picked.picker, choice.filters, picked.picks, why)
        print_result(
            {"jobs": [each._asdict() for each in answers]} if as_json else answers_text(answers)
        )
        return 0
    schedule = packed(picked.picks, read_runners(suite.project.settings), asked, smallest=smallest)
    spent = cost(picked.picks, picked.left_out)
    paint = painter(sys.stdout)
    print_result(plan_document(schedule, spent) if as_json else plan_text(schedule, spent, paint))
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

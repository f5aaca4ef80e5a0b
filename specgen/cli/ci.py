"""`specgen ci`."""

from __future__ import annotations

from collections.abc import Callable

import click

from specgen.ci import github, gitlab
from specgen.ci.settings import CiSettings, read_ci_settings
from specgen.ci.units import Unit, make_units
from specgen.cli.options import Choice, open_suite, say, selection_options
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.core import limits
from specgen.core.wording import plural
from specgen.plan.picking import gpu_hours
from specgen.plan.request import Request
from specgen.plan.runners import read_runners
from specgen.plan.schedule import apart, packed
from specgen.render.settings import read_launcher, read_slurm
from specgen.suite.suite import Suite


@click.group("ci")
def command() -> None:
    """Print a CI pipeline that runs the jobs which a change needs.

    \b
    Examples:
      specgen ci github --scope mr > .github/workflows/specgen.yml
      specgen ci gitlab --changed-since origin/main > child.yml
    """


def _pipeline_options(function: Callable[..., int]) -> Callable[..., int]:
    function = click.option(
        "--install",
        metavar="SOURCE",
        help="The git URL or path that the pipeline installs specgen from.  [default: ci.install]",
    )(function)
    function = click.option(
        "--pack", is_flag=True, help="One CI job for each platform, not one for each test."
    )(function)
    return plan_options(selection_options(function))


@command.command("github")
@_pipeline_options
@click.option("--matrix", is_flag=True, help="Print one run's matrix, for $GITHUB_OUTPUT.")
@click.option(
    "--labels-only", is_flag=True, help="Let only labels pick a pull request's jobs, not its paths."
)
def github_command(
    request: Request,
    choice: Choice,
    pack: bool,
    install: str | None,
    matrix: bool,
    labels_only: bool,
) -> int:
    """Print a GitHub workflow. It plans each run with the options given here.

    \b
    Examples:
      specgen ci github --scope mr > .github/workflows/specgen.yml
      specgen ci github --matrix --label ci-core >> "$GITHUB_OUTPUT"
    """
    if matrix and labels_only:
        raise click.UsageError("--labels-only shapes the workflow, and does not go with --matrix")
    suite = open_suite(choice)
    settings = read_ci_settings(suite.project, install, choice.overrides)
    # The budget and the durations belong to each run, and the workflow is written for all.
    now = request if matrix else request._replace(max_gpu_hours=None, durations=None)
    units = _units(suite, choice, now, pack, limits.GITHUB_JOBS)
    if units is None:
        return 1
    if matrix:
        print(github.matrix_outputs(units, settings), end="")
    else:
        words = _words(suite, choice, request) + (["--pack"] if pack else [])
        print(github.workflow(settings, words, labels_only=labels_only), end="")
        _advise(suite, settings)
    return 0


@command.command("gitlab")
@_pipeline_options
def gitlab_command(request: Request, choice: Choice, pack: bool, install: str | None) -> int:
    """Print a GitLab child pipeline.

    \b
    Example:
      specgen ci gitlab --label "$CI_MERGE_REQUEST_LABELS" --changed-since origin/main > child.yml
    """
    suite = open_suite(choice)
    settings = read_ci_settings(suite.project, install, choice.overrides)
    units = _units(suite, choice, request, pack, limits.GITLAB_JOBS)
    if units is None:
        return 1
    print(gitlab.pipeline(units, settings), end="")
    if units:
        _advise(suite, settings)
    return 0


def _units(
    suite: Suite, choice: Choice, request: Request, pack: bool, most: int
) -> list[Unit] | None:
    """None, after saying why, where a pipeline would leave a job out or break the budget."""
    picked = picked_jobs(suite, choice, request)
    runners = read_runners(suite.project.settings)
    schedule = (packed if pack else apart)(picked.picks, runners)
    for pick, problem in schedule.unplaced:
        say(f"{pick.job.id} cannot fit: {problem}")
    if picked.failed or schedule.unplaced:
        return None
    units = make_units(schedule.lanes, most)
    jobs, hours = plural(len(picked.picks), "job"), gpu_hours(picked.picks)
    say(f"{jobs} in {plural(len(units), 'CI job')}, {hours:,.2f} GPU-hours")
    return units


def _words(suite: Suite, choice: Choice, request: Request) -> list[str]:
    """The options again, as a command started in the project's top folder takes them."""
    relative, triggers = suite.project.relative, request.triggers
    values = {
        **choice.filters,
        "set": [f"{key}={value}" for key, value in choice.overrides.items()],
        "label": triggers.labels,
        "changed": [relative(path) for path in triggers.changed],
        "changed_since": [triggers.changed_since],
        "shard": [request.shard and "{}/{}".format(*request.shard)],
        "max_gpu_hours": [request.max_gpu_hours],
        "durations": [request.durations and relative(request.durations)],
    }
    return [
        f"--{key.replace('_', '-')}={value}"
        for key, given in values.items()
        for value in given
        if value is not None
    ]


def _advise(suite: Suite, settings: CiSettings) -> None:
    if not settings.install:
        say("note: without --install, runners need specgen on PATH or the variable SPECGEN_SOURCE")
    project = suite.project.settings
    contained = read_launcher(project) or read_slurm(project).image
    if project.container_only and not contained and "--allow-host" not in settings.run_words():
        say(
            "note: these jobs run only in a container: set `launcher`, or give the CI job an "
            "image and put --allow-host in `ci.run_options`"
        )

"""`specgen ci`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import click

from specgen.ci import github, gitlab
from specgen.ci.install import own_source
from specgen.ci.matrix import matrix_outputs, plan_markdown
from specgen.ci.planning import Packing, Plan, plan_pipeline
from specgen.ci.references import check_references
from specgen.ci.settings import DEFAULT_NAME, CiSettings, read_ci_settings
from specgen.cli.options import Choice, open_suite, say, selection_options
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.core import limits
from specgen.output.github import add_step_summary
from specgen.plan.request import Request
from specgen.plan.tiers import ANY_EVENT
from specgen.suite.suite import Suite


@click.group("ci")
def command() -> None:
    """Print a CI pipeline that runs the jobs which a change needs.

    \b
    Examples:
      specgen ci github --scope mr > .github/workflows/specgen.yml
      specgen ci gitlab --changed-since origin/main > child.yml
    """


def _name(context: click.Context, option: object, name: str) -> str:
    if not re.fullmatch(r"\w[\w ./-]{0,99}(?<! )", name):
        raise click.BadParameter("use at most 100 letters, digits, spaces, `.`, `/` and `-`")
    return name


def _pipeline_options(function: Callable[..., int]) -> Callable[..., int]:
    function = click.option(
        "--name",
        default=DEFAULT_NAME,
        metavar="NAME",
        callback=_name,
        help="Name the workflow, and use its keys under `ci.workflows`.",
    )(function)
    function = click.option(
        "--install",
        metavar="SOURCE",
        help="The git URL or path that the pipeline installs specgen from.  [default: ci.install]",
    )(function)
    function = click.option(
        "--smallest", is_flag=True, help="With --pack, take the smallest runner that fits."
    )(function)
    function = click.option(
        "--pack", is_flag=True, help="One CI job for each platform, not one for each test."
    )(function)
    return plan_options(selection_options(function))


@command.command("github")
@_pipeline_options
@click.option("--matrix", is_flag=True, help="Print one run's matrix, for $GITHUB_OUTPUT.")
@click.option(
    "--added-label",
    metavar="NAME",
    help="With --matrix, the label that started this run, if any. No other label opens the gate.",
)
@click.option(
    "--labels-only", is_flag=True, help="Let only labels pick a pull request's jobs, not its paths."
)
def github_command(
    request: Request,
    choice: Choice,
    pack: bool,
    smallest: bool,
    install: str | None,
    name: str,
    matrix: bool,
    added_label: str | None,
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
    if not matrix and (added_label is not None or request.triggers.event):
        raise click.UsageError("--event and --added-label describe one run, so they need --matrix")
    suite = open_suite(choice)
    settings = read_ci_settings(suite, name, install, choice.overrides)
    if not matrix:
        check_references(settings, suite.project.settings)
    # The budget and the durations belong to each run, and the workflow is written for all.
    always = Request(request.triggers._replace(event=ANY_EVENT), request.shard, None, None)
    packing = Packing(pack, smallest, limits.GITHUB_JOBS)
    plan = _plan(suite, choice, request if matrix else always, settings, packing, added_label)
    if plan is None:
        return 1
    if matrix:
        print(matrix_outputs(plan, settings), end="")
        add_step_summary(plan_markdown(plan), say)
    else:
        switches = [word for word, given in (("--pack", pack), ("--smallest", smallest)) if given]
        words = _words(suite, choice, request) + switches
        words += [] if name == DEFAULT_NAME else [f"--name={name}"]
        origin = None if settings.install else own_source()
        print(github.workflow(settings, words, origin, labels_only=labels_only), end="")
        _advise(settings, origin)
    return 0


@command.command("gitlab")
@_pipeline_options
def gitlab_command(
    request: Request, choice: Choice, pack: bool, smallest: bool, install: str | None, name: str
) -> int:
    """Print a GitLab child pipeline.

    \b
    Example:
      specgen ci gitlab --label "$CI_MERGE_REQUEST_LABELS" --changed-since origin/main > child.yml
    """
    suite = open_suite(choice)
    settings = read_ci_settings(suite, name, install, choice.overrides)
    plan = _plan(suite, choice, request, settings, Packing(pack, smallest, limits.GITLAB_JOBS))
    if plan is None:
        return 1
    origin = None if settings.install else own_source()
    print(gitlab.pipeline(plan, settings, origin), end="")
    if plan.units:
        _advise(settings, origin)
    return 0


def _plan(
    suite: Suite,
    choice: Choice,
    request: Request,
    settings: CiSettings,
    packing: Packing,
    added: str | None = None,
) -> Plan | None:
    if packing.smallest and not packing.together:
        raise click.UsageError("--smallest needs --pack: a test alone has the smallest runner")
    pick = partial(picked_jobs, suite, choice)
    return plan_pipeline(suite, request, settings, packing, pick, say, added)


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


def _advise(settings: CiSettings, origin: str | None) -> None:
    if origin:
        say(f"note: unless the variable SPECGEN_SOURCE is set, the pipeline installs {origin}")
    elif not settings.install:
        say(
            "note: pull requests from forks need --install, because they get no CI variables. "
            "Other runs need the variable SPECGEN_SOURCE, or specgen on the runner's PATH"
        )
    if settings.uncontained and "--allow-host" not in settings.run_words():
        say(
            "note: these jobs run only in a container: set `launcher`, or give the CI job an "
            "image and put --allow-host in `ci.run_options`"
        )

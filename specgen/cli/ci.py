"""`specgen ci`.

### What a pipeline holds

- If a job fits no runner, or the plan is over `--max-gpu-hours`, nothing is printed and the exit
  code is 1. A GitHub workflow checks the hours in each run. Past [the limits](limits.md#ci), tests
  share CI jobs.
- A CI job asks for its runner's `labels`. Without `runners`, it asks for its platform, and on
  GitHub also for `self-hosted`. A job of several nodes needs a runner that can call `sbatch`.
- A CI job's timeout is the time limits of its tests plus `ci.spare_minutes`.
- specgen is installed into its own `python3 -m venv`, without the image's `PIP_CONSTRAINT`.
- The gate applies whenever `--label` is given, so it applies only to pull requests.

| Event on GitHub | What runs |
|---|---|
| A pull request is opened, pushed to or labelled. | what its labels and changes pick |
| A push goes to the branch `pull-request/N`. | the same, for pull request N |
| A merge queue starts. | what differs from the base branch |
| Another push goes to `ci.github.branches`. | what it changed, or everything if that is unknown |
| Someone starts the workflow by hand. | everything that is selected |

Any new label restarts the run, because GitHub would count a skipped run as a pass.

In `create_runners`, `$RUNNERS` holds the plan's `runners` output, where a runner's `jobs` counts
the matrix entries that need it. That job fails if one of `outputs` is empty, unless the step that
sets it has an `if`. A reference to a step, a job or a job's output that does not exist is an error
when the workflow is generated.

In a workflow of your own, call `specgen ci github --matrix`. Guard the matrix with `count != '0'`,
and give each entry's `jobs` to `specgen run --job`.

On GitLab, each model has a stage, and no job waits for another. A job is retried at most twice, and
only when its runner fails. An empty plan gives one idle job, because GitLab fails an empty
pipeline. Jobs that wait for the gate give one failing job.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import click

from specgen.ci import github, gitlab
from specgen.ci.matrix import matrix_outputs, plan_markdown
from specgen.ci.planning import Packing, Plan, plan_pipeline
from specgen.ci.references import check_references
from specgen.ci.settings import CiSettings, read_ci_settings
from specgen.cli.options import Choice, open_suite, say, selection_options
from specgen.cli.plan_options import picked_jobs, plan_options
from specgen.core import limits
from specgen.output.github import add_step_summary
from specgen.plan.request import Request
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
    "--labels-only", is_flag=True, help="Let only labels pick a pull request's jobs, not its paths."
)
def github_command(
    request: Request,
    choice: Choice,
    pack: bool,
    smallest: bool,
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
    if not matrix:
        check_references(settings, suite.project.settings)
    # The budget and the durations belong to each run, and the workflow is written for all.
    now = request if matrix else request._replace(max_gpu_hours=None, durations=None)
    plan = _plan(suite, choice, now, settings, Packing(pack, smallest, limits.GITHUB_JOBS))
    if plan is None:
        return 1
    if matrix:
        print(matrix_outputs(plan, settings), end="")
        add_step_summary(plan_markdown(plan), say)
    else:
        switches = [word for word, given in (("--pack", pack), ("--smallest", smallest)) if given]
        words = _words(suite, choice, request) + switches
        print(github.workflow(settings, words, labels_only=labels_only), end="")
        _advise(suite, settings)
    return 0


@command.command("gitlab")
@_pipeline_options
def gitlab_command(
    request: Request, choice: Choice, pack: bool, smallest: bool, install: str | None
) -> int:
    """Print a GitLab child pipeline.

    \b
    Example:
      specgen ci gitlab --label "$CI_MERGE_REQUEST_LABELS" --changed-since origin/main > child.yml
    """
    suite = open_suite(choice)
    settings = read_ci_settings(suite.project, install, choice.overrides)
    plan = _plan(suite, choice, request, settings, Packing(pack, smallest, limits.GITLAB_JOBS))
    if plan is None:
        return 1
    print(gitlab.pipeline(plan, settings), end="")
    if plan.units:
        _advise(suite, settings)
    return 0


def _plan(
    suite: Suite, choice: Choice, request: Request, settings: CiSettings, packing: Packing
) -> Plan | None:
    if packing.smallest and not packing.together:
        raise click.UsageError("--smallest needs --pack: a test alone has the smallest runner")
    pick = partial(picked_jobs, suite, choice)
    return plan_pipeline(suite, request, settings, packing, pick, say)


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

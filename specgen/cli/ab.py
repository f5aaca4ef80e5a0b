"""`specgen ab`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from specgen.ab import report
from specgen.ab.comparison import compare, notes, untested
from specgen.ab.decision import DEFAULT_ROUNDS
from specgen.ab.policy import Policy, read_clauses, read_options
from specgen.ab.samples import SAMPLES_FILE, Samples, read_samples
from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    gpus_option,
    open_suite,
    print_result,
    say,
    selected_jobs,
    selection_options,
    whole_number,
)
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.output.terminal import painter
from specgen.recipes.job import DEFAULT_TIME_LIMIT

if TYPE_CHECKING:
    from specgen.ab.jobs import Jobs

_JUDGING = ("samples", "only", "thresholds", "higher", "lower", "blocking", "output_format")
_SECONDS = whole_number(1, limits.COUNT)


@click.command("ab")
@click.option("--head", metavar="CMD", help="The shell command to measure.")
@click.option("--base", metavar="CMD", help="The command to compare it with.  [default: --head]")
@click.option(
    "--base-ref",
    metavar="REV",
    help="Run base in a temporary worktree of REV.  [default: a merge commit's first parent]",
)
@click.option(
    "--build",
    metavar="CMD",
    help="Run this once in the head's and the base's folder before the rounds.",
)
@click.option(
    "--base-build", metavar="CMD", help="Run this in the base's folder instead of --build."
)
@selection_options
@gpus_option
@click.option("--allow-host", is_flag=True, help="Run container-only jobs outside a container.")
@click.option(
    "--read",
    "source",
    type=click.Choice(["json", "csv", "ucx", "results", "time"]),
    help="Where the metrics come from.  [default: json; for jobs, results]",
)
@click.option(
    "--regex",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Take the metrics from its named groups instead. Repeatable.",
)
@click.option(
    "--metric", "only", multiple=True, metavar="GLOB", help="Judge only these metrics. Repeatable."
)
@click.option(
    "--higher-is-better",
    "higher",
    multiple=True,
    metavar="GLOB",
    help="For these metrics a drop is the regression. Repeatable.",
)
@click.option(
    "--lower-is-better",
    "lower",
    multiple=True,
    metavar="GLOB",
    help="For these metrics a drop is fine, whatever their names. Repeatable.",
)
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="[GLOB=]N%",
    help="The extra cost that is a regression. Repeatable.  [default: 15%]",
)
@click.option(
    "--rounds",
    type=whole_number(1, limits.AB_ROUNDS),
    default=DEFAULT_ROUNDS,
    show_default=True,
    metavar="N",
    help="Run each side at most N times. A verdict takes at least 5.",
)
@click.option(
    "--warmup",
    type=whole_number(0, limits.AB_ROUNDS),
    default=0,
    metavar="N",
    help="First run N rounds that do not count.",
)
@click.option(
    "--time-limit",
    type=_SECONDS,
    metavar="SECONDS",
    help="Start no round that would end after this time.",
)
@click.option(
    "--timeout",
    type=_SECONDS,
    default=DEFAULT_TIME_LIMIT,
    show_default=True,
    metavar="SECONDS",
    help="Fail a command or build that takes longer. Jobs have their own limit.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save samples.json and the logs here.  [default: a new folder in specgen-output]",
)
@click.option(
    "--samples",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Run nothing: judge again the samples that an earlier run saved.",
)
@click.option(
    "--blocking", is_flag=True, help="Exit 1 on a regression, or if nothing was compared."
)
@format_option("text", "json", "markdown")
def command(choice: Choice, **options: Any) -> int:
    """Check whether new code (the head) is slower than old code (the base).

    Both run in turns on this machine. The head is a command or a selection of jobs. A command
    prints its metrics as a JSON object on its last line, unless --read or --regex says otherwise.

    \b
    Examples:
      specgen ab --base ./old/bench --head ./new/bench --higher-is-better '*per_second'
      specgen ab --head ./bench --read time --base-ref origin/main --build make --blocking
      specgen ab --test-case tiny_lm --base-ref HEAD~1 --out perf
      specgen ab --samples perf --threshold 10% --format markdown
    """
    from specgen.ab.experiment import AbRequest, measure

    _check_usage(choice, options)
    project = current_project()
    asked = read_options(options["thresholds"], options["higher"], options["lower"])
    policy = Policy(read_clauses(project.settings), asked, options["only"])
    if path := options["samples"]:
        stored = read_samples(path)
        samples = stored._replace(policy=policy.over(stored.policy))
        return _report(samples, path / SAMPLES_FILE if path.is_dir() else path, options)
    head = options["head"] or _jobs(choice, options)
    if head is None:
        return 1
    request = AbRequest(*(options[name] for name in AbRequest._fields))
    samples, out = measure(project.root, head, request, policy, say)
    return _report(samples, out / SAMPLES_FILE, options)


def _check_usage(choice: Choice, options: dict[str, Any]) -> None:
    context = click.get_current_context()
    given = {
        each.name: each.opts[0]
        for each in context.command.params
        if each.name and context.get_parameter_source(each.name) is ParameterSource.COMMANDLINE
    }
    for name in ("head", "base", "base_ref"):
        # Usually an unset variable, and an empty command would succeed.
        if name in given and not options[name].strip():
            context.fail(f"{given[name]} is empty")
    if "samples" in given:
        if others := [flag for name, flag in given.items() if name not in _JUDGING]:
            context.fail(f"--samples runs nothing, so {others[0]} would have no effect")
    elif "head" in given:
        for_jobs = (*choice.filters, "overrides", "gpus", "allow_host")
        if others := [flag for name, flag in given.items() if name in for_jobs]:
            context.fail(f"{others[0]} is for jobs, and --head is a command")
    elif "base" in given:
        context.fail("--base needs --head; for jobs, use --base-ref")
    elif not choice.narrows:
        context.fail("give --head CMD, select jobs (as with --test-case), or give --samples")
    if "source" in given and "patterns" in given:
        context.fail("give either --read or --regex")


def _jobs(choice: Choice, options: dict[str, Any]) -> Jobs | None:
    from specgen.ab.jobs import Jobs
    from specgen.run.executors.machine import find_gpus

    overrides = {"n_repeat": "1", **choice.overrides}
    suite = open_suite(choice._replace(overrides=overrides))
    if not (jobs := selected_jobs(suite, choice)):
        return None
    gpus = find_gpus(options["gpus"])
    return Jobs(suite, jobs, overrides, gpus, allow_host=options["allow_host"])


def _report(samples: Samples, path: Path, options: dict[str, Any]) -> int:
    comparison = compare(samples)
    for note in notes(comparison):
        say(report.without_ci_commands(f"note: {note}"))
    if comparison.verdict == "inconclusive" and samples.rounds and not comparison.metrics:
        raise SpecgenError("there is no metric to judge")
    if options["output_format"] == "json":
        print_result(report.comparison_document(comparison, str(path)))
    elif options["output_format"] == "markdown":
        print_result(report.comparison_markdown(comparison))
    else:
        print_result(report.comparison_text(comparison, painter(sys.stdout)))
    for line in report.ci_lines(comparison, os.environ, blocking=options["blocking"]):
        say(line)
    blocked = options["blocking"] and comparison.verdict == "regression"
    if blocked or comparison.verdict == "error":
        return 1
    if options["blocking"] and (why := untested(comparison)):
        say(report.without_ci_commands(f"--blocking needs a comparison, and there is none: {why}"))
        return 1
    return 0

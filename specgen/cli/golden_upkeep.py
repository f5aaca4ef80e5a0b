"""`specgen golden update`, `diff`, `prune` and `calibrate`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    open_suite,
    print_json,
    say,
    selected_jobs,
    selection_options,
)
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural, printable
from specgen.output.terminal import painter
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig, parse_model_config
from specgen.suite.suite import Suite

metric_option = click.option(
    "--metric", "metrics", multiple=True, metavar="NAME", help="Only this metric. Repeatable."
)
config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The model config that gives the mode, the metrics and the length of the run.",
)


def named_config(project: Project, path: Path | None) -> ModelConfig | None:
    return parse_model_config(project.read_yaml(project.relative(path))) if path else None


@click.command("update")
@click.option(
    "--results",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A folder that `specgen run` wrote, or Megatron-LM's downloaded CI artifacts.",
)
@selection_options
@click.option("--only-failing", is_flag=True, help="Leave the goldens of passing jobs alone.")
@click.option("--accept-shift", is_flag=True, help="Also write values that moved beyond tolerance.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--yes", is_flag=True, help="Write without asking.")
@format_option("text", "json")
def update(
    results: Path, choice: Choice, dry_run: bool, yes: bool, output_format: str, **switches: bool
) -> int:
    """Refresh the selected jobs' goldens from their results.

    A run that is incomplete, newly nan or missing a metric is refused, and the exit status is 1.

    \b
    Examples:
      specgen golden update --scope mr --results results --dry-run
      specgen golden update --results artifacts --platform dgx_h100 --only-failing --yes
    """
    from specgen.files.write import write_file
    from specgen.golden.report.update import refresh_record, refresh_text
    from specgen.golden.update.plan import Planner

    suite = open_suite(choice)
    refresh = Planner(suite, **switches).plan(selected_jobs(suite, choice), results)
    if output_format == "text":
        print(refresh_text(refresh, painter(sys.stdout)), flush=True)
    files = {} if dry_run else refresh.files
    declined = bool(files) and not yes and not _confirmed(f"Write {plural(len(files), 'file')}?")
    written = [] if declined else list(files)
    for path in written:
        write_file(suite.project.root / path, files[path], follow_link=True)
    if output_format == "json":
        print_json(refresh_record(refresh, written))
    say(f"wrote {plural(len(written), 'file')}" if written else "wrote nothing")
    refused = any(proposal.action == "refused" for proposal in refresh.proposals)
    return int(declined or refused or not refresh.proposals)


def _confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not sys.stdin or not sys.stdin.isatty():
        print(file=sys.stderr)
    if not answer:
        raise SpecgenError("no answer came, so nothing was written", hint="pass --yes")
    return answer.strip().lower() in ("y", "yes")


@click.command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@click.option(
    "--merge-base", is_flag=True, help="Compare with where HEAD left REV, as a pull request does."
)
@format_option("text", "json", "markdown")
def diff(revision: str, merge_base: bool, output_format: str) -> int:
    """Show how the goldens differ from those of REV, or of HEAD.

    \b
    Examples:
      specgen golden diff
      specgen golden diff origin/main --merge-base --format markdown
    """
    from specgen.files import git
    from specgen.golden.report.update import changes_markdown, changes_text
    from specgen.golden.update.history import changes

    project = current_project()
    commit = (git.merge_base if merge_base else git.resolve)(project.root, revision)
    found = changes(Suite(project), commit)
    if output_format == "json":
        print_json({"files": [change.record() for change in found]})
    elif output_format == "markdown":
        print(changes_markdown(found))
    else:
        print(changes_text(found, painter(sys.stdout)))
    return 0


@click.command("prune")
@click.option("--delete", is_flag=True, help="Delete them.")
@format_option("text", "json")
def prune(delete: bool, output_format: str) -> int:
    """List the goldens that no job reads. Those of release cases are never among them.

    \b
    Examples:
      specgen golden prune
      specgen golden prune --delete
    """
    from specgen.golden.update.prune import prunable

    suite = open_suite(Choice({}, {}))
    orphans, kept = prunable(suite)
    for reason in kept:
        say(f"kept, as it may be no golden: {reason}")
    for path in orphans if delete else ():
        (suite.project.root / path).unlink()
    if output_format == "json":
        print_json({"orphans": orphans, "deleted": delete})
    elif orphans:
        print("\n".join(map(printable, orphans)))
    count = plural(len(orphans), "orphan")
    say(f"deleted {count}" if delete else count + "; --delete removes them" * bool(orphans))
    return 0


@click.command("calibrate")
@click.argument("runs", nargs=-1, type=click.Path(path_type=Path), metavar="[RUN]...")
@click.option(
    "--results",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A results folder of the selected jobs. Give two or more.",
)
@metric_option
@config_option
@selection_options
@format_option("text", "json")
def calibrate(
    runs: tuple[Path, ...],
    results: tuple[Path, ...],
    metrics: tuple[str, ...],
    config: Path | None,
    choice: Choice,
    output_format: str,
) -> int:
    """Propose tolerances from repeated runs of the same code.

    \b
    Examples:
      specgen golden calibrate run1/tensorboard run2/tensorboard run3/tensorboard
      specgen golden calibrate --scope mr --results monday --results tuesday
    """
    from specgen.golden.report.update import spreads_record, spreads_text
    from specgen.golden.update.calibrate import calibrate_files, calibrate_jobs

    given = runs or results
    if (runs and (results or choice.narrows)) or (results and config):
        raise click.UsageError("RUN and --config do not go with --results and a selection")
    if len({path.resolve() for path in given}) < max(2, len(given)):
        raise click.UsageError("give two or more different runs, or --results two or more times")
    if runs:
        project = current_project()
        by_job = {"": calibrate_files(project, runs, named_config(project, config), metrics)}
    else:
        suite = open_suite(choice)
        by_job, left_out = calibrate_jobs(suite, selected_jobs(suite, choice), results, metrics)
        for job, reason in left_out.items():
            say(f"left out {job}: {reason}")
    if output_format == "json":
        print_json(spreads_record(by_job))
    elif by_job:
        print(spreads_text(by_job, painter(sys.stdout)))
    if not by_job:
        say("no selected job has two complete runs")
    return 0 if by_job else 1

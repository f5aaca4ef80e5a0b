"""`specgen golden calibrate`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from specgen.cli.golden.options import config_option, metric_option, named_config
from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    open_suite,
    print_result,
    say,
    selected_jobs,
    selection_options,
)
from specgen.golden.report.calibration import spreads_record, spreads_text
from specgen.golden.update.calibrate import calibrate_files, calibrate_jobs
from specgen.output.terminal import painter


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
def command(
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
    as_json = output_format == "json"
    print_result(spreads_record(by_job) if as_json else spreads_text(by_job, painter(sys.stdout)))
    if not by_job:
        say("no selected job has two complete runs")
    return 0 if by_job else 1

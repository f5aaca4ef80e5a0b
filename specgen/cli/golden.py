"""`specgen golden`, with `compare` and `extract`. The rest is in golden_upkeep."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from specgen.cli import golden_upkeep
from specgen.cli.golden_upkeep import config_option, metric_option, named_config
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
from specgen.output.terminal import painter

if TYPE_CHECKING:
    from specgen.golden.compare.jobs import JobReport


@click.group("golden")
def command() -> None:
    """Compare results with golden values, and keep those current.

    \b
    Examples:
      specgen golden compare --scope mr --results results
      specgen golden update --scope mr --results results
    """


@command.command("compare")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[GOLDEN ACTUAL]")
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Compare every selected job with its results in DIR.",
)
@metric_option
@config_option
@click.option("--approximate", is_flag=True, help="Skip the exact check; tolerances still hold.")
@click.option(
    "--resumed",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="The results of a resumed run, to compare with the second half of ACTUAL.",
)
@click.option(
    "--policy",
    type=click.Choice(("strict", "megatron")),
    default="strict",
    show_default=True,
    help="With megatron, pass what Megatron-LM's comparer passes, dead runs included.",
)
@selection_options
@format_option("text", "json", "junit", "markdown", "html")
def compare(
    files: tuple[Path, ...], results: Path | None, choice: Choice, output_format: str, **how: Any
) -> int:
    """Compare one run with a golden, or a results folder with the goldens of its jobs.

    ACTUAL is golden-shaped JSON, TensorBoard events, a Megatron log, CSV or JSON Lines.

    \b
    Examples:
      specgen golden compare golden.json output/tensorboard --metric "lm loss"
      specgen golden compare --scope mr --results results --format html > report.html
    """
    from specgen.golden.report import comparison

    if len(files) != (0 if results else 2):
        raise click.UsageError("give either GOLDEN and ACTUAL, or --results DIR")
    reports = _selection(choice, results, **how) if results else [_pair(choice, *files, **how)]
    single = None if results else reports[0].comparison
    if output_format == "json":
        print_json(
            comparison.comparison_record(single) if single else comparison.jobs_record(reports)
        )
    elif output_format == "text":
        paint = painter(sys.stdout)
        print(
            comparison.pair_text(single, paint) if single else comparison.jobs_text(reports, paint)
        )
    else:
        print(_document(reports, output_format).rstrip("\n"))
    if reports and all(each.status == "skipped" for each in reports):
        say("nothing was compared")
    return 0 if comparison.passes(reports) else 1


def _selection(choice: Choice, results: Path, policy: str, **for_pairs: Any) -> list[JobReport]:
    from specgen.golden.compare.jobs import compare_selection

    if any(for_pairs.values()):
        options = "--metric, --config, --approximate and --resumed"
        raise click.UsageError(f"{options} go with GOLDEN and ACTUAL: a job has its own config")
    suite = open_suite(choice)
    return compare_selection(suite, selected_jobs(suite, choice), results, policy)


def _pair(choice: Choice, golden: Path, actual: Path, config: Path | None, **how: Any) -> JobReport:
    from specgen.golden.compare.files import compare_files

    platforms = choice.filters["platform"]
    if any(v for key, v in choice.filters.items() if key != "platform") or len(platforms) > 1:
        raise click.UsageError("selecting jobs needs --results DIR")
    project = current_project()
    platform = next(iter(platforms), None)
    return compare_files(project, golden, actual, named_config(project, config), platform, **how)


def _document(reports: Sequence[JobReport], output_format: str) -> str:
    from specgen.golden.report import comparison, html

    writers = {"junit": comparison.jobs_junit, "markdown": comparison.jobs_markdown}
    return writers[output_format](reports) if output_format in writers else html.html_page(reports)


@command.command("extract")
@click.argument("source", type=click.Path(path_type=Path))
@metric_option
@click.option(
    "--step-interval",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Keep the first step and every Nth.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write here, not to stdout.",
)
def extract(source: Path, metrics: tuple[str, ...], step_interval: int, out: Path | None) -> int:
    """Turn a run's results into a golden.

    SOURCE is golden-shaped JSON, TensorBoard events, a Megatron log, CSV or JSON Lines.

    \b
    Examples:
      specgen golden extract output/tensorboard --out golden.json
      specgen golden extract train.log --metric "lm loss" --step-interval 5
    """
    from specgen.files.write import write_file
    from specgen.golden.update import recording
    from specgen.results.readers import read_run
    from specgen.results.values import dump_golden

    run = read_run(source, current_project().relative(source))
    if out and out.exists() and out.samefile(source):
        raise click.UsageError("--out is SOURCE itself, which would be lost")
    data = recording.extract(run, metrics, step_interval)
    for note in (*run.notes, *recording.nan_notes(data)):
        say(f"note: {note}")
    if out:
        write_file(out, dump_golden(data), follow_link=True)
    else:
        print(dump_golden(data))
    return 0


for each in (
    golden_upkeep.update,
    golden_upkeep.diff,
    golden_upkeep.prune,
    golden_upkeep.calibrate,
):
    command.add_command(each)

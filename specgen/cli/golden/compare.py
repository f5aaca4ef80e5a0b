"""`specgen golden compare`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from specgen.cli.golden.options import config_option, metric_option, named_config, regex_option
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
from specgen.core.wording import plural
from specgen.golden.compare.bounds import declared_checks
from specgen.golden.compare.files import compare_files
from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.selection import compare_selection
from specgen.golden.compare.tolerance import MEGATRON_COMPARER
from specgen.golden.locate.results import UnusedResult
from specgen.golden.report import comparison
from specgen.golden.report.html import html_page
from specgen.golden.report.unused import unused_blocks
from specgen.output.blocks import as_text
from specgen.output.terminal import painter

FORMATS: dict[str, Callable[[Sequence[JobReport]], str | Mapping[str, object]]] = {
    "text": lambda reports: comparison.jobs_text(reports, painter(sys.stdout)),
    "json": comparison.jobs_record,
    "junit": comparison.jobs_junit,
    "markdown": comparison.jobs_markdown,
    "html": html_page,
}


@click.command("compare")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[[GOLDEN] ACTUAL]")
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Compare every selected job with its results in this folder, zip or folder of zips.",
)
@click.option(
    "--only-with-results", is_flag=True, help="Leave out the jobs that did not run, and say so."
)
@metric_option
@config_option
@regex_option
@click.option(
    "--approximate", is_flag=True, help="Do not require equal values; the tolerances still apply."
)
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
    help=f"With megatron, pass all that the comparer of {MEGATRON_COMPARER} passes, dead runs too.",
)
@selection_options
@format_option(*FORMATS)
def command(
    files: tuple[Path, ...], results: Path | None, choice: Choice, output_format: str, **how: Any
) -> int:
    """Compare a run with its golden, or all the jobs in a results folder.

    ACTUAL is a log, TensorBoard events, JSON, JSON Lines or CSV. Without GOLDEN, it is judged by
    the METRIC_CHECKS of --config.

    \b
    Examples:
      specgen golden compare golden.json output/tensorboard --metric "lm loss"
      specgen golden compare train.log --config checks.yaml
      specgen golden compare --scope mr --results results --format html > report.html
    """
    if len(files) not in ((0,) if results else (1, 2) if how["config"] else (2,)):
        raise click.UsageError("give GOLDEN and ACTUAL, ACTUAL and --config, or --results DIR")
    if results:
        reports, unused = _selection(choice, results, **how)
    elif how.pop("only_with_results"):
        raise click.UsageError("--only-with-results needs --results")
    else:
        reports, unused = [_pair(choice, files, **how)], []
    single = None if results else reports[0].comparison  # Two files have no job around them.
    if single and output_format == "text":
        print_result(comparison.pair_text(single, painter(sys.stdout)))
    elif single and output_format == "json":
        print_result(comparison.comparison_record(single))
    elif output_format == "json":
        print_result(
            {**comparison.jobs_record(reports), "unused": [each.record() for each in unused]}
        )
    else:
        print_result(FORMATS[output_format](reports))
    for line in as_text(unused_blocks([e for e in unused if not e.unreadable])).splitlines():
        say(line)
    if how["policy"] == "megatron":
        say(f"note: --policy megatron follows the comparer of {MEGATRON_COMPARER}")
    if all(each.status == "skipped" for each in reports):
        say("nothing was compared")
    return 0 if comparison.passes(reports) else 1


def _selection(
    choice: Choice, results: Path, policy: str, only_with_results: bool, **for_pairs: Any
) -> tuple[list[JobReport], list[UnusedResult]]:
    if any(for_pairs.values()):
        options = "--metric, --config, --regex, --approximate and --resumed"
        raise click.UsageError(f"{options} go with GOLDEN and ACTUAL: a job has its own config")
    suite = open_suite(choice)
    jobs = selected_jobs(suite, choice)
    reports, unused = compare_selection(
        suite, jobs, results, policy, only_with_results=only_with_results
    )
    if left_out := {job.id for job in jobs} - {report.id for report in reports}:
        say(f"left out {plural(len(left_out), 'job')} without results")
    return reports, unused


def _pair(choice: Choice, files: Sequence[Path], config: Path | None, **how: Any) -> JobReport:
    platforms = choice.filters["platform"]
    if any(v for key, v in choice.filters.items() if key != "platform") or len(platforms) > 1:
        raise click.UsageError("selecting jobs needs --results DIR")
    project = current_project()
    platform = next(iter(platforms), None)
    model_config = named_config(project, config)
    golden = files[0] if len(files) == 2 else None
    if not golden and not declared_checks(model_config):
        raise click.UsageError(f"{config} has no METRIC_CHECKS, so give GOLDEN and ACTUAL")
    if not golden and (how["metrics"] or how["resumed"]):
        raise click.UsageError("--metric and --resumed need a GOLDEN")
    return compare_files(project, golden, files[-1], model_config, platform, **how)

"""`specgen golden compare`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from specgen.cli.golden.options import (
    Formats,
    config_option,
    metric_option,
    named_config,
    painted,
    show,
)
from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    open_suite,
    say,
    selected_jobs,
    selection_options,
)
from specgen.golden.compare.files import compare_files
from specgen.golden.compare.jobs import JobReport, compare_selection
from specgen.golden.compare.verdict import Comparison
from specgen.golden.report import comparison
from specgen.golden.report.html import html_page

FORMATS: Formats[Sequence[JobReport]] = {
    "text": painted(comparison.jobs_text),
    "json": comparison.jobs_record,
    "junit": comparison.jobs_junit,
    "markdown": comparison.jobs_markdown,
    "html": html_page,
}
PAIR_FORMATS: Formats[Comparison] = {
    "text": painted(comparison.pair_text),
    "json": comparison.comparison_record,
}
"""Two files are shown without a job around them, in these formats."""


@click.command("compare")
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
@format_option(*FORMATS)
def command(
    files: tuple[Path, ...], results: Path | None, choice: Choice, output_format: str, **how: Any
) -> int:
    """Compare one run with a golden, or a results folder with the goldens of its jobs.

    ACTUAL is golden-shaped JSON, TensorBoard events, a Megatron log, CSV or JSON Lines.

    \b
    Examples:
      specgen golden compare golden.json output/tensorboard --metric "lm loss"
      specgen golden compare --scope mr --results results --format html > report.html
    """
    if len(files) != (0 if results else 2):
        raise click.UsageError("give either GOLDEN and ACTUAL, or --results DIR")
    reports = _selection(choice, results, **how) if results else [_pair(choice, *files, **how)]
    single = None if results else reports[0].comparison
    if single and output_format in PAIR_FORMATS:
        show(PAIR_FORMATS[output_format](single))
    else:
        show(FORMATS[output_format](reports))
    if reports and all(each.status == "skipped" for each in reports):
        say("nothing was compared")
    return 0 if comparison.passes(reports) else 1


def _selection(choice: Choice, results: Path, policy: str, **for_pairs: Any) -> list[JobReport]:
    if any(for_pairs.values()):
        options = "--metric, --config, --approximate and --resumed"
        raise click.UsageError(f"{options} go with GOLDEN and ACTUAL: a job has its own config")
    suite = open_suite(choice)
    return compare_selection(suite, selected_jobs(suite, choice), results, policy)


def _pair(choice: Choice, golden: Path, actual: Path, config: Path | None, **how: Any) -> JobReport:
    platforms = choice.filters["platform"]
    if any(v for key, v in choice.filters.items() if key != "platform") or len(platforms) > 1:
        raise click.UsageError("selecting jobs needs --results DIR")
    project = current_project()
    platform = next(iter(platforms), None)
    return compare_files(project, golden, actual, named_config(project, config), platform, **how)

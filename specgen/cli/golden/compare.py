"""`specgen golden compare`.

### Which results count

A job that compares nothing is skipped, unless it crashed. Examples are a config with
`SKIP_PYTEST: 1`, and Megatron-LM's scope `L0-smoke`. A job with `allow_failure` does not change the
exit code. A result of `specgen run` fails in these cases, whatever its values are:

- The job crashed, timed out, was cancelled or skipped, or ran with `--lightweight`. It is enough
  that one record says so, or that `status.json` is missing.
- It ran with other arguments or `ENV_VARS`, or its config or a script or config that it names has
  changed since, whether git tracks that file or not. A change of `METRICS` does not count. A change
  of other code gives only a note, so that the results of a merge commit can refresh goldens.
- It is left from an earlier run in the folder, which ran other code than the last run.
- One machine ran the selected jobs of several GPU platforms. Select its own with `--platform`.

A job's results are at the recipe's `results`. That path must be inside `$OUTPUT_PATH`, because only
that folder is emptied before a run. Without it, specgen takes the first of these: a file named like
the golden; event files; `metrics.*`, `results.*` or `logging.*`; the only table or log; the job's
own log. Two candidates of the same kind are an error. A resume test has its results in `run_1/` and
`run_2/`.

For two files without `--config` or `--metric`, specgen compares `lm loss`, `num-zeros` and the
`metrics` of specgen.yaml. If the golden has none of them, it compares all its metrics, except times
and memory figures that have no default tolerance.

### Default tolerances

- **Training.** The losses and `num-zeros` must be equal, or in a non-deterministic test within 5%
  and 20%. The two memory metrics must be within 5%. So must the median `iteration-time` of steps 30
  to 45, or 5 to 20 in a run of at most 25 steps. One step in 100 may miss a tolerance, but at least
  1 and at most 50.
- **Resume.** The second run is also compared with the first, after half of `--train-iters`. Up to
  Core 0.10 that is the only check, and only of the loss.
- **Inference.** `generated_tokens` and `routing_indices` must be equal, and `generated_text` must
  be equal over the shorter length. `logprobs` must be within 0.001, and `mem-max-allocated-bytes`
  within 5%. The median `throughput`, without its first sample, must be within -10% and +20%.
- **RL.** `lm loss` must be within 1% at every step. The median `iteration-time` must be within 15%,
  without the first `THROUGHPUT_START_STEP` values (1 by default). The maximum of each memory
  metric, without its first value, may grow by 10%. Other training metrics have their training
  tolerance, without the exact check.
- **Benchmarks.** `throughput_tok_per_sec` may fall by `TOLERANCE_PCT` (10 by default) and rise by
  `UPPER_TOLERANCE_PCT` (20). Any other metric may rise by `TOLERANCE_PCT`.

Any other curve without a tolerance must be equal. In Megatron-LM's own suite it always fails.
Under `metrics` and `METRIC_TOLERANCES`, patterns apply in order, and an exact name applies last. A
drift is called *last-digit drift* if it is within 0.01% or 0.00001.

### Policies

The policy `strict` has the same tolerances as `megatron`, and also fails these cases:

- **Any test:** the list of metrics is empty.
- **Training, resume and RL:** the golden ends in nan, is half nan, or stores numbers as text. The
  run lacks a number that the golden has, turns nan later, or stops early. The resumed run starts at
  the first step.
- **An outlier** is the last step of a loss, or is off by more than both 25% and five times the
  tolerance. Or it is among fewer than 10 steps, and `outliers` does not allow it.
- **A log or table:** it ends in a traceback, or is cut off before the last step. A restart stops
  before the first attempt did, Megatron counts nan iterations, or ranks print different losses. A
  traceback that Python survives, such as after "Exception ignored", does not count.
- **Inference:** a metric is misspelled or missing from the golden, or the golden has no requests.
  The text is shorter than the golden's, or more than twice as long.
- **RL:** the memory is zero, or the loss differs, which Megatron-LM does not check.
- **Benchmarks:** either side lacks a metric, or a value is nan or zero.

The length of a run is what its config or else its script states, with a flag such as
`--train-iters`, `--max-steps`, `--num-rollout` or `trainer.total_training_steps`. Otherwise it is
what a log of Megatron, verl or ms-swift states, or else the golden's length. A run may end sooner
if its log shows that the epochs ran out. `iteration-time` may lack the first step, and the steps
inside a `--log-interval`.
"""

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
    regex_option,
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
from specgen.core.wording import plural
from specgen.golden.compare.bounds import declared_checks
from specgen.golden.compare.files import compare_files
from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.selection import compare_selection
from specgen.golden.compare.tolerance import MEGATRON_COMPARER
from specgen.golden.compare.verdict import Comparison
from specgen.golden.locate.results import Unused
from specgen.golden.report import comparison
from specgen.golden.report.html import html_page
from specgen.golden.report.unused import unused_blocks
from specgen.output.blocks import (
    as_text,
)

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
    help=f"With megatron, pass all that the comparer of {MEGATRON_COMPARER} passes, dead runs too.",
)
@selection_options
@format_option(*FORMATS)
def command(
    files: tuple[Path, ...], results: Path | None, choice: Choice, output_format: str, **how: Any
) -> int:
    """Compare one run with a golden, or a results folder with the goldens of its jobs.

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
    if not results and (single := reports[0].comparison) and output_format in PAIR_FORMATS:
        output = PAIR_FORMATS[output_format](single)
    else:
        output = FORMATS[output_format](reports)
    if results and not isinstance(output, str):
        output = {**output, "unused": [each.record() for each in unused]}
    show(output)
    for line in as_text(unused_blocks([e for e in unused if not e.unreadable])).splitlines():
        say(line)
    if how["policy"] == "megatron":
        say(f"note: --policy megatron follows the comparer of {MEGATRON_COMPARER}")
    if all(each.status == "skipped" for each in reports):
        say("nothing was compared")
    return 0 if comparison.passes(reports) else 1


def _selection(
    choice: Choice, results: Path, policy: str, only_with_results: bool, **for_pairs: Any
) -> tuple[list[JobReport], list[Unused]]:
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

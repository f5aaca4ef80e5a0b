"""`specgen golden update`.

### What update writes and refuses

A golden is rewritten with the same layout and the same sampled steps. A new golden holds the
config's metrics, and in Megatron-LM all metrics that its CI records. A job that failed only its
comparison can be used. A run is refused in these cases:

- It differs beyond the tolerance, and `--accept-shift` is not given. Where the match must be exact,
  one outlier is enough.
- It is incomplete, has a new nan or lacks a metric. To drop a metric, delete the golden first.
- CI stored values for steps after the last step of the config.
- Its result [does not count](#which-results-count), or its resumed run died.
- It disagrees with another job that has the same golden, also through a link. Pick one with
  `--job`.
- The golden was edited while `update` waited for your answer.
- The golden is outside the project, and `golden` in specgen.yaml does not name that folder.

A change is (new - old) / |old| at each step that both sides have. The summary has a row for each
metric, compared or not. It counts the files by their `AVERAGE`, and names the worst file.

### CI artifacts

`--results` finds these layouts at any depth, within [the limits](limits.md#results):

- `specgen run` writes `JOB_ID/output/`.
- Megatron-LM on GitHub has a folder or zip `logs-TEST_CASE-RUN_ID...`, which holds
  `golden_values_*.json`, named like the job's golden.
- Megatron-LM on GitLab has `iteration=N/RESTART/assets/basic/JOB_NAME/`, which holds that file or
  `generations_*.json`.

The latest attempt counts. One without results is passed over only if it may be that of another
platform. Attempts within one GitHub run have no order. If they disagree, delete all but one. A job
fails if torchrun's logs show a crash in its last repeat, unless it is a release test or is meant to
fail. An unreadable zip makes the exit code 1.
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

import click

from specgen.cli.golden.options import (
    Formats,
    painted,
    show,
)
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    say,
    selected_jobs,
    selection_options,
)
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.golden.report.update import refresh_record, refresh_text
from specgen.golden.update.plan import Planner, Refresh
from specgen.golden.update.write import write_refresh

FORMATS: Formats[Refresh] = {"text": painted(refresh_text), "json": refresh_record}
VERBOSE_FORMATS = {**FORMATS, "text": painted(partial(refresh_text, verbose=True))}


@click.command("update")
@click.option(
    "--results",
    required=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="What `specgen run` wrote, or CI artifacts: a folder, a zip or a folder of zips.",
)
@selection_options
@click.option("--only-failing", is_flag=True, help="Leave the goldens of passing jobs alone.")
@click.option("--accept-shift", is_flag=True, help="Also write values that moved beyond tolerance.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--yes", is_flag=True, help="Write without asking.")
@click.option(
    "-v", "--verbose", is_flag=True, help="Show every file in the text, however many there are."
)
@format_option(*FORMATS)
def command(
    results: Path,
    choice: Choice,
    dry_run: bool,
    yes: bool,
    verbose: bool,
    output_format: str,
    **switches: bool,
) -> int:
    """Refresh the selected jobs' goldens from their results.

    A run that is incomplete, newly nan or missing a metric is refused, and the exit status is 1.

    \b
    Examples:
      specgen golden update --scope mr --results results --dry-run
      specgen golden update --results artifacts --platform dgx_h100 --only-failing --yes
    """
    suite = open_suite(choice)
    refresh = Planner(suite, **switches).plan(selected_jobs(suite, choice), results)
    # People read the text before they answer. The other formats say what was written.
    if output_format == "text":
        show((VERBOSE_FORMATS if verbose else FORMATS)[output_format](refresh))
    files = {} if dry_run else refresh.files
    declined = bool(files) and not yes and not _confirmed(f"Write {plural(len(files), 'file')}?")
    if files and not declined:
        refresh = write_refresh(suite.project, refresh)
        for each in refresh.proposals:
            if each.path in files and each.path not in refresh.written:
                say(f"refused {each.path}: {each.reason}")
    if output_format != "text":
        show(FORMATS[output_format](refresh))
    say(f"wrote {plural(len(refresh.written), 'file')}" if refresh.written else "wrote nothing")
    return int(declined or not refresh.complete)


def _confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not sys.stdin or not sys.stdin.isatty():
        print(file=sys.stderr)
    if not answer:
        raise SpecgenError("no answer came, so nothing was written", hint="pass --yes")
    return answer.strip().lower() in ("y", "yes")

"""`specgen golden extract`.

### How results are read

- **A golden** follows `schemas/golden-values.schema.json`. In the old form, where the values are a
  list, they are matched by position.
- **TensorBoard events** are a file or a folder. A last record that is cut off is left out, and a
  bad checksum is an error.
- **Megatron's log** is read under TensorBoard's names and units. It has no memory figures, and its
  values are averages over `--log-interval`. A loss matches any golden value that prints the same in
  7 digits. From Core 0.16, the second line may be the mean of two steps.
- **Logs of verl, slime and ms-swift** may have Ray's prefix. slime's `train/` metrics count
  optimizer steps, and its other metrics count rollouts.
- **JSON** is NeMo-RL's `{metric: {step: value}}` or Megatron-Bridge's `{step: {metric: value}}`.
- **CSV and JSON Lines** need a `step`, `global_step` or `iteration` column. They have one column
  for each metric, or the columns `metric` and `value`. Nested keys are joined with `/`.

A loss that Megatron leaves out of its line is nan, and so is `null`, except between the values of a
metric that is seldom logged. Of `latest/mean`, the first number counts. A note names any other
field that is not one number.

`--out` replaces only a golden, and only with a run that has its metrics and is as long.

After a restart the later value of a step counts, whereas Megatron-LM's extractor keeps the earlier
one. A metric with several values for each step is left out, with a note. The losses, `num-zeros`,
memory and `iteration-time` are rounded to 5 decimals, as in Megatron-LM. A log or table within [the
limits](limits.md#results) is read in 1 GB of memory.
"""

from __future__ import annotations

from pathlib import Path

import click

from specgen.cli.golden.options import (
    metric_option,
    regex_option,
)
from specgen.cli.options import (
    current_project,
    say,
)
from specgen.core.wording import listing
from specgen.files.write import write_file
from specgen.golden.update import recording
from specgen.golden.update.extract import lost_by_replacing, objections
from specgen.results.readers import read_run
from specgen.results.readers.patterns import compile_pattern


@click.command("extract")
@click.argument("source", type=click.Path(path_type=Path))
@metric_option
@regex_option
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
def command(
    source: Path,
    metrics: tuple[str, ...],
    patterns: tuple[str, ...],
    step_interval: int,
    out: Path | None,
) -> int:
    """Turn a run's results into a golden.

    SOURCE is a log, TensorBoard events, JSON, JSON Lines or CSV. If the run died or its loss is
    nan, the exit status is 1 and --out is not written.

    \b
    Examples:
      specgen golden extract output/tensorboard --out golden.json
      specgen golden extract train.log --metric "lm loss" --step-interval 5
    """
    project = current_project()
    run = read_run(source, project.relative(source), list(map(compile_pattern, patterns)))
    if out and out.exists() and out.samefile(source):
        raise click.UsageError("--out is SOURCE itself, which would be lost")
    text, notes = recording.extract(run, metrics, step_interval)
    faults = list(dict.fromkeys(objections(run, metrics)))
    lost = list(lost_by_replacing(out, project.relative(out), run, metrics)) if out else []
    for note in (*run.notes, *notes):
        say(f"note: {note}")
    if faults or lost:
        say(f"the run is not fit to be a golden: {listing(faults or lost, 3)}")
    if not out:
        print(text)
    elif faults or lost:
        advice = (
            "to see its values, leave out --out" if faults else "to replace it, delete it first"
        )
        say(f"{out} was not written; {advice}")
    else:
        write_file(out, text, follow_link=True)
    return int(bool(faults or lost))

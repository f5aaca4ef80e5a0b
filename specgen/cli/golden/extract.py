"""`specgen golden extract`."""

from __future__ import annotations

from pathlib import Path

import click

from specgen.cli.golden.options import metric_option, regex_option
from specgen.cli.options import current_project, say, whole_number
from specgen.core.wording import listing
from specgen.files.write import write_file
from specgen.golden.locate.provenance import with_recorded_end
from specgen.golden.update import recording
from specgen.golden.update.extract import lost_by_replacing, reasons_to_refuse
from specgen.results.evidence import unknown_length
from specgen.results.readers import read_run
from specgen.results.readers.patterns import compile_pattern


@click.command("extract")
@click.argument("source", type=click.Path(path_type=Path))
@metric_option
@regex_option
@click.option(
    "--step-interval",
    type=whole_number(1),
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
    run = with_recorded_end(run, source)
    if out and out.exists() and out.samefile(source):
        raise click.UsageError("--out is SOURCE itself, which would be lost")
    text, notes = recording.extract(run, metrics, step_interval)
    faults = list(dict.fromkeys(reasons_to_refuse(run, metrics)))
    lost = list(lost_by_replacing(out, project.relative(out), run, metrics)) if out else []
    unsure = unknown_length(run) if out and not out.exists() else ()
    for note in (*run.notes, *notes, *unsure):
        say(f"note: {note}")
    if faults or lost:
        say(f"the run cannot be used as a golden: {listing(faults or lost, 3)}")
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

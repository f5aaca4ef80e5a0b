"""What the commands that edit a suite share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from specgen.cli.options import print_json, say
from specgen.core.wording import plural, printable
from specgen.output.terminal import painter
from specgen.recipes.job import Job

if TYPE_CHECKING:
    from specgen.edit.draft import Draft

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the diff of the edit, and write nothing."
)


def print_diff(draft: Draft) -> None:
    paint = painter(sys.stdout)
    for line in draft.diff():
        text = "\t".join(map(printable, line.split("\t")))
        print(paint(text, _COLOURS[line[0]]) if line[0] in _COLOURS else text)


def finish(
    draft: Draft, jobs: Sequence[Job], verb: str, output_format: str, dry_run: bool, **more: Any
) -> None:
    """Write the edit, unless this is a dry run, and say what it does. `verb` is in the past."""
    if not dry_run:
        draft.write()
    if output_format == "json":
        ids, diff = [job.id for job in jobs], "".join(f"{line}\n" for line in draft.diff())
        print_json(
            {"jobs": ids, "files": draft.paths, "diff": diff, "written": not dry_run, **more}
        )
    elif dry_run:
        print_diff(draft)
    else:
        print("\n".join(job.id for job in jobs))
    counts = f"{plural(len(jobs), 'job')} in {plural(len(draft.paths), 'file')}"
    say(f"this would have {verb} {counts}" if dry_run else f"{verb} {counts}")

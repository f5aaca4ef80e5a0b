"""`specgen render`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from specgen.cli.options import Choice, open_suite, say, selected_jobs, selection_options
from specgen.render.folder import stale_files, write_scripts
from specgen.render.script import Renderer, ScriptOptions
from specgen.wording import plural


@click.command("render")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write one script per job here.",
)
@selection_options
@click.option(
    "--repeat", type=click.IntRange(1), metavar="N", help="The value of {n_repeat}.  [default: 1]"
)
@click.option(
    "--lightweight", is_flag=True, help="Set ENABLE_LIGHTWEIGHT_MODE: a few steps, no comparison."
)
@click.option("--record-checkpoints", is_flag=True, help="Set RECORD_CHECKPOINTS.")
@click.option("--with-setup", is_flag=True, help="Run `script_setup` before the script.")
@click.option(
    "--allow-host", is_flag=True, help="Let container-only jobs start outside a container."
)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if DIR is stale.")
@click.option(
    "--prune", is_flag=True, help="Delete scripts in DIR that were rendered for other jobs."
)
def command(
    out: Path, choice: Choice, repeat: int | None, check: bool, prune: bool, **switches: Any
) -> int:
    """Write an executable launch script for each job.

    \b
    Examples:
      specgen render --scope mr --out scripts
      specgen render --scope mr --out scripts --check
    """
    overrides = {
        "n_repeat": "1",
        **choice.overrides,
        **({"n_repeat": str(repeat)} if repeat else {}),
    }
    suite = open_suite(choice._replace(overrides=overrides))
    jobs = selected_jobs(suite, choice)
    if not jobs:
        return 1
    renderer = Renderer(suite, ScriptOptions(**switches))
    scripts = {f"{job.id}.sh": renderer.bash(job) for job in jobs}
    if check:
        stale = stale_files(out, scripts)
        for name, state in stale.items():
            print(f"{out / name}: {state}")
        say(
            f"{plural(len(stale), 'script')} stale"
            if stale
            else f"{plural(len(scripts), 'script')} up to date"
        )
        return int(bool(stale))
    left_over = write_scripts(out, scripts, prune=prune)
    say(f"rendered {plural(len(scripts), 'script')} in {out}")
    if left_over:
        count = plural(len(left_over), "script")
        say(
            f"deleted {count} of other jobs"
            if prune
            else f"kept {count} of other jobs; --prune deletes them"
        )
    if suite.project.settings.container_only:
        guard = (
            "will start anywhere"
            if switches["allow_host"]
            else "refuse to start outside one unless SPECGEN_ALLOW_HOST=1"
        )
        say(f"note: these jobs assume a throw-away container (they delete ~/.netrc), and {guard}")
    return 0

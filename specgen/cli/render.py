"""`specgen render`, and the options that shape a script, which `run` takes too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import click

from specgen.cli.options import (
    Choice,
    open_suite,
    say,
    selected_jobs,
    selection_options,
    whole_number,
)
from specgen.core.wording import listing, plural, printable
from specgen.recipes.job import Job
from specgen.render.folder import Written, stale_files, write_scripts
from specgen.render.notes import script_notes
from specgen.render.sbatch import sbatch_script
from specgen.render.script import Renderer, ScriptOptions

TARGETS: dict[str, tuple[str, Callable[[Renderer, Job], str]]] = {
    "bash": (".sh", Renderer.bash),
    "slurm": (".sbatch", sbatch_script),
}
_SWITCHES = {
    "lightweight": "Set ENABLE_LIGHTWEIGHT_MODE: a few steps, no comparison.",
    "record_checkpoints": "Set RECORD_CHECKPOINTS: Megatron-LM's jobs then compare nothing.",
    "with_setup": "Run `script_setup` before the script.",
    "allow_host": "Let container-only jobs start outside a container.",
}


def script_options(function: Callable[..., int]) -> Callable[..., int]:
    """Adds --repeat, as an override in `choice`, and the switches, passed as `script`.

    It goes below `selection_options`.
    """

    @wraps(function)
    def command(choice: Choice, repeat: int | None, **options: Any) -> int:
        asked = {"n_repeat": str(repeat)} if repeat else {}
        choice = choice._replace(overrides={"n_repeat": "1", **choice.overrides, **asked})
        script = ScriptOptions(**{name: options.pop(name) for name in _SWITCHES})
        return function(choice=choice, script=script, **options)

    decorated: Callable[..., int] = command
    for name, text in reversed(_SWITCHES.items()):
        decorated = click.option("--" + name.replace("_", "-"), is_flag=True, help=text)(decorated)
    return click.option(
        "--repeat",
        type=whole_number(1),
        metavar="N",
        help="The value of {n_repeat}, for scripts that use it.  [default: 1]",
    )(decorated)


@click.command("render")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write one script per job here.",
)
@click.option(
    "--target",
    type=click.Choice(list(TARGETS)),
    default="bash",
    show_default=True,
    help="Write JOB.sh to start directly, or JOB.sbatch to submit.",
)
@selection_options
@script_options
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing; exit 1 if a script in DIR is missing or out of date.",
)
@click.option(
    "--prune", is_flag=True, help="Delete scripts in DIR that were rendered for other jobs."
)
def command(
    out: Path, target: str, choice: Choice, script: ScriptOptions, check: bool, prune: bool
) -> int:
    """Write an executable launch script for each job.

    \b
    Examples:
      specgen render --scope mr --out scripts
      specgen render --scope mr --out scripts --check
      specgen render --scope nightly --target slurm --out scripts
    """
    suite = open_suite(choice)
    jobs = selected_jobs(suite, choice)
    if not jobs:
        return 1
    renderer = Renderer(suite, script)
    suffix, render = TARGETS[target]
    scripts = {job.id + suffix: render(renderer, job) for job in jobs}
    if check:
        return _check(out, scripts)
    written = write_scripts(out, scripts, prune=prune)
    _report(out, len(scripts), written, prune=prune)
    for note in script_notes(suite, jobs):
        say(note)
    if suite.project.settings.container_only:
        guard = (
            "will start anywhere"
            if script.allow_host
            else "refuse to start outside one unless SPECGEN_ALLOW_HOST=1"
        )
        say(f"note: these jobs assume a throw-away container (they delete ~/.netrc), and {guard}")
    return int(bool(written.refused))


def _report(out: Path, scripts: int, written: Written, *, prune: bool) -> None:
    say(f"rendered {plural(scripts - len(written.refused), 'script')} in {out}")
    for path in written.refused:
        say(f"not rendered: {path} was written or edited by hand; rename or delete it first")
    if written.left_over:
        count = f"{plural(len(written.left_over), 'script')} of other jobs"
        say(f"deleted {count}" if prune else f"kept {count}; --prune deletes them")
    if written.backups:
        say(
            "an earlier specgen wrote no checksum, so in case they were edited, the old scripts "
            f"are kept: {listing(written.backups, 3)}"
        )


def _check(out: Path, scripts: Mapping[str, str]) -> int:
    stale = stale_files(out, scripts)
    for name, state in stale.items():
        print(printable(f"{out / name}: {state.value}"))
    if stale:
        say(f"{plural(len(stale), 'script')} stale")
    else:
        say(f"{plural(len(scripts), 'script')} up to date")
    return int(bool(stale))

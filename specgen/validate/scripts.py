"""What `validate` and `layout` ask of a shell script, or of a file that states a launch."""

from __future__ import annotations

from specgen.core.diagnostics import Finding, Unchecked
from specgen.frameworks.aspects import Examined
from specgen.frameworks.framework import Context, Launch
from specgen.frameworks.launches import check_launches
from specgen.frameworks.program.launch import own_program
from specgen.frameworks.registry import claim, claim_file, known_trainers, read
from specgen.frameworks.scripts import read_script, script_files
from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command, FromScript
from specgen.shell.rules.home_paths import check_paths
from specgen.shell.rules.unused_options import UNUSED
from specgen.validate.targets import LAUNCH_FILE_SUFFIXES


def check_script(
    path: str, context: Context, tally: set[Examined] | None = None
) -> tuple[list[Launch], list[Finding]]:
    """Return a script's launches and findings. Both are empty if the script holds no launch."""
    if path.endswith(LAUNCH_FILE_SUFFIXES):
        commands = claim_file(path, context.project.read_text(path), context.caller.arguments)
        launches = [read(command, context) for command in commands]
        return launches, [*check_launches(launches, tally), *_unused_world(path, launches, context)]
    files = script_files(context.project, path)

    def take(command: Command) -> Command | None:
        if claimed := claim(command):
            return claimed
        own = own_program(command._replace(script=FromScript(files, True)), context)
        return own and own._replace(script=None)

    commands, findings = read_script(files, context.caller, known_trainers(take))
    if not commands and not findings:
        return [], []
    launches = [read(command, context) for command in commands]
    text = chars(files.read(files.script))
    findings += _unused_world(path, launches, context)
    return launches, [*findings, *check_launches(launches, tally), *check_paths(path, text)]


def _unused_world(path: str, launches: list[Launch], context: Context) -> list[Finding]:
    given = context.caller.world
    if not (given and launches) or any(
        each.world == given or not each.world.size for each in launches
    ):
        return []
    reason = (
        "--nodes and --gpus-per-node have no effect, as the file sets its own size; "
        "change that with --env or arguments after --"
    )
    return [Unchecked(UNUSED.id, path, reason)]

"""The launches in shell text, be it a file or a job's script."""

from __future__ import annotations

from typing import NamedTuple

from specgen.core.diagnostics import Finding, Unchecked
from specgen.frameworks.framework import Caller
from specgen.project.project import Project
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.state import Remarks
from specgen.shell.commands.command import Command, FromScript
from specgen.shell.commands.heuristics import Trainers
from specgen.shell.commands.variants import read_commands
from specgen.shell.rules.continuation import report_break, without_strays
from specgen.shell.rules.missing_source import missing_sources
from specgen.shell.rules.ray_json import invalid_json
from specgen.shell.rules.saved_form import badly_saved
from specgen.shell.rules.unfollowed import UNFOLLOWED, UNKNOWN_TRAINER
from specgen.shell.rules.unused_options import unused_options


class ScriptReading(NamedTuple):
    commands: list[Command]
    findings: list[Finding]
    """About the script itself, rather than what it starts."""
    remarks: Remarks


def script_files(project: Project, path: str) -> ShellFiles:
    return ShellFiles(project.root, path, project.relative, project.settings.checkout_paths)


def read_script(files: ShellFiles, caller: Caller, trainers: Trainers) -> ScriptReading:
    """Find the launches of a script. `trainers` picks the commands that are wanted."""
    script = read_commands(files, trainers, caller.env, caller.arguments)
    path, breaks = files.shown(files.script), list(script.remarks.breaks.values())
    findings: list[Finding] = [*map(report_break, breaks)]
    if script.commands and not script.gaps and not breaks:
        findings += unused_options(path, caller.env, caller.arguments, script.remarks)
    if script.commands:
        findings += missing_sources(files, script.remarks.missing)
        findings += invalid_json(script.remarks.launch_lines)
    in_recipe = path not in files.contents
    if script.commands or script.gaps or script.unknown_trainers or in_recipe:
        findings += badly_saved(files)
    origin, commands = FromScript(files, complete=not script.gaps), []
    for found in script.commands:
        command, strays = without_strays(found, files, breaks)
        findings += strays
        commands.append(command._replace(script=origin))
    findings += (Unchecked(UNFOLLOWED.id, path, gap) for gap in script.gaps)
    findings += (Unchecked(UNKNOWN_TRAINER.id, path, why) for why in script.unknown_trainers)
    return ScriptReading(commands, list(dict.fromkeys(findings)), script.remarks)

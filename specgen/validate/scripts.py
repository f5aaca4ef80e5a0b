"""What `validate` and `layout` ask of a shell script, or of a file that states a launch."""

from __future__ import annotations

from specgen.core.diagnostics import Finding
from specgen.frameworks import check_launches, claim_file, read
from specgen.frameworks.framework import Context, Launch
from specgen.frameworks.scripts import read_script, script_files
from specgen.shell.bash.words import chars
from specgen.shell.rules.home_paths import check_paths
from specgen.validate.targets import YAML_SUFFIXES


def check_script(path: str, context: Context) -> tuple[list[Launch], list[Finding]]:
    """Both are empty if the script holds no launch."""
    if path.endswith(YAML_SUFFIXES):
        command = claim_file(path, context.project.read_text(path), context.caller.arguments)
        launches = [read(command, context)] if command else []
        return launches, list(check_launches(launches))
    files = script_files(context.project, path)
    commands, findings = read_script(files, context.caller)
    if not commands and not findings:
        return [], []
    launches = [read(command, context) for command in commands]
    text = chars(files.read(files.script))
    return launches, [*findings, *check_launches(launches), *check_paths(path, text)]

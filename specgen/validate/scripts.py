"""What `validate` and `layout` ask of a shell script."""

from __future__ import annotations

from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.core.registry import define
from specgen.frameworks.hf_config import Models
from specgen.frameworks.launch import Caller, Launch, LaunchLayout
from specgen.frameworks.megatron.command_line import megatron_launch
from specgen.frameworks.megatron.forks import check_megatron
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.verl.check import check_run, training_launches
from specgen.frameworks.verl.launch import Run
from specgen.frameworks.verl.layout import role_layouts
from specgen.project.project import Project
from specgen.shell.bash.sources import Files
from specgen.shell.bash.words import chars
from specgen.shell.commands.misspelled_variables import without_misspelt
from specgen.shell.commands.variants import Variant, read_launches
from specgen.shell.rules.continuation import report_break, without_strays
from specgen.shell.rules.home_paths import check_paths
from specgen.shell.rules.unused_options import unused_options

UNFOLLOWED = define(
    "script-not-followed",
    "warning",
    """Part of a launch script could not be followed, so what it does there is unchecked.

A sourced file may be missing here, the script may exit before its launch or hand it to a program
such as tmux, or it may have more branches than the limit. This is listed with the unchecked rules,
and fails nothing:

    source "$CLUSTER_DIR/sizes.sh"

Supply what the script's caller would, with `--env NAME=VALUE` and arguments after `--`.""",
    subject="Launch scripts",
)


class _Read(NamedTuple):
    launches: list[tuple[Variant, Launch | Run]]
    gaps: list[str]
    text: str
    findings: list[Finding]
    """About the script itself, rather than what it starts."""


def check_script(project: Project, path: str, caller: Caller, release: int) -> list[Finding] | None:
    """None if the script holds no launch."""
    launches, gaps, text, own = _read(project, path, caller, release)
    if not launches and not gaps and not own:
        return None
    branches: dict[Finding, list[Variant]] = {}
    for variant, launch in launches:
        check = (
            check_run(launch, release, project)
            if isinstance(launch, Run)
            else check_megatron(launch, release, project)
        )
        for finding in dict.fromkeys(check):
            branches.setdefault(finding, []).append(variant)
    names = {variant.branch for variant, _ in launches}
    found = [
        _named(finding, {v.branch for v in where}, names) for finding, where in branches.items()
    ]
    return [
        *own,
        *found,
        *(Unchecked(UNFOLLOWED.id, path, gap) for gap in gaps),
        *check_paths(path, text),
    ]


def script_layouts(project: Project, path: str, caller: Caller, release: int) -> list[LaunchLayout]:
    layouts = []
    for variant, launch in _read(project, path, caller, release).launches:
        if isinstance(launch, Run):
            roles = role_layouts(launch, release)
        else:
            roles = (describe(launch, release, "training"),)
        layouts.append(LaunchLayout(variant.start.span.line, variant.branch, roles))
    return list(dict.fromkeys(layouts))


def megatron_launches(project: Project, path: str, caller: Caller, release: int) -> list[Launch]:
    """Each Megatron launch, and each verl role that trains with Megatron."""
    return [
        each._replace(label=", ".join(filter(None, (each.label, variant.branch))))
        for variant, launch in _read(project, path, caller, release).launches
        for each in (training_launches(launch) if isinstance(launch, Run) else [launch])
    ]


def _read(project: Project, path: str, caller: Caller, release: int) -> _Read:
    files = Files(project.root, path, project.relative)
    script = read_launches(files, caller.env, caller.arguments)
    models = Models(project, files, caller.hf_config)
    text = chars(files.read(files.script))
    launches: list[tuple[Variant, Launch | Run]] = []
    breaks = list(script.remarks.breaks.values())
    own: list[Finding] = [*map(report_break, breaks)]
    if script.variants and not script.gaps and not breaks:
        own += unused_options(path, caller, script.remarks)
    for variant in script.variants:
        start, strays = without_strays(variant.start, files, breaks)
        own += strays
        if start.verl:
            ranks = start.world if start.world.size else caller.world or start.world
            run = Run(
                project,
                start.entry,
                list(start.words) if script.gaps else without_misspelt(start.words, text),
                start.span,
                ranks,
                caller.world,
                models.find,
                start.certain,
            )
            launches.append((variant, run))
        else:
            launches.append((variant, megatron_launch(start, release, models, caller.world)))
    return _Read(launches, script.gaps, text, list(dict.fromkeys(own)))


def _named(finding: Finding, branches: set[str], everywhere: set[str]) -> Finding:
    """Say which branches a finding is on, unless it is on all."""
    if not isinstance(finding, Diagnostic) or "" in branches or branches == everywhere:
        return finding
    return finding._replace(
        message=f"{finding.message} (when {'; or '.join(sorted(branches)[:3])})"
    )

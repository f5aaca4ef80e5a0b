"""The layouts in a file or on the command line, as `specgen layout` shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.wording import printable
from specgen.frameworks.launch import Caller, Launch, LaunchLayout, RoleLayout, Setting, World
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.megatron.rule_dsl import FAMILIES
from specgen.output.terminal import Paint, table
from specgen.project.project import Project
from specgen.suite.suite import Suite
from specgen.validate.targets import is_script

COMMAND_LINE = Span("<command line>")
_SIZES = ("world", "tp", "pp", "cp", "ep", "etp", "dp", "edp")
_TITLES = ("GPUS", "TP", "PP", "CP", "EP", "ETP", "DP", "EXPERT DP")


class Layouts(NamedTuple):
    shown: list[LaunchLayout]
    launches: list[Launch]
    """Those that Megatron's rules apply to."""
    faults: list[Diagnostic]


def read_layouts(
    project: Project, path: str | None, flags: Mapping[str, int], caller: Caller, release: int
) -> Layouts:
    """`flags` are Megatron's, from options such as --tp. They override a config's."""
    if path and is_script(project, path):
        if flags:
            raise SpecgenError(
                "size options do not apply to a script", hint="use --env, or arguments after --"
            )
        return _of_script(project, path, caller, release)
    given = {flag: Setting((str(value),), COMMAND_LINE) for flag, value in flags.items()}
    if path is None:
        world = caller.world or World(None, "give --nodes and --gpus-per-node")
        # Whoever asks about a layout would switch on what it merely needs.
        implied = {"--sequence-parallel": Setting((), COMMAND_LINE)}
        if "--global-batch-size" in flags:
            implied["--micro-batch-size"] = Setting(("1",), COMMAND_LINE)
        base = [
            Launch("megatron", COMMAND_LINE, world, implied, {}, layout_only="no model is given")
        ]
    else:
        base = _of_config(project, path, caller.world)
    launches = [launch._replace(args={**launch.args, **given}) for launch in base]
    shown = [
        LaunchLayout(each.span.line, each.label, (describe(each, release),)) for each in launches
    ]
    found = (finding for each in launches for finding in check_launch(each, release, project))
    faults = [
        f
        for f in found
        if isinstance(f, Diagnostic) and (FAMILIES[f.rule].layout or f.rule == "bad-value")
    ]
    for flag in flags:
        if not find_flag(flag, release):
            message = f"Megatron Core 0.{release} has no flag {flag}, so it is left out"
            faults.append(FAMILIES["unknown-flag"].rule.at(COMMAND_LINE, message))
    return Layouts(shown, launches, list(dict.fromkeys(faults)))


def _of_config(project: Project, path: str, world: World | None) -> list[Launch]:
    """One launch for each different way in which jobs run the config, on `world` if given."""
    suite = Suite(project)
    config = suite.read_config(path)
    distinct: dict[object, Launch] = {}
    for job in suite.jobs:
        if suite.wiring(job).config == path:
            for own in suite.launches(job):
                launch = own._replace(world=world) if world and own.framework != "perf" else own
                label = " ".join(
                    filter(None, [launch.label, *(f"{key}={job.text(key)}" for key in job.variant)])
                )
                distinct.setdefault(
                    (launch.world.size, launch.label, str(job.spec.get("args"))),
                    launch._replace(label=label),
                )
    launches = list(distinct.values()) or suite.lone_launches(config, world)
    if not config.blocks and not config.perf:
        raise SpecgenError("this is neither a model config nor a shell script", Span(path))
    if launches[0].framework not in ("megatron", "perf"):
        raise SpecgenError("this config's arguments are not Megatron's flags", launches[0].span)
    return launches


def _of_script(project: Project, path: str, caller: Caller, release: int) -> Layouts:
    from specgen.validate.scripts import check_script, megatron_launches, script_layouts

    found = check_script(project, path, caller, release) or []
    faults = [each for each in found if isinstance(each, Diagnostic) and each.severity == "error"]
    return Layouts(
        script_layouts(project, path, caller, release),
        megatron_launches(project, path, caller, release),
        faults,
    )


def role_record(role: RoleLayout) -> dict[str, Any]:
    details = [{"label": label, "text": text} for label, text in role.details]
    return {**role._asdict(), "details": details}


def launch_record(launch: LaunchLayout) -> dict[str, Any]:
    return {
        "line": launch.line,
        "branch": launch.branch or None,
        "roles": list(map(role_record, launch.roles)),
    }


def _cells(role: RoleLayout) -> list[object]:
    return ["?" if (size := getattr(role, name)) is None else size for name in _SIZES]


def launch_text(launch: LaunchLayout, path: str | None, paint: Paint) -> str:
    heading = (
        [printable(f"{path}:{launch.line}" + (f" ({launch.branch})" if launch.branch else ""))]
        if path
        else []
    )
    rows = [[role.role, *_cells(role)] for role in launch.roles]
    lines = heading + table(("ROLE", *_TITLES), rows, right=_TITLES, paint=paint)
    details = [
        (f"{role.role} {name}" if len(rows) > 1 else name, text)
        for role in launch.roles
        for name, text in role.details
    ]
    width = max((len(name) for name, _ in details), default=0) + 1
    return "\n".join(
        [*lines, *(printable(f"  {name + ':':{width}} {text}") for name, text in details)]
    )


def suggestions_text(roles: Sequence[RoleLayout], paint: Paint) -> str:
    names = [
        n
        for n in ("layers per stage", "microbatches", "pipeline bubble")
        if any(n in dict(r.details) for r in roles)
    ]
    rows = [
        [
            *_cells(role),
            *(dict(role.details).get(name, "?").removesuffix(" per step") for name in names),
        ]
        for role in roles
    ]
    header = [*_TITLES, *map(str.upper, names)]
    return "\n".join(table(header, rows, right=header, paint=paint))

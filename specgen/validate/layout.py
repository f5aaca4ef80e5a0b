"""The layouts in a file or on the command line, as `specgen layout` shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.values import Setting, World
from specgen.core.wording import printable
from specgen.frameworks import read
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.launch import MegatronLaunch
from specgen.frameworks.megatron.rules.parsing import UNKNOWN_FLAG
from specgen.output.terminal import Paint, table
from specgen.shell.commands.command import Command, FromConfig
from specgen.suite.suite import Suite
from specgen.validate.targets import is_script

COMMAND_LINE = Span("<command line>")
_SIZES = ("world", "tp", "pp", "cp", "ep", "etp", "dp", "edp")
_TITLES = ("GPUS", "TP", "PP", "CP", "EP", "ETP", "DP", "EXPERT DP")


class LaunchLayout(NamedTuple):
    """The roles of one launch, the training role first."""

    line: int
    branch: str
    roles: tuple[Role, ...]


class Layouts(NamedTuple):
    shown: list[LaunchLayout]
    faults: list[Diagnostic]

    @property
    def launches(self) -> list[MegatronLaunch]:
        """The distinct ones that Megatron's rules apply to."""
        distinct: dict[object, MegatronLaunch] = {}
        for index, (_, branch, roles) in enumerate(self.shown):
            for each in filter(None, (role.megatron for role in roles)):
                label = (
                    branch
                    if each.label in branch
                    else ", ".join(filter(None, (each.label, branch)))
                )
                sizes = frozenset((flag, s.words, s.unknown) for flag, s in each.args.items())
                distinct.setdefault((index, sizes), each._replace(label=label))
        return list(distinct.values())


def read_layouts(path: str | None, flags: Mapping[str, int], context: Context) -> Layouts:
    """`flags` are Megatron's, from options such as --tp. They override a config's."""
    if path and is_script(context.project, path):
        if flags:
            raise SpecgenError(
                "size options do not apply to a script", hint="use --env, or arguments after --"
            )
        return _of_script(path, context)
    given = {flag: Setting((str(value),), COMMAND_LINE) for flag, value in flags.items()}
    commands = _of_config(path, context) if path else [_of_options(flags, context.caller.world)]
    launches = [read(_overridden(each, given), context) for each in commands]
    if given and not all(launch.megatron for launch in launches):
        raise SpecgenError("size options apply only to Megatron's flags", commands[0].span)
    if not (shown := _shown(launches)):
        message = "these are not the arguments of a trainer that specgen knows"
        raise SpecgenError(message, commands[0].span)
    faults = [
        finding
        for launch in launches
        for finding in launch.check()
        if isinstance(finding, Diagnostic) and launch.is_about_layout(finding.rule)
    ]
    for flag in flags:
        if not find_flag(flag, context.megatron.release):
            message = f"Megatron Core {context.megatron.name} has no flag {flag}, so it is left out"
            faults.append(UNKNOWN_FLAG.rule.at(COMMAND_LINE, message))
    return Layouts(shown, list(dict.fromkeys(faults)))


def _of_options(flags: Mapping[str, int], world: World | None) -> Command:
    # Whoever asks about a layout would switch on what it merely needs.
    implied = {"--sequence-parallel": Setting((), COMMAND_LINE)}
    if "--global-batch-size" in flags:
        implied["--micro-batch-size"] = Setting(("1",), COMMAND_LINE)
    config = FromConfig(implied, model_elsewhere="no model is given")
    world = world or World(None, "give --nodes and --gpus-per-node")
    return Command("", (), (), world, COMMAND_LINE, framework="megatron", config=config)


def _overridden(command: Command, given: Mapping[str, Setting]) -> Command:
    if not given or command.config is None:
        return command
    args = {**command.config.args, **given}
    config = command.config._replace(args=args, position=len(command.line), others=tuple)
    return command._replace(config=config)


def _of_config(path: str, context: Context) -> list[Command]:
    """One command for each way in which jobs run the config, on the caller's GPUs if given."""
    suite, world = Suite(context.project, context=context), context.caller.world
    config = suite.read_config(path)
    if not config.blocks and not config.perf:
        raise SpecgenError("this is neither a model config nor a shell script", Span(path))
    distinct: dict[object, Command] = {}
    for job in suite.jobs:
        for command in suite.start(job).commands if suite.wiring(job).config == path else ():
            if (own := command.config) is None:
                continue
            key = (own.label, command.branch, str(job.spec.get("args")))
            variant = (f"{name}={job.text(name)}" for name in job.variant)
            own = own._replace(label=" ".join(filter(None, [own.label, *variant])))
            if world and not config.perf:
                command, own = command._replace(world=world), own._replace(others=tuple)
            distinct.setdefault((command.world.size, *key), command._replace(config=own))
    return list(distinct.values()) or suite.harness.start_alone(config, world)


def _of_script(path: str, context: Context) -> Layouts:
    from specgen.validate.scripts import check_script

    launches, found = check_script(path, context)
    faults = [each for each in found if isinstance(each, Diagnostic) and each.severity == "error"]
    return Layouts(_shown(launches), faults)


def _shown(launches: Sequence[Launch]) -> list[LaunchLayout]:
    distinct: dict[object, LaunchLayout] = {}
    for launch in launches:
        command, roles = launch.command, tuple(launch.roles())
        labels = (command.config.label if command.config else "", command.branch)
        layout = LaunchLayout(command.span.line, ", ".join(filter(None, labels)), roles)
        if roles:
            distinct.setdefault(repr(launch_record(layout)), layout)
    return list(distinct.values())


def role_record(role: Role) -> dict[str, Any]:
    details = [{"label": label, "text": text} for label, text in role.details]
    return {"role": role.name, **{name: getattr(role, name) for name in _SIZES}, "details": details}


def launch_record(launch: LaunchLayout) -> dict[str, Any]:
    return {
        "line": launch.line,
        "branch": launch.branch or None,
        "roles": list(map(role_record, launch.roles)),
    }


def _cells(role: Role) -> list[object]:
    return ["?" if (size := getattr(role, name)) is None else size for name in _SIZES]


def launch_text(launch: LaunchLayout, path: str | None, paint: Paint) -> str:
    heading = (
        [printable(f"{path}:{launch.line}" + (f" ({launch.branch})" if launch.branch else ""))]
        if path
        else []
    )
    rows = [[role.name, *_cells(role)] for role in launch.roles]
    lines = heading + table(("ROLE", *_TITLES), rows, right=_TITLES, paint=paint)
    details = [
        (f"{role.name} {name}" if len(rows) > 1 else name, text)
        for role in launch.roles
        for name, text in role.details
    ]
    width = max((len(name) for name, _ in details), default=0) + 1
    return "\n".join(
        [*lines, *(printable(f"  {name + ':':{width}} {text}") for name, text in details)]
    )


def suggestions_text(roles: Sequence[Role], paint: Paint) -> str:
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

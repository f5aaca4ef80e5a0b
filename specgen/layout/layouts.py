"""The layouts in a file or on the command line, as `specgen layout` shows them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError, Unchecked
from specgen.core.values import Setting, World
from specgen.core.wording import printable, suggestion
from specgen.frameworks.aspects import ALL_RULES
from specgen.frameworks.cards import Fit
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.launches import check_launches, memory_findings
from specgen.frameworks.megatron.arguments import ETP
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.layout import describe, fitting_layouts
from specgen.frameworks.megatron.rules.parsing import UNKNOWN_FLAG
from specgen.frameworks.megatron.search import distance
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.memory.floors import floor_rows
from specgen.frameworks.memory.report import Memory, memory_lines, memory_of, memory_record
from specgen.frameworks.memory.rules import MEMORY_ESTIMATE
from specgen.frameworks.registry import claim_file, read
from specgen.output.terminal import Paint, table
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.shell.commands.command import Command, FromConfig
from specgen.shell.rules.unused_options import UNUSED
from specgen.suite.suite import Suite
from specgen.validate.targets import is_script, project_scripts

COMMAND_LINE = Span("<command line>")
_SIZES = ("world", "tp", "pp", "cp", "ep", "etp", "dp", "edp")
_TITLES = ("GPUS", "TP", "PP", "CP", "EP", "ETP", "DP", "EXPERT DP")


class LaunchLayout(NamedTuple):
    """The roles of one launch, the training role first."""

    span: Span
    branch: str
    roles: tuple[Role, ...]
    memories: tuple[Memory | None, ...]
    """One for each role."""


class Suggestion(NamedTuple):
    role: Role
    memory: Memory


class Layouts(NamedTuple):
    shown: list[LaunchLayout]
    faults: list[Diagnostic]
    notes: Sequence[str] = ()
    """Which of the caller's options had no effect, and which launches were not checked."""

    @property
    def launches(self) -> list[MegatronLaunch]:
        """The distinct ones that Megatron's rules apply to."""
        distinct: dict[object, MegatronLaunch] = {}
        for index, (_, branch, roles, _) in enumerate(self.shown):
            for each in filter(None, (role.megatron for role in roles)):
                label = (
                    branch
                    if each.label in branch
                    else ", ".join(filter(None, (each.label, branch)))
                )
                sizes = frozenset((flag, s.words, s.unknown) for flag, s in each.args.items())
                distinct.setdefault((index, sizes), each._replace(label=label))
        return list(distinct.values())


def read_layouts(target: str | None, flags: Mapping[str, int], context: Context) -> Layouts:
    """Read the layouts of a target.

    `target` is a file relative to the project, a test case or a job id. `flags` are Megatron's,
    from options such as --tp. They override a config's.
    """
    path = target if target and os.path.exists(context.project.root / target) else None
    recipe = ""
    if target and not path:
        path, recipe = _find_recipe(target, context.project)
    if path and is_script(context.project, path):
        if flags:
            hint = "edit the recipe" if path.endswith(".py") else "use --env, or arguments after --"
            raise SpecgenError(f"size options do not apply to {path}", hint=hint)
        return _of_script(path, recipe, context)
    if path and path.endswith(".py"):
        raise SpecgenError("this file has no recipe of Megatron-Bridge", Span(path))
    given = {flag: Setting((str(value),), COMMAND_LINE) for flag, value in flags.items()}
    if target:
        suite = Suite(context.project, context=context)
        commands = _of_config(path, suite, context) if path else _of_name(target, suite, context)
    else:
        commands = [_of_options(flags, context.caller.world)]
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
    faults += (f for each in launches for f in memory_findings(each) if isinstance(f, Diagnostic))
    chosen = chosen_release(context)
    for flag in flags:
        if not find_flag(flag, chosen.release):
            message = f"Megatron Core {chosen.name} has no flag {flag}, so it is left out"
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


def _of_name(name: str, suite: Suite, context: Context) -> list[Command]:
    """Return the commands of the job with this id, or of the test case with this name."""
    project = context.project
    jobs = [job for job in suite.jobs if job.id == name] or [
        job for job in suite.jobs if name in (job.test_case, f"{job.model}/{job.test_case}")
    ]
    if jobs:
        if commands := _of_jobs(jobs, suite, context, scripts=True):
            return commands
        raise SpecgenError(f"{name} starts no trainer that specgen can read", jobs[0].span)
    pattern = project.settings.model_config.replace("{test_case}", glob.escape(name))
    if re.fullmatch(r"[\w.-]+", name) and pattern != project.settings.model_config:
        for path in sorted(project.glob(re.sub(r"\{\w+\}", "*", pattern))):  # no job runs it
            return _of_config(path, suite, context)
    names = {each for job in suite.jobs for each in (job.id, job.test_case) if each}
    hint = suggestion(name, names) if names else None
    raise SpecgenError(f"{name!r} is not a file, a test case or a job id", hint=hint)


def _of_config(path: str, suite: Suite, context: Context) -> list[Command]:
    config = suite.read_config(path)
    if not config.blocks and not config.perf:
        raise SpecgenError("this is neither a model config nor a shell script", Span(path))
    jobs = [job for job in suite.jobs if suite.files(job).config == path]
    return _of_jobs(jobs, suite, context) or suite.harness.start_alone(config, context.caller.world)


def _of_jobs(
    jobs: Sequence[Job], suite: Suite, context: Context, *, scripts: bool = False
) -> list[Command]:
    """One command for each way in which the jobs run, on the caller's GPUs if given.

    Jobs that differ only in their platform are shown on the smallest card. With `scripts`, a
    command counts even if it does not use the job's config.
    """
    distinct: dict[object, tuple[float, Command]] = {}
    for job in jobs:
        config, card = suite.config(job), context.card(job.platform)
        world = None if config and config.perf else context.caller.world
        for command in suite.start(job).commands:
            own = command.config
            if own is None and not scripts:
                continue
            way = (own.label if own else command.line, command.branch, str(job.spec.get("args")))
            if own:
                variant = (f"{name}={job.text(name)}" for name in job.variant)
                own = own._replace(label=" ".join(filter(None, [own.label, *variant])))
                own = own._replace(others=tuple) if world else own
            command = command._replace(config=own, world=world or command.world)
            key, size = (command.span, command.world.size, *way), card.size if card else inf
            if key not in distinct or size < distinct[key][0]:
                distinct[key] = size, command
    return [command for _, command in distinct.values()]


def _find_recipe(name: str, project: Project) -> tuple[str | None, str]:
    """Return the Python file of a recipe, and the recipe's own name, as `name` may be an alias."""
    if name.isidentifier() and any(".py" in each for each in project.settings.scripts):
        texts = {p: project.read_text(p) for p in project_scripts(project) if p.endswith(".py")}
        aliased = re.findall(rf"(\w+) as {name}\b", "".join(texts.values()))
        for own in (name, *aliased):
            for path, text in texts.items():
                if own in text and any(each.recipe == own for each in claim_file(path, text)):
                    return path, own
    return None, ""


def _of_script(path: str, recipe: str, context: Context) -> Layouts:
    """Read the layouts of a script. With a `recipe`, the file's other recipes are left out."""
    from specgen.validate.scripts import check_script

    launches, found = check_script(path, context)
    if recipe:
        launches = [each for each in launches if each.command.recipe == recipe]
        found = list(check_launches(launches))
    faults = [
        each
        for each in found
        if isinstance(each, Diagnostic)
        and (each.severity == "error" or each.rule == MEMORY_ESTIMATE.id)
    ]
    notes = [
        f.reason for f in found if isinstance(f, Unchecked) and f.rule in (UNUSED.id, ALL_RULES)
    ]
    return Layouts(_shown(launches), faults, notes)


def _shown(launches: Sequence[Launch]) -> list[LaunchLayout]:
    distinct: dict[object, LaunchLayout] = {}
    for launch in launches:
        command = launch.command
        rows = floor_rows(launch)
        roles = tuple(
            role._replace(details=(*role.details, ("memory", rows[role.name])))
            if role.name in rows
            else role
            for role in launch.roles()
        )
        memories = tuple(memory_of(role, launch.card, launch.context) for role in roles)
        labels = (command.config.label if command.config else command.recipe, command.branch)
        layout = LaunchLayout(command.span, ", ".join(filter(None, labels)), roles, memories)
        if roles:
            distinct.setdefault(repr(launch_record(layout)), layout)
    return list(distinct.values())


def role_record(role: Role, memory: Memory | None) -> dict[str, Any]:
    details = [{"label": label, "text": text} for label, text in role.details]
    sizes = {name: getattr(role, name) for name in _SIZES}
    return {"role": role.name, **sizes, "details": details, "memory": memory_record(memory)}


def launch_record(launch: LaunchLayout) -> dict[str, Any]:
    return {
        "line": launch.span.line,
        "branch": launch.branch or None,
        "roles": list(map(role_record, launch.roles, launch.memories)),
    }


def _cells(role: Role) -> list[object]:
    return ["?" if (size := getattr(role, name)) is None else size for name in _SIZES]


def launch_text(launch: LaunchLayout, paint: Paint) -> str:
    span, several = launch.span, len(launch.roles) > 1
    heading = f"{span.path}:{span.line}" + (f" ({launch.branch})" if launch.branch else "")
    rows = [[role.name, *_cells(role)] for role in launch.roles]
    lines = [] if span == COMMAND_LINE else [printable(heading)]
    lines += table(("ROLE", *_TITLES), rows, right=_TITLES, paint=paint)
    details = [
        (f"{role.name} {name}" if several else name, text)
        for role in launch.roles
        for name, text in role.details
    ]
    width = max((len(name) for name, _ in details), default=0) + 1
    lines += (printable(f"  {name + ':':{width}} {text}") for name, text in details)
    for role, memory in zip(launch.roles, launch.memories, strict=True):
        if memory and span != COMMAND_LINE:  # bare sizes describe no model
            lines += memory_lines(memory, role.name, paint)
    return "\n".join(lines)


def ranked_layouts(layouts: Layouts, context: Context) -> tuple[list[Suggestion], bool]:
    """The layouts that pass the rules for the first launch, and whether all were tried.

    The nearest to the given layout come first, and those that do not fit in memory last.
    """
    launch, release = layouts.launches[0], chosen_release(context).release
    card = next(memory.card for each in layouts.shown for memory in each.memories if memory)
    roles, complete = fitting_layouts(launch, context)
    given = describe(launch, release)
    now = [size or 1 for size in (given.tp, given.pp, given.cp, given.ep)]

    def rank(suggested: Suggestion) -> tuple[int, tuple[float, int], int]:
        role, memory = suggested
        # An unset ETP follows TP, so it has not changed while the two are equal.
        etp = given.etp if ETP in launch.args else role.tp
        sizes = [size or 1 for size in (role.tp, role.pp, role.cp, role.ep, role.etp)]
        return (
            max(memory.fit() or Fit.UNDER, Fit.TIGHT),
            distance([*now, etp or 1], sizes),
            memory.estimate.peak if memory.estimate else 0,
        )

    found = (Suggestion(r, memory_of(r, card, context) or Memory(None, None)) for r in roles)
    return sorted(found, key=rank), complete


def suggestions_text(found: Sequence[Suggestion], paint: Paint) -> str:
    columns = [dict(role.details) | memory.summary() for role, memory in found]
    names = [
        name
        for name in ("layers per stage", "microbatches", "pipeline bubble", "peak GiB", "card")
        if any(name in each for each in columns)
    ]
    rows = [
        [*_cells(role), *(each.get(name, "?").removesuffix(" per step") for name in names)]
        for (role, _), each in zip(found, columns, strict=True)
    ]
    header = [*_TITLES, *(name.upper().replace("GIB", "GiB") for name in names)]
    return "\n".join(table(header, rows, right=set(header) - {"CARD"}, paint=paint))

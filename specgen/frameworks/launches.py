"""Runs every check on a launch: its framework's, and those that all frameworks share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Finding, Note, Unchecked
from specgen.frameworks.aspects import ALL_RULES, Aspect, Examined
from specgen.frameworks.cards import LARGEST
from specgen.frameworks.devices import check_devices
from specgen.frameworks.framework import Launch
from specgen.frameworks.inputs import look_for_inputs
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.program.launch import check_own_parser
from specgen.shell.commands.command import NO_FRAMEWORK, Command
from specgen.shell.commands.world_size import NO_LAUNCHER


def memory_findings(launch: Launch) -> Iterator[Finding]:
    """Check the memory of each role.

    This is not part of `Launch.check`, as `drop_invalid` must give the same jobs on every card.
    """
    for role in launch.megatron_roles():
        found = _role_memory(launch, role)
        width = role.args.get("--hidden-size") if role.state_savings == () else None
        yield from launch.context.models.with_table_notes(found, width.span) if width else found
    if floors := launch.floors():
        from specgen.frameworks.memory.floors import check_floors

        yield from check_floors(launch, floors)


def _role_memory(launch: Launch, role: MegatronLaunch) -> Sequence[Finding]:
    """Compare a role with its card, or else only its state with the largest card."""
    if role.mode == "inference":
        launch.coverage.skip(Aspect.MEMORY, "specgen estimates memory only for training")
        return ()
    from specgen.frameworks.memory.remembered import check_or_recall

    found = check_or_recall(role, launch.card or LARGEST, launch.context)
    if launch.card or any(isinstance(each, Diagnostic) for each in found):
        launch.coverage.claim(Aspect.MEMORY)
        return found
    launch.coverage.skip(Aspect.MEMORY, "the size of the card is not known (give --gpu-memory)")
    return ()


def _findings(launch: Launch) -> Sequence[Finding]:
    if launch.command.may_fail:
        reason = "a script starts a launch of this file under `!`, so it may be meant to fail"
        return [Unchecked(ALL_RULES, launch.command.span.path, reason)]
    own = check_own_parser(launch) if launch.command.framework == "megatron" else ()
    return (
        *launch.check(),
        *own,
        *check_devices(launch),
        *memory_findings(launch),
        *launch.check_inputs(),
    )


def _examined(launch: Launch, found: Sequence[Finding]) -> Examined:
    command, coverage = launch.command, launch.coverage
    if coverage.claimed:
        look_for_inputs(launch)
    path, label = command.span.path, command.config.label if command.config else ""
    if (script := command.script) and not command.config:
        path = script.files.shown(script.files.script)
    return coverage.examined(path, command.span, label, found)


def _is_helper(launch: Launch) -> bool:
    """Whether it is a plain Python command, such as one that prepares data."""
    command = launch.command
    return command.framework == NO_FRAMEWORK and command.world is NO_LAUNCHER and not command.config


def check_launches(
    launches: Sequence[Launch], tally: set[Examined] | None = None
) -> Iterator[Finding]:
    """Yield each finding once. It says which branches of a script it is on, unless it is on all.

    `tally` collects how far each launch was checked.
    """
    branches: dict[Finding, set[str]] = {}
    recipes: dict[Finding, list[Command]] = {}
    for launch in launches:
        found = _findings(launch)
        for finding in found:
            if launch.command.recipe:
                finding = _of_any_recipe(finding, launch.command)
                recipes.setdefault(finding, []).append(launch.command)
            branches.setdefault(finding, set()).add(launch.command.branch)
        if tally is not None and (not _is_helper(launch) or all(map(_is_helper, launches))):
            tally.add(_examined(launch, found))
    everywhere = {launch.command.branch for launch in launches}
    for finding, names in branches.items():
        if isinstance(finding, Diagnostic) and "" not in names and names != everywhere:
            when = "; or ".join(sorted(names)[:3])
            finding = finding._replace(message=f"{finding.message} (when {when})")
        yield _with_recipes(finding, recipes[finding]) if finding in recipes else finding


def _of_any_recipe(finding: Finding, recipe: Command) -> Finding:
    """Remove the recipe's own place from the notes, so that recipes can share the finding."""
    if isinstance(finding, Unchecked):
        return finding
    notes = (n._replace(span=None) if n.span == recipe.span else n for n in finding.related)
    return finding._replace(related=tuple(notes))


def _with_recipes(finding: Finding, recipes: Sequence[Command]) -> Finding:
    """Name the recipes that have the finding, as it may point at code that others share too."""
    if isinstance(finding, Unchecked):
        return finding
    notes = [Note(f"in {each.recipe}", each.span, implied=True) for each in recipes]
    names = tuple(each.recipe for each in recipes)
    return finding._replace(related=(*finding.related, *notes), jobs=names)

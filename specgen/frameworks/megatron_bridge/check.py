"""All rules over one launch of Megatron-Bridge: a recipe alone, or as a script starts it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from specgen.core.diagnostics import Diagnostic, Finding, Note, Unchecked
from specgen.core.values import World
from specgen.frameworks.aspects import ALL_RULES, Aspect
from specgen.frameworks.checks import attempt
from specgen.frameworks.config.config import Config
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.megatron.rules.pipeline import STAGE_COUNT
from specgen.frameworks.megatron.translate import GRID
from specgen.frameworks.megatron_bridge import rules
from specgen.frameworks.megatron_bridge.claim import recipes
from specgen.frameworks.megatron_bridge.reading import RecipeReading
from specgen.frameworks.megatron_bridge.roles import megatron_launch
from specgen.frameworks.megatron_bridge.store import BridgeSource, bridge_source
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.source import own_first, refusal_findings
from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command
from specgen.shell.rules.unused_options import UNUSED

if TYPE_CHECKING:
    from specgen.frameworks.megatron_bridge.follow import RecipeFollower

NAME = "Megatron-Bridge"
_WITHOUT_CORE = f"{NAME}'s own checks were followed, but not those of Megatron Core's configs"


def _read_recipe(command: Command, context: Context, source: BridgeSource) -> RecipeReading:
    """Read one recipe. All recipes of its file are read and cached together."""
    path, given = command.entry, context.caller.world

    def work(follower: RecipeFollower) -> tuple[Any, list[str]]:
        found = recipes(path, context.project.read_text(path))
        sizes = {each.recipe: (given or each.world).size for each in found}
        return {name: follower.recipe(path, name, n).as_json() for name, n in sizes.items()}, [path]

    answer = source.answer((path, given and given.size), work)
    return RecipeReading.from_json(answer[command.recipe])


def _read_script(command: Command, source: BridgeSource) -> RecipeReading:
    def work(follower: RecipeFollower) -> tuple[Any, list[str]]:
        from specgen.frameworks.megatron_bridge.runner import ScriptRun

        script = ScriptRun(follower, command)
        return script.read().as_json(), script.paths()

    question = command.span, command.line, command.env, command.world.size, command.forwards
    return RecipeReading.from_json(source.answer(question, work, by_name=True))


def _read(command: Command, context: Context) -> RecipeReading | None:
    if (source := bridge_source(context)) is None:
        return None
    if command.recipe:
        return _read_recipe(command, context, source)
    return _read_script(command, source) if source.files.module_path("run_recipe") else None


def _world(command: Command, context: Context) -> World:
    """Return the GPUs. Many scripts have one `#SBATCH --nodes`, and show others for each model."""
    world, script = command.world, command.script
    if script is None:
        return context.caller.world or world
    if world.span and script.files.line(world.span).startswith("#SBATCH"):
        text = chars(script.files.read(script.files.script))
        if re.search(r"\bsbatch .*(?:--nodes|-N)", text):
            reason = "the script says to give sbatch the number of nodes (give --nodes)"
            return context.caller.world or World(None, reason)
    return world


class BridgeLaunch(Launch):
    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.command = command = command._replace(world=_world(command, context))
        self.reading = _read(command, context)
        self.config = Config({}, "", self.reading.values if self.reading else {})

    @cached_property
    def _launch(self) -> MegatronLaunch:
        return megatron_launch(self.config, self.command.span, self.world, self.context)

    def check(self) -> Iterator[Finding]:
        found = self._findings()
        return found if self.command.recipe else map(self._in_script, found)

    def _in_script(self, finding: Finding) -> Finding:
        """Move a finding from the recipe, which may be right on its own, to the script."""
        launch = self.command.span
        if isinstance(finding, Unchecked) or not finding.span.path.endswith(".py"):
            return finding
        own = (n.span for n in finding.related if n.span and not n.span.path.endswith(".py"))
        notes = (*finding.related, Note("set in the recipe", finding.span))
        return finding._replace(span=next(own, launch), related=notes)

    def _findings(self) -> Iterator[Finding]:
        span, reading = self.command.span, self.reading
        if reading is None:
            yield Unchecked(ALL_RULES, span.path, f"{NAME}'s source was not found (give --source)")
            return
        if self.command.recipe and self.command.line:
            reason = "arguments after -- do not apply to a recipe; check a script that starts it"
            yield Unchecked(UNUSED.id, span.path, reason)
        yield from reading.found
        if not self.megatron_roles() and not reading.outcome.refusals:
            reason = reading.outcome.gap or "specgen did not get as far as its model's config"
            yield Unchecked(ALL_RULES, span.path, f"{self.command.recipe or NAME}: {reason}")
            return
        found: list[Finding] = []
        for launch in self.megatron_roles():
            found += check_launch(launch, self.context, coverage=self.coverage)
            found += attempt(STAGE_COUNT.rule, span, rules.virtual_stages(self.config))
        if source := bridge_source(self.context):
            yield from rules.unknown_fields(self.config, reading.unlisted, source.names)
            self.coverage.sources.add(f"{source.files.search[0]}/megatron/bridge/")
        yield from self.context.models.with_table_notes(found)
        self.coverage.claim(Aspect.FLAGS)
        self.coverage.skip(Aspect.START_UP, _WITHOUT_CORE)
        refusals = [own_first(r, self._stated, [span.path]) for r in reading.outcome.refusals]
        outcome = reading.outcome._replace(refusals=refusals)
        for each in refusal_findings(outcome, NAME, span, self._stated, (), found):
            if reading.repaired and isinstance(each, Diagnostic):
                hint = "run_recipe.py corrects this, but `pretrain` and `finetune` do not"
                each = each._replace(severity="warning", hint=hint)
            yield each

    def _stated(self, name: str) -> Iterator[Note]:
        """Yield where fields of this name were set, the last first."""
        for key, value in reversed(self.config.values.items()):
            is_section = "." not in key and value.text[:1].isupper()
            if value.span and key.rpartition(".")[2] == name and not (value.unknown or is_section):
                yield Note(f"{key} = {value.text}"[:100], value.span)

    def megatron_roles(self) -> list[MegatronLaunch]:
        grid = [self.config.values.get(f"model.{name}") for name in GRID]
        return [self._launch] if any(each and not each.unknown for each in grid) else []

    def roles(self) -> list[Role]:
        release = chosen_release(self.context).release
        return [describe(each, release) for each in self.megatron_roles()]

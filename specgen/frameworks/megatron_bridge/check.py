"""All rules over one launch of Megatron-Bridge: a recipe alone, or as a script starts it."""

from __future__ import annotations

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
from specgen.frameworks.megatron_bridge.store import bridge_source
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.source import own_first, refusal_findings
from specgen.shell.commands.command import Command

if TYPE_CHECKING:
    from specgen.frameworks.megatron_bridge.follow import Follower

NAME = "Megatron-Bridge"


def _read_recipe(command: Command, context: Context, world: World) -> RecipeReading | None:
    if (source := bridge_source(context)) is None:
        return None
    path, given = command.entry, context.caller.world

    def work(follower: Follower) -> tuple[dict[str, Any], str]:
        found = recipes(path, context.project.read_text(path))
        sizes = {each.recipe: (given or each.world).size for each in found}
        return {name: follower.recipe(path, name, n).as_json() for name, n in sizes.items()}, path

    return RecipeReading.from_json(
        source.answer((path, given and given.size), work)[command.recipe]
    )


class BridgeLaunch(Launch):
    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.reading = _read_recipe(command, context, self.world) if command.recipe else None
        self.config = Config({}, "", self.reading.values if self.reading else {})

    @property
    def world(self) -> World:
        return (self.command.recipe and self.context.caller.world) or self.command.world

    @cached_property
    def _launch(self) -> MegatronLaunch:
        return megatron_launch(self.config, self.command.span, self.world, self.context)

    def check(self) -> Iterator[Finding]:
        span, reading = self.command.span, self.reading
        if reading is None:
            yield Unchecked(ALL_RULES, span.path, f"{NAME}'s source was not found (give --source)")
            return
        if not self.megatron_roles() and not reading.outcome.refusals:
            reason = reading.outcome.gap or "its model goes through code that specgen cannot follow"
            yield Unchecked(ALL_RULES, span.path, f"{self.command.recipe or NAME}: {reason}")
            return
        found: list[Finding] = []
        for launch in self.megatron_roles():
            found += check_launch(launch, self.context, coverage=self.coverage)
            found += attempt(STAGE_COUNT.rule, span, rules.virtual_stages(self.config, span))
        if source := bridge_source(self.context):
            yield from rules.unknown_fields(self.config, reading.unlisted, source.names)
        yield from self.context.models.credited(found)
        self.coverage.claim(Aspect.START_UP, Aspect.FLAGS)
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
            if value.span and key.rpartition(".")[2] == name and not value.unknown:
                yield Note(f"{key} = {value.text}"[:100], value.span)

    def megatron_roles(self) -> list[MegatronLaunch]:
        grid = [self.config.values.get(f"model.{name}") for name in GRID]
        return [self._launch] if any(each and not each.unknown for each in grid) else []

    def roles(self) -> list[Role]:
        release = chosen_release(self.context).release
        return [describe(each, release) for each in self.megatron_roles()]

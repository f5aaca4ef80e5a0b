"""All rules over one NeMo-RL launch: a recipe alone, or as a script starts it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked, errors_in
from specgen.core.sizes import UnknownSize
from specgen.frameworks.aspects import ALL_RULES, Aspect
from specgen.frameworks.config.rules import OVERRIDE
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.needs import Demand, Floors
from specgen.frameworks.nemo_rl import driver, resources, rules
from specgen.frameworks.nemo_rl.claim import MARKERS, claim, is_example
from specgen.frameworks.nemo_rl.fields import FIELD, refused_fields
from specgen.frameworks.nemo_rl.keys import MISSPELT_KEY, misspelt_keys
from specgen.frameworks.nemo_rl.launch import NemoRun
from specgen.frameworks.nemo_rl.roles import all_roles, megatron_launch
from specgen.frameworks.nemo_rl.source import own_checks
from specgen.frameworks.scripts import read_script, script_files
from specgen.shell.commands.command import Command
from specgen.shell.commands.heuristics import Trainers


class NemoLaunch(Launch):
    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        resized = command.is_file and self._as_driven(only_if_resized=True)
        self.run = resized or NemoRun(command, context)
        self.world, has = self.run.world, self.run.config.has
        unknown = bool(self.run.config.unread)
        self._trains = unknown or has("policy.megatron_cfg") or has("policy.dtensor_cfg")

    def _as_driven(self, *, only_if_resized: bool = False) -> NemoRun | None:
        """Read the recipe as its driver starts it."""
        project = self.context.project
        if not (path := driver.driver_of(project, self.command.entry)):
            return None
        if only_if_resized and not driver.overrides_sizes(project, path):
            return None
        trainers = Trainers(claim, [MARKERS])
        commands = read_script(script_files(project, path), self.context.caller, trainers).commands
        runs = (NemoRun(each, self.context) for each in commands)
        return next((run for run in runs if run.path == self.command.entry), None)

    def check(self) -> Iterator[Finding]:
        command, run = self.command, self.run
        if not command.is_file or command.line:
            yield from driver.check(run, command.is_file or is_example(command.entry))
        if command.is_file:
            yield from misspelt_keys(run)
        if (command.is_file or is_example(command.entry)) and not run.unread:
            self.coverage.claim(Aspect.FLAGS)
        if run.unread:
            yield Unchecked(ALL_RULES, command.span.path, run.unread)
        if self._trains:
            found = list(self.context.models.with_table_notes(self._findings()))
            explained = {each.span for each in errors_in(found)}
            found += (each for each in self._refused_fields() if each.span not in explained)
            found += own_checks(run, self.coverage, found)
            yield from map(self._with_recipe, map(self._unless_resized, found))

    def _refused_fields(self) -> list[Diagnostic]:
        """A driver takes long to read, so it is read only if the recipe alone is refused."""
        found = refused_fields(self.run, self.coverage)
        driven = found and not self.run.script and self._as_driven()
        return refused_fields(driven, self.coverage) if driven else found

    def _findings(self) -> Iterator[Finding]:
        if not self.run.unread:
            self.coverage.claim(Aspect.LAYOUT, Aspect.MODEL)
        if missing := self.run.shape("policy").missing:
            self.coverage.skip(Aspect.MODEL, missing)
        for role in self.run.trainers():
            with suppress(UnknownSize):  # The rule about the backend says so.
                if self.run.backend(role) == "megatron":
                    launch = megatron_launch(self.run, role)
                    yield from check_launch(launch, self.context, coverage=self.coverage)
        yield from rules.check(self.run)

    def _unless_resized(self, finding: Finding) -> Finding:
        """Make a finding about the cluster a warning, if a script beside the recipe resizes it."""
        if isinstance(finding, Unchecked) or not self.command.is_file or self.run.script:
            return finding
        if self.world.span in finding.places and (
            script := driver.resizing_script(self.context.project, self.command.entry)
        ):
            note = Note("this script may start it on other nodes", Span(script))
            return finding._replace(severity="warning", related=(*finding.related, note))
        return finding

    def _with_recipe(self, finding: Finding) -> Finding:
        """Name the recipe, since a value in a parent may be wrong for only one of its children."""
        path = self.run.path
        if isinstance(finding, Unchecked) or not path or finding.span.path == path:
            return finding
        return finding._replace(related=(*finding.related, Note("in this recipe", Span(path))))

    def roles(self) -> list[Role]:
        return all_roles(self.run, chosen_release(self.context).release) if self._trains else []

    def demand(self) -> Demand:
        return resources.demand(self.run)

    def floors(self) -> Floors:
        return resources.floors(self.run) if self._trains else {}

    def is_about_layout(self, rule: str) -> bool:
        return rule not in (
            OVERRIDE.id,
            rules.BACKEND.id,
            rules.LENGTH.id,
            MISSPELT_KEY.id,
            FIELD.id,
        )

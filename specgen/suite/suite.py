"""A project's jobs, and everything that can be asked about one of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, InvalidInput, SpecgenError
from specgen.files.nodes import is_on
from specgen.frameworks.launch import Launch, Setting, World
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, parse_model_config
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.recipes.recipe import BUILT_IN, Build, Recipe, expand_recipe
from specgen.recipes.selection import Selection, select
from specgen.suite.harness.megatron_lm import Driver, detect_driver
from specgen.suite.job_files import Wiring, uses_model_args, wire


class Dropped(NamedTuple):
    """A combination that `drop_invalid` removed, and the finding that it would draw."""

    job: Job
    reason: Diagnostic


class Suite:
    """Recipes are expanded at once. Model configs are read when first asked for.

    A recipe that cannot be expanded does not raise here: it is kept in `broken`, so that
    `validate` can go on. `select` refuses to work around it.
    """

    def __init__(
        self,
        project: Project,
        overrides: Mapping[str, str] | None = None,
        recipes: Sequence[str] | None = None,
        release: str | None = None,
    ) -> None:
        self.project = project
        self.recipes: dict[str, Recipe] = {}
        self.broken: dict[str, list[Diagnostic]] = {}
        self.jobs: list[Job] = []
        self.dropped: list[Dropped] = []
        self.faults: dict[str, list[Diagnostic]] = {}
        """By job id: the placeholders that cannot be filled."""
        self._wirings: dict[str, Wiring] = {}
        self._configs: dict[str, ModelConfig | SpecgenError] = {}
        self._taken: dict[str, int] = {}
        for path in project.glob(*project.settings.recipes) if recipes is None else recipes:
            self._add(path, overrides or {})
        if any(is_on(job.spec.get("drop_invalid")) for job in self.jobs):
            self._drop_invalid(release)

    def _add(self, path: str, overrides: Mapping[str, str]) -> None:
        try:
            document = self.project.read_yaml(path)
            recipe = expand_recipe(document, self.project.settings.scopes, overrides)
        except SpecgenError as error:
            if error.span is None:
                raise
            self.broken[path] = error.diagnostics()
            return
        for index, job in enumerate(recipe.jobs):
            # Folded, because some file systems do not tell cases apart.
            folded = job.id.lower()
            count = self._taken[folded] = self._taken.get(folded, 0) + 1
            if count > 1:
                recipe.jobs[index] = job._replace(id=f"{job.id}+{count}")
        for index, fault in recipe.faults:
            self.faults.setdefault(recipe.jobs[index].id, []).append(fault)
        self.recipes[path] = recipe
        self.jobs += recipe.jobs

    def _drop_invalid(self, asked: str | None) -> None:
        from specgen.frameworks.megatron.check import first_layout_error
        from specgen.frameworks.megatron.releases import project_release

        release = project_release(self.project, asked).release
        for job in self.jobs:
            if is_on(job.spec.get("drop_invalid")) and job.id not in self.faults:
                try:
                    launches = self.launches(job)
                except SpecgenError:
                    continue  # The job stays, and `validate` reports its config.
                errors = (
                    first_layout_error(each, release, self.project.settings.severities)
                    for each in launches
                )
                if error := next(filter(None, errors), None):
                    self.dropped.append(Dropped(job, error))
        gone = {dropped.job.id for dropped in self.dropped}
        self.jobs = [job for job in self.jobs if job.id not in gone]

    def select(self, selection: Selection, *, include_disabled: bool = False) -> list[Job]:
        """Raises if a recipe is broken, or if a selected job has a faulty placeholder."""
        scopes = self.project.settings.scopes
        jobs = select(self.jobs, selection, scopes, include_disabled=include_disabled)
        found = [diagnostic for each in self.broken.values() for diagnostic in each]
        found += [fault for job in jobs for fault in self.faults.get(job.id, ())]
        if found:
            raise InvalidInput(list(dict.fromkeys(found)))
        return jobs

    @property
    def has_recipes(self) -> bool:
        return bool(self.recipes or self.broken)

    @cached_property
    def driver(self) -> Driver | None:
        """None unless the jobs go through Megatron-LM's drivers."""
        project = self.project
        return (
            detect_driver(self.recipes.values(), project.root) if project.settings.driver else None
        )

    def builds(self, jobs: Sequence[Job]) -> list[Build]:
        """The build recipes that `jobs` need."""
        needed = {job.text("build") for job in jobs}
        return [r.build for r in self.recipes.values() if r.build and r.build.name in needed]

    def wiring(self, job: Job) -> Wiring:
        """The job's config and golden paths, entry script and GPUs per node."""
        if job.id not in self._wirings:
            self._wirings[job.id] = wire(job, self.project, self.driver)
        return self._wirings[job.id]

    def read_config(self, path: str) -> ModelConfig:
        if path not in self._configs:
            try:
                self._configs[path] = parse_model_config(self.project.read_yaml(path))
            except SpecgenError as error:
                self._configs[path] = error
        config = self._configs[path]
        if isinstance(config, SpecgenError):
            raise config.with_traceback(None)
        return config

    def config(self, job: Job) -> ModelConfig | None:
        """None if the job has no model config. Raises if it is missing or unreadable."""
        path = self.wiring(job).config
        if path and path not in self._configs and not self.project.exists(path):
            message = f"the model config {path} does not exist"
            hint = (
                None
                if self.project.settings.driver
                else "if the job needs none, say `model_config: null`"
            )
            raise SpecgenError(message, job.span, hint=hint, rule="missing-config")
        return self.read_config(path) if path else None

    def arguments(self, job: Job) -> dict[str, Setting]:
        """The arguments of the job's first run: its config's, under the recipe's `args`."""
        from specgen.suite.launches import job_arguments

        config = self.config(job)
        return job_arguments(job, config, "MODEL_ARGS", self.driver) if config else {}

    def launches(self, job: Job) -> list[Launch]:
        from specgen.suite.launches import job_launches

        config = self.config(job)
        launches = job_launches(job, self.wiring(job), config, self.driver) if config else []
        return self._with_driver_defaults(launches)

    def lone_launches(self, config: ModelConfig, world: World | None) -> list[Launch]:
        """The launches of a config that no job runs."""
        from specgen.suite.launches import config_launches

        return self._with_driver_defaults(config_launches(config, world, self.driver))

    def _with_driver_defaults(self, launches: list[Launch]) -> list[Launch]:
        from specgen.suite.launches import driver_environment

        defaults = driver_environment(self.project.root) if self.driver else {}
        return [launch._replace(env={**defaults, **launch.env}) for launch in launches]

    def gpus_started(self, job: Job) -> int:
        """GPUs per node, taking in a GPUS_PER_NODE that the model config sets."""
        config = self.config(job) if self.project.settings.driver else None
        if config and not config.perf and "GPUS_PER_NODE" in config.document.text:
            sizes = [launch.world.per_node for launch in self.launches(job)]
            return max(size or self.wiring(job).gpus for size in sizes)
        return self.wiring(job).gpus

    def last_step(self, job: Job) -> int | None:
        """The last step that the job trains, if its config states it."""
        config = self.config(job)
        driver = self.project.settings.driver
        return config.last_step(self.arguments(job), driver=driver) if config else None

    def script(self, job: Job, key: str = "script") -> str | None:
        """The job's `script` or `script_setup` with placeholders filled, or its torchrun launch."""
        from specgen.suite.job_script import argument_lines, torchrun_launch

        template, entrypoint = job.template(key), job.text("entrypoint")
        if template is None:
            if key != "script" or entrypoint is None:
                return None
            ranks = self.wiring(job).ranks or 1
            return torchrun_launch(entrypoint, job.nodes, ranks, self.arguments(job))
        values = BUILT_IN | dict(job.spec)
        if uses_model_args(job) and "model_args" not in job.spec:
            values["model_args"] = " ".join(argument_lines(self.arguments(job)))
        try:
            return fill(template.text, values)
        except PlaceholderError as error:
            source = self.recipes[job.recipe].document.text
            raise InvalidInput([error.diagnostic(template, source)]) from None

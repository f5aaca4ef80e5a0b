"""A project's jobs, and everything that can be asked about one of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, InvalidInput, Span, SpecgenError
from specgen.core.values import Setting
from specgen.files import reads
from specgen.files.nodes import Document, is_on
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, parse_model_config
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.recipes.recipe import BUILT_IN, Build, Recipe, expand_recipe
from specgen.recipes.selection import Selection, select, unmatched, why_empty
from specgen.suite.harness import harness_type
from specgen.suite.harness.base import Harness, Started
from specgen.suite.job_files import JobFiles, config_world, uses_model_args

if TYPE_CHECKING:
    from specgen.frameworks.framework import Context
    from specgen.recipes.record import Cover
    from specgen.shell.commands.command import Command
    from specgen.suite.flags import Passed


class Dropped(NamedTuple):
    """A combination that `drop_invalid` removed, and what `validate` would report for it."""

    job: Job
    reason: Diagnostic


class Suite:
    """Recipes are expanded at once. Model configs are read when first asked for.

    A recipe that cannot be expanded does not raise here: it is kept in `broken`, so that
    `validate` can go on. `select` refuses to work around it. One that only lacks a fresh record
    from `specgen cover` is in `recipes` too, without jobs.
    """

    def __init__(
        self,
        project: Project,
        overrides: Mapping[str, str] | None = None,
        recipes: Sequence[str] | None = None,
        context: Context | None = None,
    ) -> None:
        """Expand the recipes. `drop_invalid` judges in `context`, by default the project's own."""
        self.project = project
        self.recipes: dict[str, Recipe] = {}
        self.broken: dict[str, list[Diagnostic]] = {}
        self.jobs: list[Job] = []
        self.dropped: list[Dropped] = []
        self.faults: dict[str, list[Diagnostic]] = {}
        """By job id: the placeholders that cannot be filled."""
        self._job_files: dict[str, JobFiles] = {}
        self._configs: dict[str, ModelConfig | SpecgenError] = {}
        self._flags: dict[str, Passed] = {}
        self._taken: dict[str, int] = {}
        self._values = self._yaml_values = 0
        for path in project.recipe_files() if recipes is None else recipes:
            self._add(path, overrides or {})
        if any(is_on(job.spec.get("drop_invalid")) for job in self.jobs):
            self._drop_invalid(context)

    def _add(self, path: str, overrides: Mapping[str, str]) -> None:
        try:
            document = self.project.read_yaml(path)
            recipe = expand_recipe(
                document, self.project.settings.scopes, overrides, self._read_record
            )
        except SpecgenError as error:
            if error.span is None:
                raise
            self.broken[path] = error.diagnostics()
            return
        if recipe.cover and (stale := recipe.cover.stale):
            self.broken[path] = stale
            recipe = recipe._replace(jobs=[], faults=())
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
        self._count(recipe)

    def _read_record(self, path: str) -> Document | None:
        return self.project.read_yaml(path) if self.project.exists(path) else None

    def _count(self, recipe: Recipe) -> None:
        """Refuse recipes that are each within the limits, and too large together."""
        self._values += recipe.size
        self._yaml_values += recipe.document.size
        for count, limit, what in (
            (len(self.jobs), limits.JOBS_PER_SUITE, "jobs"),
            (self._values, limits.VALUES_PER_SUITE, "values in its jobs"),
            (self._yaml_values, limits.YAML_NODES_PER_SUITE, "values in its YAML"),
        ):
            if count > limit:
                message = f"with this recipe, the suite has more than the limit of {limit:,} {what}"
                raise SpecgenError(message, Span(recipe.document.path), rule="over-limit")

    def _drop_invalid(self, context: Context | None) -> None:
        from specgen.frameworks.framework import Context
        from specgen.frameworks.registry import read

        context = (context or Context(self.project)).portable()
        for job in self.jobs:
            if is_on(job.spec.get("drop_invalid")) and job.id not in self.faults:
                try:
                    errors = [
                        read(each, context).layout_error() for each in self._start(job).commands
                    ]
                except SpecgenError:
                    continue  # The job stays, and `validate` reports its config.
                if error := next(filter(None, errors), None):
                    self.dropped.append(Dropped(job, error))
        gone = {dropped.job.id for dropped in self.dropped}
        self.jobs = [job for job in self.jobs if job.id not in gone]

    def select(self, selection: Selection, *, include_disabled: bool = False) -> list[Job]:
        """Return the selected jobs. Raises for a broken recipe, or a job's faulty placeholder."""
        jobs = self.matching(selection, include_disabled=include_disabled)
        found = [diagnostic for each in self.broken.values() for diagnostic in each]
        found += [fault for job in jobs for fault in self.faults.get(job.id, ())]
        if found:
            raise InvalidInput(list(dict.fromkeys(found)))
        return jobs

    def matching(self, selection: Selection, *, include_disabled: bool = False) -> list[Job]:
        """Return the jobs that pass the filters, even if a recipe is broken."""
        scopes = self.project.settings.scopes
        return select(self.jobs, selection, scopes, self.flags, include_disabled=include_disabled)

    def unmatched(self, selection: Selection) -> list[str]:
        """Return a sentence for each filter value that no job has."""
        return unmatched(self.jobs, selection, self.project.settings.scopes, self.flags)

    def why_empty(self, selection: Selection) -> str:
        return why_empty(self.jobs, selection, self.project.settings.scopes, self.flags)

    @property
    def all_jobs(self) -> list[Job]:
        """The jobs, and those that `drop_invalid` dropped."""
        return [*self.jobs, *(each.job for each in self.dropped)]

    @property
    def has_recipes(self) -> bool:
        return bool(self.recipes or self.broken)

    @cached_property
    def covers(self) -> dict[str, Cover]:
        """The `cover` of each recipe that has one."""
        return {path: recipe.cover for path, recipe in self.recipes.items() if recipe.cover}

    @cached_property
    def harness(self) -> Harness:
        return harness_type(self.project.settings)(self.project, self.recipes.values())

    def builds(self, jobs: Sequence[Job]) -> list[Build]:
        """The build recipes that `jobs` need."""
        needed = {job.text("build") for job in jobs}
        return [r.build for r in self.recipes.values() if r.build and r.build.name in needed]

    def files(self, job: Job) -> JobFiles:
        """The job's config and golden paths, entry script and GPUs per node."""
        if job.id not in self._job_files:
            self._job_files[job.id] = self.harness.job_files(job)
        return self._job_files[job.id]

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
        """Return the job's model config, if it has one. Raises if it is missing or unreadable."""
        return self.config_at(self.files(job).config, job)

    def readable_config(self, job: Job) -> ModelConfig | None:
        """Return the job's model config, or None if it has none or that cannot be read."""
        with suppress(SpecgenError):
            return self.config(job)
        return None

    def config_at(self, path: str | None, job: Job) -> ModelConfig | None:
        """Return the config at `path`, for a job that need not be one of the suite's."""
        if path and path not in self._configs and not self.project.exists(path):
            message = f"the model config {path} does not exist"
            hint = (
                None
                if self.harness.reads_config
                else "if the job needs none, say `model_config: null`"
            )
            raise SpecgenError(message, job.span, hint=hint, rule="missing-config")
        return self.read_config(path) if path else None

    def arguments(self, job: Job) -> dict[str, Setting]:
        """The arguments of the job's first run: its config's, under the recipe's `args`."""
        config = self.config(job)
        return self.harness.arguments(job, config) if config else {}

    def start(self, job: Job) -> Started:
        """What the job starts. Raises if its config is missing or unreadable."""
        started, others = self._start(job), partial(self._others, job)
        for path, role in started.files.items():  # Jobs with one script share one reading of it.
            reads.note(path, role)
        commands = [
            each._replace(config=each.config._replace(others=others))
            if each.config
            else each._replace(platform=job.platform)
            for each in started.commands
        ]
        return started._replace(commands=commands)

    def flags(self, job: Job) -> Passed:
        """The flags that the job passes. It has none if its config cannot be read."""
        if job.id not in self._flags:
            from specgen.suite.flags import passed_flags

            self._flags[job.id] = {}
            with suppress(SpecgenError):
                if job.id not in self.faults:
                    started = self._start(job)
                    self._flags[job.id] = passed_flags((*started.commands, *started.programs))
        return self._flags[job.id]

    def _start(self, job: Job) -> Started:
        return self.harness.start(job, self.files(job), self.config(job))

    def _others(self, job: Job) -> Iterator[Command]:
        """The commands of the other enabled jobs with this one's config, once for each size."""
        seen = set()
        for other in self._jobs_by_config.get(self.files(job).config, ()):
            for command in self._start(other).commands if other is not job else ():
                key = (command.span, command.world.size, command.line, str(other.spec.get("args")))
                if command.config and key not in seen:
                    seen.add(key)
                    yield command

    @cached_property
    def _jobs_by_config(self) -> dict[str | None, list[Job]]:
        jobs: dict[str | None, list[Job]] = {}
        for job in self.jobs:
            if not job.disabled and job.id not in self.faults:
                with suppress(SpecgenError):
                    jobs.setdefault(self.files(job).config, []).append(job)
        return jobs

    def gpus_per_node(self, job: Job) -> int:
        """Return the GPUs that the job really uses on each node, by its config or its recipe."""
        files = self.files(job)
        if files.config and self.harness.may_resize(files.config):
            with suppress(SpecgenError):
                config = self.read_config(files.config)
                worlds = [config_world(config, block, job.nodes) for block in config.blocks]
                sizes = ((world and world.per_node) or files.gpus for world in worlds)
                return max(sizes, default=files.gpus)
        return files.gpus

    def gpu_hours(self, job: Job) -> float:
        """Return the most GPU-hours that the job can take within its time limit."""
        return job.nodes * self.gpus_per_node(job) * job.time_limit / 3600

    def ranks_per_node(self, job: Job) -> int:
        """The processes on each node, which a job without GPUs needs cores for."""
        with suppress(SpecgenError):
            return self._start(job).ranks or 1
        return 1

    def last_step(self, job: Job) -> int | None:
        """The last step that the job trains, if its config states it."""
        config = self.config(job)
        return self.harness.last_step(config, self.arguments(job)) if config else None

    def script(self, job: Job, key: str = "script") -> str | None:
        """The job's `script` or `script_setup` with placeholders filled, or its torchrun launch."""
        from specgen.suite.job_script import argument_lines, torchrun_launch

        template, entrypoint = job.template(key), job.text("entrypoint")
        if template is None:
            if key != "script" or entrypoint is None:
                return None
            ranks = self.files(job).ranks or 1
            return torchrun_launch(entrypoint, job.nodes, ranks, self.arguments(job))
        values = BUILT_IN | dict(job.spec)
        if uses_model_args(job) and "model_args" not in job.spec:
            values["model_args"] = " ".join(argument_lines(self.arguments(job)))
        try:
            text = fill(template.text, values)
        except PlaceholderError as error:
            source = self.recipes[job.recipe].document.text
            raise InvalidInput([error.diagnostic(template, source)]) from None
        if job.naming and key == "script":
            return self.harness.swept_script(job, text, partial(self.config, job))
        return text

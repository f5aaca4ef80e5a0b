"""What one run of `validate` checks: the whole project, or what some files stand for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from specgen.core.diagnostics import SpecgenError, Unchecked
from specgen.recipes.job import Job
from specgen.recipes.recipe import is_build_name
from specgen.suite.dependencies import Change, Dependencies, stated_files
from specgen.suite.inventory import all_configs, all_goldens
from specgen.suite.suite import Suite
from specgen.validate.targets import Kind, is_for_jet, kind_of, project_scripts


class CheckScope:
    """The recipes, jobs and files to check. Each part starts empty, and is added to."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.recipes: set[str] = set()
        self.jobs: set[str] = set()
        """Ids, those of dropped jobs included."""
        self.unused: dict[str, Kind] = {}
        """Configs and goldens that no job uses."""
        self.goldens: list[str] = []
        """To be read even if no job gets as far as that."""
        self.scripts: set[str] = set()
        self.unchecked: list[Unchecked] = []
        self.groups = False
        self.whole = False

    def add_everything(self) -> None:
        suite = self.suite
        self.recipes.update(suite.recipes, suite.broken)
        self.jobs.update(job.id for job in suite.all_jobs)
        self.goldens = all_goldens(suite)
        self.unused |= unused_files(suite, self.goldens)
        self.scripts.update(project_scripts(suite.project))
        self.groups = self.whole = True

    def add_files(self, files: Mapping[str, bool], *, sized: bool = False) -> None:
        """Add files, each with whether the user named it. `sized` is set if they gave a size."""
        suite, project = self.suite, self.suite.project
        uses = Dependencies(suite, Change(project.root, files)).uses
        self.jobs.update(use.job.id for use in uses)
        reached = {use.path for use in uses}
        used = used_files(suite, {use.job.id: use.job for use in uses}.values())
        for path, named in files.items():
            kind = kind_of(suite, path)
            if kind == "recipe":
                self.recipes.add(path)
            elif path in used:
                if kind == "config" and sized:
                    reason = "its jobs give its size; `specgen layout` tries it on other --nodes"
                    self.unchecked.append(Unchecked("world-size", path, reason))
            elif not project.exists(path):
                if named and path not in reached:
                    raise SpecgenError(f"{path} does not exist, and no job uses it")
            elif kind in ("config", "golden"):
                self.unused[path] = kind
            elif named and kind is None and path not in reached:
                reason = "it is not a recipe, a model config, a golden or a shell script"
                if is_for_jet(project, path):
                    reason = "it is older than Megatron-LM's recipe parser, and only JET reads it"
                self.unchecked.append(Unchecked("invalid-shape", path, reason))
        if any(_may_be_build(suite, path) for path in files):
            self.add_jobs_without_build()

    def add_unused(self, paths: Iterable[str]) -> None:
        """Add those of `paths` that are configs or goldens, and that no job uses."""
        for path in sorted(set(paths) - used_files(self.suite)):
            exists = os.path.lexists(self.suite.project.root / path)
            if exists and (kind := kind_of(self.suite, path)) in ("config", "golden"):
                self.unused[path] = kind

    def add_jobs_without_build(self) -> None:
        known = {None, *(build.name for build in self.suite.builds(self.suite.jobs))}
        self.jobs.update(job.id for job in self.suite.jobs if job.text("build") not in known)


def used_files(suite: Suite, jobs: Iterable[Job] | None = None) -> set[str]:
    """The files that the recipes name for `jobs` or all jobs, less those of dropped jobs."""
    dropped = {each.job.id for each in suite.dropped}
    return {path for job, path, _ in stated_files(suite, jobs) if job.id not in dropped}


def unused_files(suite: Suite, on_disk: Iterable[str] | None = None) -> dict[str, Kind]:
    """Find the configs and goldens that no job uses.

    `on_disk` are all the goldens, where the caller has listed them already.
    """
    used = used_files(suite)
    goldens: dict[str, Kind] = dict.fromkeys(on_disk or all_goldens(suite), "golden")
    configs: dict[str, Kind] = dict.fromkeys(all_configs(suite), "config")
    return {path: kind for path, kind in (goldens | configs).items() if path not in used}


def _may_be_build(suite: Suite, path: str) -> bool:
    """Tell whether the file may be a build recipe.

    Of a deleted file, only the name is left to go by.
    """
    recipe = suite.recipes.get(path)
    return bool(recipe.build) if recipe else is_build_name(path)

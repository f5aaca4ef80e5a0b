"""What depends on what: the one map behind the hook and `plan`.

A job's recipe, config, golden, build recipe and entry script are known from its recipe. Every
other file is found by watching what is read for the job (`files.reads`), so a new kind of
dependency needs no entry here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files.reads import ENTRY, Reads, recording
from specgen.recipes.job import Job
from specgen.recipes.record import record_path
from specgen.suite.inventory import is_config, is_golden
from specgen.suite.suite import Suite

RECIPE, CONFIG, GOLDEN, BUILD = "recipe", "config", "golden", "build recipe"
_MOST_LINKS = 40  # in a row, as Linux allows


class Use(NamedTuple):
    path: str
    """The changed file."""
    job: Job
    role: str
    """What the file is to the job: one of the names above, or the role given to `reads.note`."""


class Change:
    """A set of changed files, relative to a project. A file may be added, edited or deleted."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root, self.paths = str(root), list(dict.fromkeys(paths))
        self._changed: dict[str, frozenset[str]] = {}
        for path in self.paths:
            folder, name = os.path.split(self.absolute(path))
            for each in {folder, os.path.realpath(folder)}:
                whole = os.path.join(each, name)
                self._changed[whole] = self._changed.get(whole, frozenset()) | {path}
        self._followed: dict[str, tuple[str, frozenset[str]]] = {}

    def absolute(self, path: str) -> str:
        return os.path.normpath(path if path.startswith("/") else f"{self.root.rstrip('/')}/{path}")

    def reaching(self, path: str) -> frozenset[str]:
        """The changed files that `path` leads through: itself, links, and a submodule above it."""
        return self._follow(self.absolute(path), _MOST_LINKS)[1]

    def _follow(self, path: str, links: int) -> tuple[str, frozenset[str]]:
        """The real path, and the changed files on the way to it."""
        if path not in self._followed:
            folder, _, name = path.rpartition("/")
            real, found = self._follow(folder, links) if folder else ("", frozenset())
            here = f"{real.rstrip('/')}/{name}"
            if here in self._changed:
                found |= self._changed[here]
            self._followed[path] = here, found  # A link that leads back here ends the search.
            if links and os.path.islink(here):
                target = os.path.normpath(os.path.join(real or "/", os.readlink(here)))
                here, further = self._follow(target, links - 1)
                self._followed[path] = here, found | further
        return self._followed[path]

    def read_by(self, reads: Reads, but: Container[str] = ()) -> set[str]:
        """The changed files among `reads`. `but` holds absolute paths to leave out."""
        found = {each for path in reads.paths if path not in but for each in self.reaching(path)}
        for pattern in reads.patterns:
            for whole, paths in self._changed.items():
                if whole.count("/") == pattern.count("/") and fnmatchcase(whole, pattern):
                    found |= paths
        return found


class Dependencies:
    """The jobs that a change affects, those that `drop_invalid` dropped included."""

    def __init__(self, suite: Suite, change: Change, past: Suite | None = None) -> None:
        """Find the jobs. With `past`, a job also depends on the files that it had then."""
        self.suite, self.change = suite, change
        self.uses = list(_stated_uses(suite, change))
        self.test_files = _test_files(suite, change, self.uses)
        """The changed recipes, configs and goldens. Only the jobs in `uses` read them."""
        self.shared: set[str] = set()
        """The changed files that every job may depend on, such as the source of its trainer."""
        if past:
            then = Change(past.project.root, change.paths)
            uses, jobs = list(_stated_uses(past, then)), {job.id: job for job in suite.all_jobs}
            self.test_files |= _test_files(past, then, uses)
            self.uses += (use._replace(job=jobs[use.job.id]) for use in uses if use.job.id in jobs)
        self.uses = list({(use.path, use.job.id, use.role): use for use in self.uses}.values())

    def watch(self, examine: Callable[[Job], object] | None = None) -> None:
        """Add the files that `examine` reads for each job. The default reads the job's script.

        It is slow, so it does nothing if only test files changed, and stops at a shared file.
        """
        if self.test_files.issuperset(self.change.paths):
            return
        stated = {
            self.change.absolute(path)
            for _, path, role in stated_files(self.suite)
            if role != ENTRY
        }
        for job in self.suite.all_jobs:
            with recording() as reads, suppress(SpecgenError):
                if job.id not in self.suite.faults:
                    (examine or self.suite.start)(job)
            for path, role in reads.roles.items():
                self.uses += (Use(changed, job, role) for changed in self.change.reaching(path))
            reads.paths = reads.paths - stated
            self.shared |= self.change.read_by(reads, but=reads.roles) - self.test_files
            if self.shared:
                return


def stated_files(suite: Suite, jobs: Iterable[Job] | None = None) -> Iterator[tuple[Job, str, str]]:
    """Each job with each file that its recipe names, and that file's role."""
    builds = {each.build.name: path for path, each in suite.recipes.items() if each.build}
    for job in suite.all_jobs if jobs is None else jobs:
        files = {RECIPE: job.recipe, BUILD: builds.get(job.text("build") or "")}
        with suppress(SpecgenError):  # `validate` reports a path that cannot be filled.
            job_files = suite.files(job)
            files |= {CONFIG: job_files.config, GOLDEN: job_files.golden, ENTRY: job_files.entry}
        yield from ((job, path, role) for role, path in files.items() if path)
        if job.covered:  # The record says which jobs the recipe has.
            yield job, record_path(job.recipe), RECIPE


def _stated_uses(suite: Suite, change: Change) -> Iterator[Use]:
    reaching = cache(change.reaching)  # Most files are named by several jobs.
    for job, path, role in stated_files(suite):
        if found := reaching(path):
            yield from (Use(changed, job, role) for changed in sorted(found))


def _test_files(suite: Suite, change: Change, uses: Iterable[Use]) -> set[str]:
    """Return the changed recipes, configs and goldens, but no linked folder or submodule."""
    found = {use.path for use in uses if use.role != ENTRY}
    found.update(*map(change.reaching, (*suite.recipes, *suite.broken)))
    found.update(p for p in change.paths if is_config(suite, p) or is_golden(suite, p))
    return {path for path in found if not os.path.isdir(suite.project.root / path)}

"""The commit that disabled each job, found by expanding earlier versions of the recipes.

`git blame` would name the last commit that touched the line, which is often a later reformatting.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.diff.revision import past_suite
from specgen.files import git
from specgen.files.nodes import Document
from specgen.files.text import decode
from specgen.files.yaml import parse_yaml
from specgen.project.settings import FILE_NAMES, detect_preset, load_settings
from specgen.recipes.job import Job
from specgen.recipes.recipe import expand_recipe
from specgen.recipes.record import SUFFIX, record_path
from specgen.suite.suite import Suite


class History(NamedTuple):
    commits: dict[str, git.Commit]
    """By job id."""
    gaps: list[str]
    """Why some jobs have no commit."""


def disabling_commits(suite: Suite, jobs: Sequence[Job]) -> History:
    walk, root, gaps = _Walk(suite, jobs), suite.project.root, []
    try:
        head = git.resolve(root, "HEAD")
        with past_suite(suite, head, {}) as past:
            walk.scopes = past.project.settings.scopes
            if uncommitted := walk.step_back(past.jobs, suite.jobs):
                count = plural(len(uncommitted), "job")
                gaps.append(f"no commit is known for {count}: the change is not committed yet")
        walk.follow(head)
    except SpecgenError as error:
        reason = f"since when and why jobs are disabled is not known: {error.message}"
        return History(walk.commits, [*gaps, reason])
    if walk.pending:
        why = git.DEEPEN if git.is_shallow(root) else "their recipes' history cannot be followed"
        gaps.append(f"no commit is known for {plural(len(walk.pending), 'job')}: {why}")
    return History(walk.commits, gaps)


class _Walk:
    """Goes back along the first parents, for as long as some job is still disabled."""

    def __init__(self, suite: Suite, jobs: Sequence[Job]) -> None:
        self.root, self.scopes = suite.project.root, suite.project.settings.scopes
        self.patterns = [f":(glob){each}" for each in suite.project.settings.recipes]
        self.pending = {job.id: job for job in jobs}
        """Today's id, to the job as it was at the commit that the walk has reached."""
        self.commits: dict[str, git.Commit] = {}
        self._jobs: dict[str, list[Job]] = {}
        """By blob. A recipe with `cover` is not here, because its jobs depend on its record too."""

    def follow(self, start: str) -> None:
        shallow = git.is_shallow(self.root)
        patterns = (*self.patterns, *map(record_path, self.patterns), *FILE_NAMES)
        for commit, edits in git.history(self.root, start, *patterns):
            if not self.pending or (shallow and not commit.parent):
                return
            if self._adds_old_paths(commit, edits):
                self.follow(commit.id)
                return
            recipes = [edit for edit in edits if edit.path not in FILE_NAMES]
            before, after = self._expand(commit, recipes)
            for edit in edits:
                if edit.path in FILE_NAMES and edit.old:
                    self._take_scopes(edit.old)
            self.commits |= dict.fromkeys(self.step_back(before, after), commit)

    def step_back(self, before: Sequence[Job], after: Sequence[Job]) -> list[str]:
        """Undo one change. Returns today's ids of the jobs that this change disabled."""
        old, new = {job.id: job for job in before}, {job.id for job in after}
        gone = [job for job in before if job.id not in new]
        found = []
        for id, job in self.pending.items():
            earlier = [job]
            if job.id in new and job.id not in old:
                earlier = _predecessors(job, gone)
            if earlier and all(self.scopes.is_disabled(each.scope or "") for each in earlier):
                self.pending[id] = earlier[0]
            else:
                found.append(id)
        for id in found:
            del self.pending[id]
        return found

    def _adds_old_paths(self, commit: git.Commit, edits: Sequence[git.Edit]) -> bool:
        """Take in the recipes that this commit moved here from outside the known patterns."""
        added = {edit.path for edit in edits if not edit.old}
        if not (added and commit.parent):
            return False
        moves = git.renames(self.root, [commit.parent, commit.id], "*.yaml", "*.yml")
        sources = {moves[path] for path in added & moves.keys()} - {edit.path for edit in edits}
        further = [f":(literal){path}" for path in sorted(sources)]
        self.patterns += further
        return bool(further)

    def _expand(self, commit: git.Commit, edits: Sequence[git.Edit]) -> tuple[list[Job], list[Job]]:
        """The jobs before and after. A broken version is taken to equal the one that fixed it."""
        recipes = [edit for edit in edits if not edit.path.endswith(SUFFIX)]
        files = [file for edit in recipes for file in (edit.new, edit.old) if file]
        unread = [file for file in files if file.blob not in self._jobs]
        covered = {edit.path.removesuffix(SUFFIX) for edit in edits if edit not in recipes}
        for file, content in zip(unread, git.contents(self.root, unread), strict=True):
            with suppress(SpecgenError):
                recipe = expand_recipe(_parse(content, file.path), self.scopes, {})
                if recipe.cover:
                    covered.add(file.path)
                else:
                    self._jobs[file.blob] = recipe.jobs
        before, after = [], []
        for path, old, new in recipes:
            if path not in covered:
                jobs = self._jobs.get(new.blob, []) if new else []
                after += jobs
                before += self._jobs.setdefault(old.blob, jobs) if old else []
        for path in sorted(covered):
            after += self._covered_jobs(commit.id, path)
            before += self._covered_jobs(commit.parent, path) if commit.parent else []
        return before, after

    def _covered_jobs(self, commit: str, recipe: str) -> list[Job]:
        def read(path: str) -> Document | None:
            with suppress(git.GitError):
                return _parse(git.show(self.root, commit, path), path)
            return None

        with suppress(SpecgenError):
            if document := read(recipe):
                return expand_recipe(document, self.scopes, {}, read).jobs
        return []

    def _take_scopes(self, file: git.Entry) -> None:
        with tempfile.TemporaryDirectory(prefix="specgen-") as folder, suppress(SpecgenError):
            Path(folder, file.path).write_bytes(next(git.contents(self.root, [file])))
            self.scopes = load_settings(Path(folder), detect_preset(self.root)).scopes


def _parse(content: bytes, path: str) -> Document:
    return parse_yaml(decode(content, path), path)


def _predecessors(job: Job, gone: Sequence[Job]) -> list[Job]:
    """The jobs of its test case that the same change removed, and that are most like it."""
    same_case = [
        each for each in gone if (each.test_case or each.name) == (job.test_case or job.name)
    ]

    def likeness(other: Job) -> int:
        keys = ("model", "environment", "scope", "platforms", "tag", *job.variant)
        return sum(other.text(key) == job.text(key) for key in keys)

    best = max(map(likeness, same_case), default=0)
    return [each for each in same_case if likeness(each) == best]

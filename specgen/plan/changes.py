"""Which jobs a set of changed files affects."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from specgen.diff.facts import same_recipe
from specgen.plan.groups import Groups
from specgen.recipes.job import Job
from specgen.suite.suite import Suite


@dataclass
class Affected:
    jobs: dict[str, str] = field(default_factory=dict)
    """Job id to the reason, for jobs whose own files changed."""
    groups: dict[str, str] = field(default_factory=dict)
    """Group name to the first changed path that it claims."""
    unclaimed: list[str] = field(default_factory=list)
    spared: set[str] = field(default_factory=set)
    """The ids of jobs that an edit of their recipe left as they were."""


def affected_by(suite: Suite, groups: Groups, paths: Iterable[str]) -> Affected:
    """Without an earlier revision, a changed recipe affects all of its jobs."""
    return _affected(suite, groups, paths, None)


def affected_since(
    suite: Suite, groups: Groups, revision: str, overrides: Mapping[str, str]
) -> Affected:
    from specgen.diff.revision import UnreadablePast, past_suite
    from specgen.files import git

    root = suite.project.root
    base = git.merge_base(root, revision)
    untracked = git.untracked_files(root)
    paths = [path for path in git.changed_files(root, base) + untracked if not groups.ignores(path)]
    if not paths:
        return Affected()
    try:
        with past_suite(suite, base, overrides) as past:
            affected = _affected(suite, groups, paths, past)
    except UnreadablePast:
        affected = _affected(suite, groups, paths, None)
    # Logs, results and the pipeline being written are untracked, and are no reason to run all.
    litter = set(untracked)
    affected.unclaimed = [path for path in affected.unclaimed if path not in litter]
    return affected


def _affected(suite: Suite, groups: Groups, paths: Iterable[str], past: Suite | None) -> Affected:
    affected = Affected()
    readers = _readers(suite)
    known = readers.keys() | _recipes(suite)
    if past:
        known |= _readers(past).keys() | _recipes(past)
    before = {job.id: job for job in past.jobs} if past else {}
    for path in paths:
        if groups.ignores(path):
            continue
        claiming = [group.name for group in groups.by_name.values() if group.claims(path)]
        for name in claiming:
            affected.groups.setdefault(name, path)
        if not claiming and path not in known:
            affected.unclaimed.append(path)
        for job, role in readers.get(path, ()):
            old = before.get(job.id)
            if role != "recipe" or past is None:
                affected.jobs.setdefault(job.id, f"its {role} {path} changed")
            elif old is None:
                affected.jobs.setdefault(job.id, f"its recipe {path} adds it")
            elif same_recipe(past, old, suite, job):
                affected.spared.add(job.id)
            else:
                affected.jobs.setdefault(job.id, f"its recipe {path} alters it")
    return affected


def _recipes(suite: Suite) -> set[str]:
    """Even one without jobs is accounted for. A build that no job names may be another's base."""
    return {path for path, recipe in suite.recipes.items() if not recipe.build} | set(suite.broken)


def _readers(suite: Suite) -> dict[str, list[tuple[Job, str]]]:
    """Each file that jobs are made from, to those jobs and what it is to them."""
    builds = {each.build.name: path for path, each in suite.recipes.items() if each.build}
    names = _names(str(suite.project.root))
    readers = defaultdict(list)
    for job in (*suite.jobs, *(dropped.job for dropped in suite.dropped)):
        for role, path in _files(suite, job, builds):
            for name in names(path):
                readers[name].append((job, role))
    return dict(readers)


def _files(suite: Suite, job: Job, builds: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    wiring = suite.wiring(job)
    files = {
        "recipe": job.recipe,
        "config": wiring.config,
        "golden": wiring.golden,
        "build recipe": builds.get(job.text("build") or ""),
    }
    return ((role, path) for role, path in files.items() if path)


def _names(root: str) -> Callable[[str], Sequence[str]]:
    """Gives a path, and also its target if links lead there: git reports the target."""

    @cache
    def linked(path: str) -> bool:
        parent = os.path.dirname(path)
        return parent != path and (linked(parent) or os.path.islink(os.path.join(root, path)))

    @cache
    def names(path: str) -> Sequence[str]:
        if not linked(path):
            return (path,)
        return (path, os.path.relpath(os.path.realpath(os.path.join(root, path)), root))

    return names

"""The disabled jobs, the test cases that run nowhere, and the configs that are copies."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specgen.audit.history import History, disabling_commits
from specgen.audit.images import OldGolden, older_than_image
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.files.git import Commit
from specgen.recipes.job import Job
from specgen.suite.inventory import Usage, all_configs
from specgen.suite.suite import Suite


class Disabled(NamedTuple):
    job: Job
    commit: Commit | None


class Idle(NamedTuple):
    """A test case that no enabled job runs."""

    name: str
    path: str
    """Its model config, or else its recipe."""
    reason: str


class Audit(NamedTuple):
    jobs: int
    disabled: list[Disabled]
    """Those that have been disabled longest come first."""
    idle: list[Idle]
    identical: list[list[str]]
    old_goldens: list[OldGolden]
    unchecked: list[str]
    """What the audit could not find out, and why."""


def audit(suite: Suite) -> Audit:
    """Raises if a recipe is broken, because its test cases would seem to run nowhere."""
    usage = Usage(suite)
    jobs = [job for job in suite.jobs if job.disabled]
    history = disabling_commits(suite, jobs) if jobs else History({}, [])
    disabled = [Disabled(job, history.commits.get(job.id)) for job in jobs]
    disabled.sort(key=lambda each: (0, each.commit.date, each.commit.id) if each.commit else (1,))
    used = {path for job in suite.jobs if (path := suite.files(job).config)}
    configs = sorted(used.union(all_configs(suite)))
    identical, unreadable = _identical(suite, configs)
    idle = sorted(_idle(suite, usage, configs))
    old, unknown = older_than_image(suite)
    unchecked = history.gaps + unreadable + unknown
    return Audit(len(suite.jobs), disabled, idle, identical, old, unchecked)


def _idle(suite: Suite, usage: Usage, configs: Sequence[str]) -> Iterator[Idle]:
    cases: dict[tuple[str | None, str], list[Job]] = {}
    for job in (*suite.jobs, *(each.job for each in suite.dropped)):
        cases.setdefault((job.model, job.test_case or job.name), []).append(job)
    dropped = {each.job.id for each in suite.dropped}
    for (model, name), jobs in cases.items():
        left = [job for job in jobs if job.id not in dropped]
        if all(job.disabled for job in left):
            scopes = listing(sorted({job.scope or "" for job in left}))
            reason = f"only in {scopes}" if left else "`drop_invalid` drops all its jobs"
            path = suite.files(jobs[0]).config or jobs[0].recipe
            yield Idle(f"{model}/{name}" if model else name, path, reason)
    for path in filter(usage.is_orphan_config, configs):
        yield Idle(
            posixpath.dirname(path) if path.endswith("/model_config.yaml") else path,
            path,
            "no recipe names it",
        )


def _identical(suite: Suite, configs: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """Comments, layout and the order of keys make no difference."""
    by_content: dict[str, list[str]] = {}
    unreadable = []
    for path in configs:
        try:
            data = suite.read_config(path).root.data
        except SpecgenError as error:
            unreadable.append(f"{path} is not compared with the other configs: {error.message}")
        else:
            by_content.setdefault(json.dumps(data, sort_keys=True), []).append(path)
    return [paths for paths in by_content.values() if len(paths) > 1], unreadable

"""The test cases that were renamed. A test case is followed by its model config."""

from __future__ import annotations

import os

from specgen.core.grouping import grouped
from specgen.files import git
from specgen.recipes.job import Job
from specgen.suite.suite import Suite


def moved_jobs(past: Suite, present: Suite, commit: str) -> dict[str, str]:
    """The id of each job of a renamed test case, old or new, to the old path of its config."""
    gone, come = _unmatched(past, present), _unmatched(present, past)
    if not (gone and come):
        return {}
    suffixes = {os.path.splitext(path)[1] for path in (*gone, *come)}
    old_paths = git.renames(present.project.root, [commit], *(f"*{each}" for each in suffixes))
    # git cannot see a move until the new file is added, but an equal text shows it too.
    by_text = {
        _text(past, jobs[0]): path
        for path, jobs in gone.items()
        if not present.project.exists(path)
    }
    moved: dict[str, str] = {}
    for path, jobs in come.items():
        old = old_paths.get(path)
        if old is None and not past.project.exists(path) and (text := _text(present, jobs[0])):
            old = by_text.get(text)
        if old in gone:
            moved |= {job.id: old for job in (*gone[old], *jobs)}
    return moved


def _unmatched(suite: Suite, other: Suite) -> dict[str, list[Job]]:
    """By config, the jobs whose ids the other suite lacks."""
    ids = {job.id for job in other.jobs}
    configs = ((suite.files(job).config, job) for job in suite.jobs if job.id not in ids)
    return grouped((config, job) for config, job in configs if config)


def _text(suite: Suite, job: Job) -> str | None:
    config = suite.readable_config(job)
    return config.document.text if config else None

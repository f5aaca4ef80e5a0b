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
    patterns = {"*" + os.path.splitext(path)[1] for path in (*gone, *come)}
    moves = git.moves(present.project.root, commit, *patterns).items()
    return {
        job.id: old
        for new, old in moves
        if new in come and old in gone
        for job in (*gone[old], *come[new])
    }


def _unmatched(suite: Suite, other: Suite) -> dict[str, list[Job]]:
    """By config, the jobs whose ids the other suite lacks."""
    ids = {job.id for job in other.jobs}
    configs = ((suite.files(job).config, job) for job in suite.jobs if job.id not in ids)
    return grouped((config, job) for config, job in configs if config)

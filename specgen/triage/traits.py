"""Finds what failed jobs have in common and passing jobs lack."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from specgen.core.diagnostics import SpecgenError
from specgen.recipes.job import Job
from specgen.suite.suite import Suite

_MOST = 3
"""More traits than this that all fit point at none of them."""


def shared_traits(suite: Suite, failed: Sequence[Job], passed: Sequence[Job]) -> list[str]:
    """Return the few flags, variables or axes that every failed job has and no passing one."""
    if len(failed) < 2 or not passed:
        return []
    shared = set.intersection(*(_traits(suite, job) for job in failed))
    for job in passed:
        shared -= _traits(suite, job) if shared else set()
    # Where no passing job has the flag at all, its value adds nothing.
    named = {each for each in shared if " " not in each or each.partition(" ")[0] not in shared}
    if len(named) > _MOST:
        named = {each for each in named if each.startswith(("platform ", "environment "))}
    return sorted(named)


def _traits(suite: Suite, job: Job) -> set[str]:
    axes = {"platform": job.platform, "environment": job.environment, "model": job.model}
    axes |= {key: job.text(key) for key in ("nodes", *job.variant) if key != "args"}
    traits = {f"{name} {value}" for name, value in axes.items() if value is not None}
    with suppress(SpecgenError):
        if config := suite.config(job):
            for flag, setting in suite.arguments(job).items():
                traits |= {flag, " ".join((flag, *setting.words))}
            traits |= {f"{name}={' '.join(each.words)}" for name, each in config.env.items()}
            traits |= {f"TEST_TYPE {config.test_type}"} if config.test_type else set()
    return traits

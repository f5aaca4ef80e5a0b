"""What a job is compared with: its golden, only its own second run, or nothing."""

from __future__ import annotations

from specgen.recipes.job import Job
from specgen.suite.suite import Suite

_SMOKE_SCOPE = "L0-smoke"


def always_lightweight(suite: Suite, job: Job) -> bool:
    """Megatron-LM's CI starts its smoke tests in lightweight mode."""
    return suite.project.settings.driver and job.scope == _SMOKE_SCOPE


def not_compared(suite: Suite, job: Job) -> str | None:
    """Why the job's results are not compared at all. None if they are."""
    config = suite.config(job)
    if suite.wiring(job).golden is None:
        return "it has no golden" if config else "it has no model config"
    if always_lightweight(suite, job):
        return f"{_SMOKE_SCOPE} jobs run in lightweight mode"
    return config.not_compared if config else None


def reads_golden(suite: Suite, job: Job) -> bool:
    """Up to Megatron Core 0.10, a resume test compares only its two runs with each other."""
    config, driver = suite.config(job), suite.driver
    if config and config.resumes and driver and not driver.nested:
        return False
    return not_compared(suite, job) is None

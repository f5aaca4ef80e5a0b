"""What a job is compared with: its golden, only its own second run, or nothing."""

from __future__ import annotations

from specgen.files.nodes import elements
from specgen.recipes.job import Job
from specgen.recipes.model_config import NotCompared
from specgen.suite.suite import Suite


def not_compared(suite: Suite, job: Job) -> str | None:
    """Why the job's results are not compared at all. None if they are."""
    config = suite.config(job)
    if suite.files(job).golden is None:
        return "it has no golden" if config else "it has no model config"
    if suite.harness.is_lightweight(job):
        return f"{job.scope} jobs run in lightweight mode"
    return config.not_compared.value if config and config.not_compared else None


def has_checks(suite: Suite, job: Job) -> bool:
    """Tell whether METRIC_CHECKS judge the job. They do not if its run is cut short."""
    config = suite.config(job)
    if not config or config.not_compared is NotCompared.LIGHTWEIGHT:
        return False
    node = config.root.get("METRIC_CHECKS")
    return bool(elements(node)) and not suite.harness.is_lightweight(job)


def compares_nothing(suite: Suite, job: Job) -> str | None:
    """Why the job passes whatever it computes. None if something judges its results.

    A job that has no config and starts no known trainer, such as a unit test, judges itself.
    """
    config = suite.config(job)
    if config is None and not suite.start(job).commands:
        return None
    if config and config.not_compared is NotCompared.CHECKPOINTS:
        return not_compared(suite, job) if suite.harness.is_lightweight(job) else None
    return None if has_checks(suite, job) else not_compared(suite, job)


def reads_golden(suite: Suite, job: Job) -> bool:
    config = suite.config(job)
    if config and suite.harness.compares_only_runs(config):
        return False
    return not_compared(suite, job) is None

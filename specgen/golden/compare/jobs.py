"""Compares jobs with their goldens."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.golden.compare.bounds import declared_checks, with_checks
from specgen.golden.compare.checks import checks_for, compare
from specgen.golden.compare.needs import has_checks, not_compared, reads_golden
from specgen.golden.compare.verdict import (
    Checks,
    Comparison,
    Sides,
    cannot_compare,
    conclude,
    failure,
)
from specgen.golden.locate.outputs import Output, job_crash, log_patterns
from specgen.recipes.job import Job
from specgen.recipes.model_config import script_last_step
from specgen.results.errors.cause import Cause
from specgen.results.folder import JobStatus
from specgen.results.values import NoResults, Values, read_golden
from specgen.suite.suite import Suite


class JobReport(NamedTuple):
    """One job, as every report shows it."""

    id: str
    name: str
    status: str
    """passed, failed, timeout, skipped or cancelled."""
    reason: str = ""
    comparison: Comparison | None = None
    seconds: float | None = None
    log: str | None = None
    """Relative to the report."""
    allow_failure: bool = False
    golden: str | None = None
    job_failed: bool = False
    """The job itself went wrong, so `reason` says more than its metrics do."""
    ended: JobStatus | None = None
    """What `specgen run` recorded. A CI artifact has nothing."""
    cause: Cause | None = None
    logs: str | None = None
    """The folder of the logs that were searched for a cause."""

    @property
    def failed(self) -> bool:
        return self.status not in ("passed", "skipped")


def golden_read(suite: Suite, job: Job) -> str | None:
    """The path that a report names."""
    try:
        return suite.files(job).golden if reads_golden(suite, job) else None
    except SpecgenError:
        return None


def run_length(suite: Suite, job: Job) -> int | None:
    """The last step that the job's config states, or else its script."""
    if (stated := suite.last_step(job)) or suite.harness.reads_config:
        return stated
    return script_last_step(suite.script(job) or "")


def job_checks(
    suite: Suite,
    job: Job,
    golden: Values | None,
    policy: str = "strict",
    metrics: Sequence[str] = (),
) -> Checks:
    settings, config = suite.project.settings, suite.config(job)
    checks = checks_for(settings, config, golden, metrics=metrics, policy=policy)
    return checks._replace(last_step=run_length(suite, job), platform=job.platform)


def job_output(suite: Suite, job: Job, folder: Path, shown: str = "") -> Output:
    config = suite.config(job)
    golden_name = os.path.basename(suite.files(job).golden or "")
    resumes = bool(config and config.resumes)
    shown = shown or suite.project.relative(folder)
    return Output(folder, shown, golden_name, job.text("results"), resumes, log_patterns(config))


def compare_job(
    suite: Suite, job: Job, output: Path, policy: str = "strict", shown: str = ""
) -> Comparison:
    """Compare a job's results. A file that cannot be read is a failure, and does not raise.

    The verdict is "skipped" for a job that is not meant to compare anything.
    """
    try:
        why = not_compared(suite, job)
        checks = declared_checks(suite.config(job)) if has_checks(suite, job) else []
        if why and not checks:
            return not_comparing(output, why)
        results = job_output(suite, job, output, shown)
        try:
            run = results.read()
        except NoResults as error:
            return Comparison("fail", f"no results: {error.one_line()}")
        comparison = None if why else _against_golden(suite, job, run, results, policy)
        return with_checks(comparison, run, checks, run_length(suite, job))
    except SpecgenError as error:
        return cannot_compare(error.one_line())


def not_comparing(output: Path, why: str) -> Comparison:
    """The verdict on a job that compares nothing. Its log can still show that it crashed."""
    if crash := job_crash(output):
        return conclude([failure("run", crash.kind, crash.reason)])
    return Comparison("skipped", f"compares nothing, because {why}")


def _against_golden(suite: Suite, job: Job, run: Values, output: Output, policy: str) -> Comparison:
    if not reads_golden(suite, job):
        return _compare_runs(run, output, job_checks(suite, job, None, policy))
    path = suite.files(job).golden or ""
    if not suite.project.exists(path):
        reason = f"the golden {path} does not exist; `specgen golden update` records it"
        if has_checks(suite, job):
            reason += ", and with `METRICS: []` the test needs none"
        return cannot_compare(reason)
    golden = read_golden(suite.project.root / path, path)
    return compare_output(golden, run, output, job_checks(suite, job, golden, policy))


def _compare_runs(first: Values, output: Output, checks: Checks) -> Comparison:
    """Compare the loss of the two runs of a resume test that has no golden."""
    loss = {name: each for name, each in checks.tolerances.items() if name == "lm loss"}
    sides = Sides("the first run", refreshable=False)
    checks = checks._replace(tolerances=loss or checks.tolerances, sides=sides)
    both = compare_output(first, first, output, checks)
    told = [each for each in both.metrics if each.resumed or each.blocks]
    return conclude(told, both.notes) if told else both


def compare_output(golden: Values, run: Values, output: Output, checks: Checks) -> Comparison:
    """The run against its golden and, in a resume test, the second run against the first."""
    try:
        second = output.read(2) if output.resumes else None
    except SpecgenError as error:
        first = compare(golden, run, checks)
        lacking = failure("resume", "incomplete", error.one_line())
        return conclude([*first.metrics, lacking], first.notes) if first.metrics else first
    return compare(golden, run, checks, second)

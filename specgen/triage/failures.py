"""Reduces the report of each failed job to a cause that other jobs can share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.verdict import CANNOT_COMPARE, MetricResult, percent
from specgen.golden.locate.provenance import LIGHTWEIGHT, NOT_ENDED
from specgen.golden.locate.repeats import CRASHED, UNFINISHED
from specgen.recipes.job import Job
from specgen.results.errors.forms import signature
from specgen.suite.suite import Suite

KINDS = (
    *("crash", "out-of-memory", "timeout", "nan", "regression", "out-of-bounds", "incomplete"),
    *("uncomparable", "flaky", "improvement", "drift", "no-golden", "infrastructure"),
    *("cancelled", "missing"),
)
"""In the order in which they are shown: first what needs a person, last what needs a command."""
_RUNS_TO_BE_BROKEN = 3


class FailedJob(NamedTuple):
    job: Job
    report: JobReport
    results: Path
    kind: str
    cause: str
    key: str = ""
    """Equal for the failures of one kind that have one cause."""
    failed: int = 1
    runs: int = 1
    """In how many of the results the job ran."""
    may_be_broken: bool = False
    """It has failed ever since its first failure, but too seldom to rule out chance."""

    @property
    def metrics(self) -> list[MetricResult]:
        return self.report.comparison.failures if self.report.comparison else []


def failure(suite: Suite, job: Job, report: JobReport, results: Path) -> FailedJob | None:
    """Return a job's failure. None if it passed or compares nothing, and its logs show no crash."""
    was_cut_short = report.reason == LIGHTWEIGHT and not report.job_failed
    if was_cut_short or not (report.failed or report.cause):
        return None
    return FailedJob(job, report, results, *_described(suite, job, report))


def _described(suite: Suite, job: Job, report: JobReport) -> tuple[str, str, str]:
    """Return the kind, the cause and the key."""
    ended, comparison = report.ended, report.comparison
    if cause := report.cause:
        own_folder = f"/{job.test_case or job.name}/"
        return cause.kind, cause.text, cause._replace(text=cause.text.replace(own_folder, "/")).key
    if ended and ended.status in ("skipped", "cancelled"):
        cause_text = f"the job was {ended.status}: {ended.reason}".removesuffix(": ")
        return "missing" if ended.status == "skipped" else "cancelled", cause_text, ended.reason
    if ended and not ended.completed:
        return "crash", f"{ended.reason}, and no log holds an error", ended.reason
    if report.reason == NOT_ENDED:
        return "cancelled", NOT_ENDED, ""
    if report.reason == CRASHED:
        return "crash", "training exited with an error, and no log holds it", ""
    if report.reason == UNFINISHED:
        return "timeout", f"{UNFINISHED}, and no log holds an error", ""
    if "no results" in report.reason:
        if ended:
            return "incomplete", "the job succeeded and left no results", ""
        if report.logs:
            return "crash", "the job left no values, and no log holds an error", ""
        return "missing", "there are no results and no logs", ""
    if comparison and comparison.failures:
        return _of_metric(comparison.failures[0])
    if report.golden and report.golden in report.reason and not suite.project.exists(report.golden):
        return "no-golden", "the golden does not exist", ""
    reason = report.reason.removeprefix(CANNOT_COMPARE)
    anonymous = reason.replace(job.id, "").replace(job.test_case or job.name, "")
    return "uncomparable", reason, signature(anonymous)


def _of_metric(metric: MetricResult) -> tuple[str, str, str]:
    kind = metric.kind or "uncomparable"
    if kind == "drift" and not metric.resumed:  # One command fixes all drift.
        return kind, f"{metric.label}: {metric.reason}", ""
    reason = metric.reason.removeprefix(f"{kind}: ").removeprefix(CANNOT_COMPARE)
    reason = reason.removeprefix("incomplete run: ")
    if kind in ("regression", "improvement") and metric.worst and metric.worst.relative:
        reason += f", by up to {percent(metric.worst.relative)}"
    key = signature(reason) if kind in ("incomplete", "uncomparable") else metric.label
    return "regression" if kind == "drift" else kind, f"{metric.label}: {reason}", key


def over_runs(runs: Sequence[tuple[JobReport, FailedJob | None]]) -> FailedJob | None:
    """Judge a job by its reports and failures in several results, the oldest first."""
    ran = [each for each in runs if not (each[1] and each[1].kind in ("missing", "cancelled"))]
    ran = [(report, failed) for report, failed in ran if failed or report.status == "passed"]
    # A machine's fault says nothing about the job.
    judged = [each for each in ran if not (each[1] and each[1].kind == "infrastructure")]
    failures = [failed for _, failed in judged if failed]
    if not failures:
        return (ran or runs)[-1][1]
    last = failures[-1]._replace(failed=len(failures), runs=len(judged))
    outcomes = [failed is not None for _, failed in judged]
    sources = [
        {r.ended.source for r, f in judged if r.ended and bool(f) == side} for side in (0, 1)
    ]
    same_code = bool((sources[0] & sources[1]) - {""})
    other_code = all(each - {""} for each in sources) and not same_code
    if all(outcomes):
        return last
    if outcomes == sorted(outcomes) and not same_code:
        if other_code or len(failures) >= _RUNS_TO_BE_BROKEN:
            return last  # A change broke it.
        last = last._replace(may_be_broken=True)
    elif outcomes == sorted(outcomes, reverse=True) and other_code:
        return None  # A change fixed it.
    return last._replace(kind="flaky", key=f"{last.kind} {last.key} {last.may_be_broken}")

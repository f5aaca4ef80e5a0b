"""Compares the selected jobs with what a results folder holds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.golden.compare.causes import with_cause
from specgen.golden.compare.jobs import JobReport, compare_job, golden_read
from specgen.golden.compare.needs import has_checks, not_compared
from specgen.golden.compare.verdict import Comparison, cannot_compare
from specgen.golden.locate.provenance import LIGHTWEIGHT, artifact_crash, ran_lightweight
from specgen.golden.locate.results import ResultsFolder, UnusedResult
from specgen.golden.locate.zips import Zips
from specgen.recipes.job import Job
from specgen.results.folder import JobStatus
from specgen.suite.suite import Suite

_STATUSES = {"pass": "passed", "fail": "failed", "skipped": "skipped"}


def compare_selection(
    suite: Suite, jobs: Sequence[Job], folder: Path, policy: str, *, only_with_results: bool
) -> tuple[list[JobReport], list[UnusedResult]]:
    """Compare each job with its results. An unreadable zip is reported like a failed job."""
    with Zips() as zips:
        results = ResultsFolder(folder, suite, jobs, zips)
        reports = [
            _report(suite, job, results, policy)
            for job in jobs
            if not only_with_results or _has_run(job, results)
        ]
        unused = results.unused()
    unreadable = [
        JobReport(each.path, each.path, "failed", f"cannot compare: {each.reason}")
        for each in unused
        if each.unreadable
    ]
    return [*reports, *unreadable], unused


def _has_run(job: Job, results: ResultsFolder) -> bool:
    """Tell whether the job has run, which includes a crash that left no values."""
    try:
        found = results.find(job)
    except SpecgenError:
        return True
    if found and found.absent:
        results.leave_unused(job, found.fault)
    return not found.absent if found else results.may_have_crashed(job)


def _report(suite: Suite, job: Job, results: ResultsFolder, policy: str) -> JobReport:
    try:
        comparison, status = _compare_found(suite, job, results, policy)
    except SpecgenError as error:
        comparison, status = cannot_compare(error.one_line()), None
    report = JobReport(
        job.id,
        job.name,
        _STATUSES[comparison.verdict],
        comparison.reason,
        comparison,
        seconds=status.seconds if status else None,
        allow_failure=job.allow_failure,
        golden=golden_read(suite, job),
        job_failed=comparison.verdict == "fail" and status is not None and not status.completed,
    )
    return with_cause(report, status, results.log_folders(job), results.shown)


def _compare_found(
    suite: Suite, job: Job, results: ResultsFolder, policy: str
) -> tuple[Comparison, JobStatus | None]:
    if not_compared(suite, job) and not has_checks(suite, job):
        own = results.own(job)
        if own and not own.absent and not (own.status and own.status.completed) and own.fault:
            return Comparison("fail", own.fault), own.status
        crashes = [artifact_crash(suite, job, f) for f in ([] if own else results.log_folders(job))]
        if any(crashes) and crashes.count("") < results.namesakes(job):
            notes = ("the artifact may be another platform's",) if "" in crashes else ()
            return Comparison("fail", next(filter(None, crashes)), notes=notes), None
        output = own.output if own and not own.absent else results.path
        return compare_job(suite, job, output, policy), own.status if own else None
    if (found := results.find(job)) is None:
        folders = results.log_folders(job)
        if folders and all(ran_lightweight(suite, job, folder) for folder in folders):
            return Comparison("fail", LIGHTWEIGHT), None
        return Comparison("fail", f"no results: {results.path} has none for this job"), None
    if found.invalid:
        return Comparison("fail", found.invalid), (
            found.status if found.invalid == LIGHTWEIGHT else None  # It may have crashed too.
        )
    comparison = compare_job(suite, job, found.output, policy, found.shown)
    if reason := found.fault:
        if comparison.verdict == "fail" and comparison.metrics:
            reason += f"; {comparison.reason}"
        comparison = comparison._replace(verdict="fail", reason=reason)
    all_notes = (*comparison.notes, *filter(None, [found.note]))
    return comparison._replace(notes=all_notes), found.status

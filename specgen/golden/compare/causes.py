"""Adds to the report of a job that died what its logs say about why."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from specgen.files.secrets import Secrets
from specgen.golden.compare.jobs import JobReport
from specgen.golden.locate.repeats import CRASHED, UNFINISHED
from specgen.results.errors.cause import Cause, first_error, job_logs
from specgen.results.errors.forms import Weight, classify
from specgen.results.folder import JobStatus

_NO_RESULTS = "no results: "


def with_cause(
    report: JobReport,
    ended: JobStatus | None,
    folders: Sequence[Path],
    shown: Callable[[Path], str],
    secrets: Secrets | None = None,
) -> JobReport:
    """Add the first error in the logs under `folders`. The verdict stays as it is."""
    report = report._replace(ended=ended)
    if not _may_have_died(report, ended):
        return report
    logs = [log for folder in folders for log in job_logs(folder)]
    cause = _agreed(first_error(logs, shown, secrets), ended)
    if logs:
        report = report._replace(logs=shown(folders[0]))
    # Without a failure to explain, only an error that is sure to have ended the job counts.
    died = report.comparison is not None and report.comparison.kind == "incomplete"
    succeeded = ended.completed if ended else not report.failed
    if cause is None or (succeeded and not (cause.certain if died else cause.proven)):
        return report
    said = f"{'first error' if cause.certain else 'possible cause'}: {cause}"
    crashed = report.reason.startswith(_NO_RESULTS) and ended is None
    reason = f"the job left no values; {said}" if crashed else f"{report.reason}; {said}"
    if not cause.log:  # The status is the cause, and the reason has it already.
        reason = report.reason
    comparison = report.comparison and report.comparison._replace(reason=reason)
    return report._replace(
        reason=reason, comparison=comparison, cause=cause, job_failed=report.failed
    )


def _may_have_died(report: JobReport, ended: JobStatus | None) -> bool:
    if ended and not ended.completed:
        return ended.status in ("failed", "timeout")
    if not report.failed:
        return False
    kind = report.comparison and report.comparison.kind
    died = any(words in report.reason for words in (_NO_RESULTS, CRASHED, UNFINISHED))
    return died or kind in ("incomplete", "nan")


def _agreed(logged: Cause | None, ended: JobStatus | None) -> Cause | None:
    """Prefer what specgen or Slurm saw to an error that the job may have survived."""
    if ended is None or ended.completed:
        return logged
    kind = "timeout" if ended.status == "timeout" else classify(ended.reason, Weight.FATAL)[0]
    if kind == "crash" or (logged and logged.proven and kind == "timeout"):
        return logged
    return Cause(kind, "the job reached its time limit" if kind == "timeout" else ended.reason)

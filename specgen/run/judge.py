"""A job that has ended, judged against its golden."""

from __future__ import annotations

from specgen.golden.compare.causes import with_cause
from specgen.golden.compare.jobs import JobReport, compare_job, golden_read, not_comparing
from specgen.golden.compare.verdict import SHIFTS, Comparison
from specgen.golden.locate.provenance import artifact_crash, reached_comparison
from specgen.results.folder import JobStatus
from specgen.run.task import Task
from specgen.suite.suite import Suite


class Judge:
    def __init__(self, suite: Suite, *, lightweight: bool) -> None:
        self._suite, self._lightweight = suite, lightweight
        self._comparisons: dict[str, Comparison] = {}

    def verdict(self, task: Task, status: JobStatus) -> JobStatus:
        """Compare a job that has ended with `status`. That can fail a job, but never pass one."""
        self._comparisons.pop(task.job.id, None)
        if status.status == "passed":
            comparison = self._comparisons[task.job.id] = self._compare(task)
            if comparison.verdict == "fail":
                status = status._replace(status="failed", failed_stage="comparison")
            return status._replace(reason=_reason(comparison))
        if reached_comparison(self._suite, task.job, task.output, status):
            comparison = self._compare(task)
            if self._only_differs(task, comparison):
                self._comparisons[task.job.id] = comparison
                reason = f"{status.reason}; {_reason(comparison)}"
                return status._replace(reason=reason, failed_stage="comparison")
        elif status.status == "failed" and self._suite.harness.comparer:
            # The status keeps it, because an upload leaves out the hidden folder that shows it.
            crash = artifact_crash(self._suite, task.job, task.output)
            return status._replace(reason="; ".join(filter(None, (status.reason, crash))))
        return status

    def again(self, task: Task, status: JobStatus) -> JobStatus:
        """The verdict of today's golden on an earlier run's results."""
        if not status.completed:
            return status
        ran = status._replace(status="failed" if status.exit_code else "passed", failed_stage=None)
        now = self.verdict(task, ran)
        return status if now.status == status.status else now

    def lacks_golden(self, task: Task) -> bool:
        golden = None if self._lightweight else golden_read(self._suite, task.job)
        return golden is not None and not self._suite.project.exists(golden)

    def needs_refresh(self, task: Task) -> bool:
        comparison = self._comparisons.get(task.job.id)
        if comparison is None or not self._only_differs(task, comparison):
            return False
        # No golden fixes a resumed run that leaves the first.
        failed = comparison.failures
        return not failed or not all(metric.resumed for metric in failed)

    def _only_differs(self, task: Task, comparison: Comparison) -> bool:
        return comparison.kind in SHIFTS or (
            comparison.kind is not None and self.lacks_golden(task)
        )

    def report(self, task: Task, status: JobStatus) -> JobReport:
        comparison = self._comparisons.get(status.id)
        compared = comparison is not None and comparison.verdict != "skipped"
        report = JobReport(
            status.id,
            status.name,
            status.status,
            status.reason,
            comparison,
            status.seconds,
            status.log,
            status.allow_failure,
            golden_read(self._suite, task.job) if compared else None,
        )
        return with_cause(report, status, [task.folder], self._suite.project.relative, task.secrets)

    def _compare(self, task: Task) -> Comparison:
        if self._lightweight:
            return not_comparing(task.output, "of --lightweight")
        return compare_job(self._suite, task.job, task.output)


def _reason(comparison: Comparison) -> str:
    """Return the reason with the first step at fault, for one line of JSON or JUnit."""
    details = next((metric.details() for metric in comparison.failures), [])
    return "; ".join([comparison.reason, *details[:1], *comparison.notes])

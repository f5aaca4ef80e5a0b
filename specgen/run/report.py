"""A run that has ended, for people and for CI."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from specgen.core.wording import duration, printable
from specgen.files.write import write_file
from specgen.golden.compare.jobs import JobReport
from specgen.golden.report import comparison
from specgen.golden.report.html import html_page
from specgen.output.blocks import Block, Paragraph, Section, Styled, Table, as_text
from specgen.output.junit import junit_xml
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint, plain
from specgen.results.folder import JUNIT_FILE, REPORT_FILE, JobStatus
from specgen.run.logs import tail

COLOURS = {
    "passed": "green",
    "failed": "red",
    "timeout": "red",
    "skipped": "yellow",
    "cancelled": "yellow",
}
_TAIL_LINES, _JUNIT_LINES = 15, 100


def label(status: JobStatus) -> str:
    allowed = status.allow_failure and status.status not in ("passed", "skipped")
    if status.flaky:
        return f"{status.status} (flaky)"
    return f"{status.status} (allowed)" if allowed else status.status


def summary_text(
    out: Path, statuses: Sequence[JobStatus], reports: Sequence[JobReport], paint: Paint
) -> str:
    """Failures in full, then a row per job, so that the end of a CI log has the overview."""
    lines = []
    for job in reports:
        if job.status in ("failed", "timeout"):
            lines.append(paint(f"{job.id}: {comparison.label(job)}", "red"))
            lines += [f"  {line}" for line in _failure_lines(out, job, paint, _TAIL_LINES)]
            lines.append("")
    totals = Paragraph(_totals(statuses, reports), "bold")
    return "\n".join([*lines, as_text([_table(statuses, _remark), totals], paint)])


def summary_markdown(statuses: Sequence[JobStatus], reports: Sequence[JobReport]) -> str:
    """Print the summary. Failures come first, because a long table is cut."""
    ordered = sorted(statuses, key=lambda status: not status.blocks)
    reasons = {job.id: job.reason for job in reports}
    blocks: list[Block] = [_table(ordered, lambda status: reasons[status.id])]
    if all(status.status == "skipped" for status in statuses):
        blocks.insert(0, Paragraph("Every job was skipped, so nothing was tested.", "bold"))
    return as_markdown([Section(_totals(statuses, reports), blocks)])


def _table(statuses: Sequence[JobStatus], note: Callable[[JobStatus], str]) -> Table:
    rows: list[list[str | Styled]] = []
    for each in statuses:
        seconds = "" if each.seconds is None else duration(each.seconds)
        rows.append([Styled(label(each), COLOURS[each.status]), seconds, each.id, note(each)])
    return Table(("Status", "Time", "Job", "Note"), rows, ("Time",))


def _totals(statuses: Sequence[JobStatus], reports: Sequence[JobReport]) -> str:
    totals, flaky = comparison.summary(reports), sum(status.flaky for status in statuses)
    return f"{totals}; {flaky:,} flaky" if flaky else totals


def _remark(status: JobStatus) -> str:
    """Return a job's note. That of a failure is short, as it is in full above the table."""
    return status.reason.partition("; ")[0] if status.failed_stage else status.reason


def _failure_lines(out: Path, job: JobReport, paint: Paint, count: int) -> list[str]:
    compared = job.comparison and any(metric.blocks for metric in job.comparison.metrics)
    if job.comparison and compared:
        lines = comparison.comparison_lines(job.comparison, paint, all_metrics=False)
        count //= 3  # The numbers say more than the log does.
    else:
        lines = [printable(job.reason)]
    cause, bar = job.cause, paint("|", "dim")
    if cause and cause.log:
        if compared:
            lines.append(printable(str(cause)))
        lines.append(paint(printable(f"log: {cause.log}"), "dim"))
        lines += [f"{bar} {printable(call)}" for call in cause.calls]
    # The end of the log is shown where no error is known, and in JUnit, which has the room.
    if job.log and (count == _JUNIT_LINES or not (cause and cause.log and cause.certain)):
        lines.append(paint(printable(f"log: {out / job.log}"), "dim"))
        lines += [f"{bar} {line}" for line in tail(out / job.log, count)]
    return lines


def write_reports(out: Path, reports: Sequence[JobReport]) -> None:
    cases = [comparison.junit_case(job, _details(out, job)) for job in reports]
    write_file(out / JUNIT_FILE, junit_xml("specgen run", cases))
    write_file(out / REPORT_FILE, html_page(reports, "Test run"))


def _details(out: Path, job: JobReport) -> str:
    if job.failed:
        return "\n".join(_failure_lines(out, job, plain, _JUNIT_LINES))
    return comparison.passed_text(job) if job.status == "passed" else ""

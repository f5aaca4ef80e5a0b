"""The HTML page of a comparison or a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from specgen.core.wording import duration
from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.verdict import SHIFTS, MetricResult, percent
from specgen.golden.report.comparison import failures_first, label, summary
from specgen.golden.report.page import Figure, Page, PageEntry, Tone, render_page

_TONES: Mapping[str, Tone] = {"pass": "pass", "fail": "fail", "skipped": "warn"}


def html_page(jobs: Sequence[JobReport], title: str = "Golden values") -> str:
    """Write the page. A job without a comparison, such as a timeout, shows its reason."""
    ordered = failures_first(jobs)
    groups = [
        ("Failed", [_entry(job, "fail") for job in ordered if job.failed]),
        ("Skipped", [_entry(job, "warn") for job in ordered if job.status == "skipped"]),
        ("Passed", [_entry(job, "pass") for job in ordered if job.status == "passed"]),
    ]
    caption = "The largest error of each metric."
    return render_page(Page(title, summary(jobs), groups, ("golden", "actual"), caption))


def _entry(job: JobReport, tone: Tone) -> PageEntry:
    seconds = None if job.seconds is None else duration(job.seconds)
    about = list(filter(None, (job.name, seconds, job.golden)))
    entry = PageEntry(job.id, tone, label(job), job.reason, about, log=job.log)
    if job.comparison is None:
        return entry
    metrics = sorted(job.comparison.metrics, key=lambda metric: not metric.blocks)
    notes = [f"Note: {note}" for note in job.comparison.notes]
    return entry._replace(notes=notes, figures=list(map(_figure, metrics)))


def _figure(metric: MetricResult) -> Figure:
    tone: Tone = "warn" if metric.advisory else _TONES[metric.verdict]
    tag = "advisory" if metric.advisory else metric.verdict
    cell: str = metric.kind or metric.verdict
    if metric.worst and metric.worst.relative is not None and metric.kind in (None, *SHIFTS):
        cell = percent(metric.worst.relative)
    return Figure(metric.label, tone, tag, metric.reason, cell, metric.details(), metric.curve)

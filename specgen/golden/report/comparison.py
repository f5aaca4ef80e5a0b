"""Comparisons as text, JSON, JUnit and Markdown."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from specgen.core.wording import plural, printable
from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.verdict import KINDS, ComparedPoint, Comparison, MetricResult
from specgen.output.blocks import Block, Paragraph, Section, Table
from specgen.output.junit import Case, Outcome, junit_xml
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint, plain


def passes(jobs: Sequence[JobReport]) -> bool:
    """Tell whether the jobs pass. They do not if nothing was compared."""
    compared = any(job.status != "skipped" for job in jobs)
    return compared and not any(job.failed and not job.allow_failure for job in jobs)


def _kind(job: JobReport) -> str | None:
    comparison = job.comparison
    failing = comparison and any(metric.blocks for metric in comparison.metrics)
    return comparison.kind if comparison and failing and job.status == "failed" else None


def label(job: JobReport) -> str:
    word = _kind(job) or job.status
    return f"{word} (allowed)" if job.failed and job.allow_failure else word


def failures_first(jobs: Sequence[JobReport]) -> list[JobReport]:
    order = (*KINDS, None)
    return sorted(
        jobs, key=lambda job: (not job.failed, job.allow_failure, order.index(_kind(job)))
    )


def summary(jobs: Sequence[JobReport]) -> str:
    counts = Counter(job.status for job in jobs)
    kinds = Counter(_kind(job) or "other" for job in failures_first(jobs) if job.status == "failed")
    parts = {status: f"{counts[status]:,} {status}" for status in counts}
    if set(kinds) - {"other"}:
        parts["failed"] += f" ({', '.join(f'{count:,} {kind}' for kind, count in kinds.items())})"
    order = ("failed", "timeout", "cancelled", "passed", "skipped")
    listed = ", ".join(parts[status] for status in order if status in parts)
    if allowed := sum(job.failed and job.allow_failure for job in jobs):
        listed += f"; {allowed:,} allowed to fail"
    return f"{plural(len(jobs), 'job')}: {listed}" if jobs else "no job"


def comparison_lines(
    comparison: Comparison, paint: Paint = plain, *, all_metrics: bool = True
) -> list[str]:
    lines = []
    for metric in comparison.metrics:
        if all_metrics or metric.verdict != "pass" or metric.is_check:
            lines.append(f"{_tag(metric, paint)}  {printable(f'{metric.label}: {metric.reason}')}")
            lines += [f"      {printable(line)}" for line in metric.details()]
    return lines + [f"note  {printable(note)}" for note in comparison.notes]


def _tag(metric: MetricResult, paint: Paint) -> str:
    if metric.verdict == "pass":
        return paint("pass", "green")
    if metric.blocks:
        return paint("FAIL", "red")
    return paint("warn" if metric.advisory else "skip", "yellow")


def pair_text(comparison: Comparison, paint: Paint) -> str:
    failed = sum(metric.blocks for metric in comparison.metrics)
    closing = f"{comparison.verdict}: {comparison.reason}"
    if failed:
        closing = (
            f"fail ({comparison.kind}): {failed:,} of {plural(len(comparison.metrics), 'check')}"
        )
    return "\n".join([*comparison_lines(comparison, paint), paint(printable(closing), "bold")])


def jobs_text(jobs: Sequence[JobReport], paint: Paint) -> str:
    lines = []
    for job in failures_first(jobs):
        if job.failed:
            tag = paint("FAIL", "red")
        else:
            tag = paint("pass", "green") if job.status == "passed" else paint("skip", "yellow")
        comparison = job.comparison or Comparison("skipped", "")
        details = comparison_lines(comparison, paint, all_metrics=False)
        # The lines below say it in full, unless the job itself went wrong.
        said_below = _kind(job) and not job.job_failed
        lines.append(f"{tag}  {job.id}: {printable(label(job) if said_below else job.reason)}")
        lines += [f"      {line}" for line in details]
    return "\n".join([*lines, "", paint(summary(jobs), "bold")])


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    return {
        "verdict": comparison.verdict,
        "reason": comparison.reason,
        "kind": comparison.kind,
        "metrics": [_metric_record(metric) for metric in comparison.metrics],
        "notes": list(comparison.notes),
    }


def _metric_record(metric: MetricResult) -> dict[str, Any]:
    return {
        "name": metric.name,
        "verdict": metric.verdict,
        "reason": "; ".join([metric.reason, *metric.details()]),
        "kind": metric.kind,
        "tolerance": metric.tolerance or None,
        "advisory": metric.advisory,
        "resumed": metric.resumed,
        "check": metric.is_check,
        "first": _point_record(metric.first),
        "worst": _point_record(metric.worst),
    }


def _point_record(point: ComparedPoint | None) -> dict[str, Any] | None:
    if point is None:
        return None
    numbers = {
        "expected": point.expected,
        "actual": point.actual,
        "error": point.error,
        "relative_error": point.relative,
    }
    return {
        "where": point.where,
        "step": point.step,
        **{key: v if v is not None and math.isfinite(v) else None for key, v in numbers.items()},
    }


def jobs_record(jobs: Sequence[JobReport]) -> dict[str, Any]:
    records = [
        {
            "id": job.id,
            "name": job.name,
            **comparison_record(job.comparison or Comparison("fail", job.reason)),
            "error": job.cause and job.cause.record(),
            "golden": job.golden,
            "allow_failure": job.allow_failure,
        }
        for job in jobs
    ]
    return {"verdict": "pass" if passes(jobs) else "fail", "jobs": records}


def junit_case(job: JobReport, details: str) -> Case:
    """The one mapping of a job's status to JUnit's outcomes, which `run` uses too."""
    case = Case(job.id, job.name, "passed", job.reason, seconds=job.seconds)
    if job.failed and not job.allow_failure:
        outcome: Outcome = "error" if job.status == "cancelled" else "failed"
        return case._replace(outcome=outcome, details=details)
    if job.failed:
        case = case._replace(message=f"allowed to fail: {job.reason}")
    return case._replace(outcome="passed" if job.status == "passed" else "skipped", output=details)


def jobs_junit(jobs: Sequence[JobReport]) -> str:
    cases = []
    for job in jobs:
        lines = comparison_lines(job.comparison) if job.comparison else []
        if job.failed and not job.allow_failure:
            lines.insert(0, job.reason)
        cases.append(junit_case(job, "\n".join(lines)))
    return junit_xml("specgen golden compare", cases)


def passed_text(job: JobReport) -> str:
    """The reason, and the figure of each check, which no golden records."""
    metrics = job.comparison.metrics if job.comparison else ()
    return "\n".join([job.reason, *(f"{m.name}: {m.reason}" for m in metrics if m.is_check)])


def jobs_markdown(jobs: Sequence[JobReport]) -> str:
    rows = []
    for job in failures_first(jobs):
        metrics = [
            m for m in (job.comparison.metrics if job.comparison else ()) if m.verdict == "fail"
        ]
        if job.failed and (not metrics or job.job_failed):
            rows.append((job.id, "", label(job), job.reason))
        for metric in metrics:
            result = "advisory" if metric.advisory else metric.kind or "failed"
            rows.append(
                (job.id, metric.label, result, "\n".join([metric.reason, *metric.details()]))
            )
    blocks: list[Block] = [Paragraph(summary(jobs))]
    if rows:
        blocks.append(Table(("Job", "Metric", "Result", "Details"), rows))
    if others := [(job.id, job.status, passed_text(job)) for job in jobs if not job.failed]:
        title = f"{plural(len(others), 'job')} passed or skipped"
        blocks.append(Section(title, [Table(("Job", "Result", "Details"), others)], folded=True))
    return as_markdown([Section(f"Golden values: {'pass' if passes(jobs) else 'fail'}", blocks)])

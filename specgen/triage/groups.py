"""Groups the failures of one or several runs by their cause."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic
from specgen.core.wording import listing
from specgen.golden.compare.jobs import JobReport
from specgen.golden.compare.selection import compare_selection
from specgen.golden.compare.verdict import percent
from specgen.golden.locate.results import UnusedResult
from specgen.recipes.job import Job
from specgen.triage.advice import Advice, AdviceRequest, advise, explaining_findings, failing_next
from specgen.triage.failures import KINDS, FailedJob, failure, over_runs
from specgen.triage.traits import shared_traits

_MAY_SHARE_TRAITS = KINDS[: KINDS.index("no-golden")]


class CauseGroup(NamedTuple):
    kind: str
    cause: str
    failures: Sequence[FailedJob]
    advice: Advice
    traits: Sequence[str]
    findings: Sequence[Diagnostic]
    """What `validate` reports about its jobs."""
    failing_next: Sequence[Job]


class Triage(NamedTuple):
    groups: list[CauseGroup]
    passed: int
    not_judged: int
    """The jobs that compare nothing, and of which nothing says how they ended."""
    runs: int
    unused: list[UnusedResult]


def triage(request: AdviceRequest) -> Triage:
    suite, unused = request.suite, []
    runs: dict[str, list[tuple[JobReport, FailedJob | None]]] = {job.id: [] for job in request.jobs}
    for results in request.results:
        reports, left = compare_selection(
            suite, request.jobs, results, "strict", only_with_results=False
        )
        unused += left
        for job, report in zip(request.jobs, reports, strict=False):  # Unreadable zips follow.
            if report.status == "skipped" and report.ended and report.ended.status == "passed":
                report = report._replace(status="passed")
            runs[job.id].append((report, failure(suite, job, report, results)))
    by_cause: dict[tuple[str, str, object], list[FailedJob]] = {}
    passed = []
    for job in request.jobs:
        if found := over_runs(runs[job.id]):
            # A golden is refreshed from one results folder, so a command covers only one.
            folder = (
                found.kind in ("drift", "improvement", "regression", "no-golden") and found.results
            )
            by_cause.setdefault((found.kind, found.key, folder), []).append(found)
        elif any(report.status == "passed" for report, _ in runs[job.id]):
            passed.append(job)
    failed = [each for failures in by_cause.values() for each in failures]
    seen = [*passed, *(each.job for each in failed if each.kind not in ("missing", "cancelled"))]
    groups = [_group(request, failures, passed, seen) for failures in by_cause.values()]
    groups.sort(key=lambda group: (KINDS.index(group.kind), -len(group.failures)))
    not_judged = len(request.jobs) - len(passed) - len(failed)
    return Triage(groups, len(passed), not_judged, len(request.results), unused)


def _group(
    request: AdviceRequest,
    failures: Sequence[FailedJob],
    passed: Sequence[Job],
    seen: Sequence[Job],
) -> CauseGroup:
    suite, kind, cause = request.suite, failures[0].kind, failures[0].cause
    if kind == "drift":
        metrics = [metric for each in failures for metric in each.metrics]
        cause = f"small changes of {listing(dict.fromkeys(each.label for each in metrics), 4)}"
        if sizes := [abs(m.worst.relative) for m in metrics if m.worst and m.worst.relative]:
            cause += f", by up to {percent(max(sizes)).removeprefix('+')}"
    jobs = [each.job for each in failures]
    traits = shared_traits(suite, jobs, passed) if kind in _MAY_SHARE_TRAITS else []
    findings = explaining_findings(suite, failures) if kind in ("crash", "out-of-memory") else []
    later = failing_next(suite, failures, seen) if kind in ("drift", "improvement") else []
    advice = advise(request, failures, passed)
    explained = {job for each in findings for job in each.jobs}
    if kind == "crash" and explained.issuperset(job.id for job in jobs):
        rules = listing(dict.fromkeys(each.rule for each in findings), 3)
        places = dict.fromkeys(each.span.path for each in findings)
        advice = Advice(
            f"fix what `validate` reports as {rules}", f"specgen validate {shlex.join(places)}"
        )
    return CauseGroup(kind, cause, failures, advice, traits, findings, later)

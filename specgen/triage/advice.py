"""Says what to do about a group of failures."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, SpecgenError
from specgen.core.registry import REGISTRY
from specgen.golden.compare.needs import reads_golden
from specgen.golden.report.calibration import tolerance_text
from specgen.golden.update.calibrate import calibrate_jobs, widest
from specgen.golden.update.plan import Planner
from specgen.recipes.job import Job
from specgen.suite.suite import Suite
from specgen.triage.failures import FailedJob

_FLAG, _WORD = re.compile(r"--[\w-]+"), re.compile(r"[a-z]{4,}|[0-9]+")
_JOBS_IN_A_COMMAND = 8
_NEW_RESULTS = ("--out", "rerun")
"""A new folder, so that the logs of the failure are kept."""
_WIDEST_TOLERANCE = 0.2
"""A test that needs more than this would pass almost any run."""


class AdviceRequest(NamedTuple):
    """What `triage` was asked about, which its commands repeat."""

    suite: Suite
    jobs: Sequence[Job]
    results: Sequence[Path]
    filters: Sequence[str]
    """The selection options as they were given, without --set."""
    overrides: Mapping[str, str]

    def command(self, name: str, *words: object) -> str:
        sets = [word for pair in self.overrides.items() for word in ("--set", "=".join(pair))]
        return f"specgen {name} {shlex.join([*map(str, words), *sets])}"


class Advice(NamedTuple):
    text: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.text}: {self.command}" if self.command else self.text


def advise(request: AdviceRequest, failures: Sequence[FailedJob], passed: Sequence[Job]) -> Advice:
    first, kind = failures[0], failures[0].kind
    again = request.command("run", "--job", first.job.id, *_NEW_RESULTS)
    differs = kind in ("drift", "improvement", "regression") and not first.metrics[0].resumed
    if differs and (other := _shares_golden(request.suite, failures, passed)):
        return Advice(f"find why it differs from {other.id}, which passes with the same golden")
    if kind in ("drift", "improvement", "no-golden"):
        return Advice("record the new values", _update(request, failures))
    if differs:
        return Advice("find the change; only if it is intended", _update(request, failures))
    if kind == "flaky":
        return _for_flaky(request, failures)
    if kind == "infrastructure":
        if first.report.ended is None:
            return Advice("run again, because the machine or the network failed and not the test")
        return Advice("run again", request.command("run", *_naming(failures), *_NEW_RESULTS))
    if kind == "cancelled":
        return Advice("run again, when the cause of the stop is fixed")
    if kind == "missing":
        return Advice("run them, or select only the jobs that ran, such as with --scope")
    if kind == "out-of-memory":
        command = f"specgen layout {shlex.quote(first.job.id)} --suggest"
        return Advice("use less memory; to find a layout that fits", command)
    if kind == "timeout":
        limit = first.job.origin("time_limit")
        if "time limit" in first.cause.lower():
            return Advice(f"see where it stalls, or raise `time_limit` in {limit.path}", again)
        return Advice("find the rank that hangs; to repeat it", again)
    if kind in ("crash", "nan"):
        return Advice("fix the error; to repeat it", again)
    words = ("--results", first.results, "--job", first.job.id)
    return Advice("see the whole comparison", request.command("golden compare", *words))


def _shares_golden(suite: Suite, failures: Sequence[FailedJob], jobs: Sequence[Job]) -> Job | None:
    """Return one of `jobs` that would fail if the goldens of `failures` were refreshed."""
    goldens = {suite.files(each.job).golden for each in failures} - {None}
    sharing = (job for job in jobs if suite.files(job).golden in goldens)
    return next((job for job in sharing if reads_golden(suite, job)), None)


def _naming(failures: Sequence[FailedJob]) -> tuple[str, str]:
    return "--job", ",".join(each.job.id for each in failures)


def _update(request: AdviceRequest, failures: Sequence[FailedJob]) -> str:
    """Return the command that refreshes these goldens and no others."""
    suite, results, jobs = request.suite, failures[0].results, [each.job for each in failures]
    planned = Planner(suite, only_failing=False, accept_shift=False).plan(jobs, results)
    shift = any("--accept-shift" in each.reason for each in planned.proposals)
    selection: Sequence[str] = _naming(failures)
    if len(jobs) > _JOBS_IN_A_COMMAND:
        wider = Planner(suite, only_failing=True, accept_shift=shift).plan(request.jobs, results)
        if wider.files.keys() == {each.path for each in planned.proposals}:
            selection = [*request.filters, "--only-failing"]
    switches = ["--accept-shift"] if shift else []
    return request.command("golden update", "--results", results, *selection, *switches)


def _for_flaky(request: AdviceRequest, failures: Sequence[FailedJob]) -> Advice:
    first = failures[0]
    if first.may_be_broken:
        return Advice(
            "run again; it has not passed since it failed, so a change may have broken it"
        )
    if not first.report.cause and (names := {m.name for f in failures for m in f.metrics}):
        by_job, _ = calibrate_jobs(request.suite, [f.job for f in failures], request.results, ())
        spreads = widest(s for found in by_job.values() for s in found if s.metric in names)
        needed = {each.metric: each.proposal() for each in spreads if each.varies}
        fits = all(e and e.get("rtol", 0) <= _WIDEST_TOLERANCE for e in needed.values())
        if needed and fits and len(by_job) == len(failures):
            entries = ", ".join(f"{name}: {tolerance_text(each)}" for name, each in needed.items())
            folders = [word for path in request.results for word in ("--results", path)]
            command = request.command("golden calibrate", *folders, *_naming(failures))
            return Advice(f"set `METRIC_TOLERANCES: {{{entries}}}`, which comes from", command)
    reason = shorten(f"flaky: {first.cause}", 90, placeholder=" ...")
    command = request.command("disable", *_naming(failures), "--reason", reason)
    return Advice("fix the test, or until then", command)


def failing_next(suite: Suite, failures: Sequence[FailedJob], seen: Sequence[Job]) -> list[Job]:
    """Return the jobs of the same test cases whose goldens no job in `seen` was compared with."""
    cases = {(each.job.model, each.job.test_case) for each in failures}
    known = {(suite.files(job).golden, job.platform) for job in seen}
    found = []
    for job in suite.jobs:
        with suppress(SpecgenError):
            if (job.model, job.test_case) in cases and job.test_case and not job.disabled:
                golden = suite.files(job).golden
                if (golden, job.platform) not in known and reads_golden(suite, job):
                    found.append(job)
    return found


def explaining_findings(suite: Suite, failures: Sequence[FailedJob]) -> list[Diagnostic]:
    """Return what `validate` finds in the launches of these jobs that can cause their error."""
    from specgen.validate.engine import validate_jobs

    report = validate_jobs(suite, [each.job for each in failures])
    return [each for each in report.diagnostics if _explains(each, failures[0])]


def _explains(finding: Diagnostic, failure: FailedJob) -> bool:
    """Tell whether a finding can cause the failure: it stops the launch, or has its words."""
    subject = REGISTRY[finding.rule].subject if finding.rule in REGISTRY else ""
    if failure.kind == "out-of-memory" or subject == "Memory":
        return failure.kind == "out-of-memory" and subject == "Memory"
    if "golden" in finding.rule:
        return False
    if finding.severity == "warning":
        return bool(set(_FLAG.findall(failure.cause)) & set(_FLAG.findall(finding.message)))
    said, found = (set(_WORD.findall(text.lower())) for text in (failure.cause, finding.message))
    return finding.stage is not None or len(said & found) > 1

"""Works out which goldens a results folder refreshes, and which runs are unfit to become one."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing, plural
from specgen.golden.compare.bounds import declared_checks, with_checks
from specgen.golden.compare.checks import DESCRIPTIONS, compare, kind_of
from specgen.golden.compare.curves import aligned, stored_name
from specgen.golden.compare.jobs import compare_output, job_checks, job_output
from specgen.golden.compare.needs import reads_golden
from specgen.golden.compare.perf import platform_key
from specgen.golden.compare.tolerance import HOW_TO_SET, RECORDED
from specgen.golden.compare.verdict import CANNOT_COMPARE, Checks, Kind, Sides
from specgen.golden.locate.outputs import Output
from specgen.golden.locate.provenance import FoundResults, reached_comparison
from specgen.golden.locate.results import ResultsFolder, UnusedResult, why_no_golden
from specgen.golden.locate.zips import Zips
from specgen.golden.update import recording
from specgen.golden.update.shift import Shift, placeholders, readings, shifts
from specgen.golden.update.write import checksum, require_inside
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.results.evidence import curve_fault, nan_steps
from specgen.results.values import NoResults, Values, dump_golden, finite, from_json, read_golden
from specgen.suite.suite import Suite

Action = Literal["create", "update", "unchanged", "passing", "refused"]
_LENGTH_UNKNOWN = "the config states no length, so check that the run reached its last step"


class RefusedGolden(SpecgenError):
    """A run that must not become a golden."""


class Proposal(NamedTuple):
    path: str
    job: Job
    action: Action
    reason: str = ""
    shifts: Sequence[Shift] = ()
    new: Values | None = None
    replaces: bytes | None = None
    """A checksum of the file as it was when the proposal was made. None if there was no file."""

    @property
    def writes(self) -> bool:
        return self.action in ("create", "update")


class Refresh(NamedTuple):
    proposals: list[Proposal]
    without_results: list[Job]
    siblings: dict[str, list[str]]
    """The refreshed test cases' other goldens, by environment and platform."""
    without_golden: dict[str, str]
    """By job id, why the job reads none."""
    unused: Sequence[UnusedResult] = ()
    written: Sequence[str] = ()

    @property
    def files(self) -> dict[str, str]:
        """Path to new text. A baseline's last proposal holds the earlier platforms too."""
        return {p.path: p.new.text for p in self.proposals if p.writes and p.new}

    @property
    def complete(self) -> bool:
        """Whether there were results, and every one could be read and accepted."""
        refused = any(proposal.action == "refused" for proposal in self.proposals)
        unreadable = any(each.unreadable for each in self.unused)
        return bool(self.proposals) and not refused and not unreadable


class Planner:
    def __init__(self, suite: Suite, *, only_failing: bool, accept_shift: bool) -> None:
        self.suite, self.only_failing, self.accept_shift = suite, only_failing, accept_shift
        self._pending: dict[str, Values] = {}

    def plan(self, jobs: Sequence[Job], folder: Path) -> Refresh:
        with Zips() as zips:
            return self._plan(jobs, ResultsFolder(folder, self.suite, jobs, zips))

    def _plan(self, jobs: Sequence[Job], results: ResultsFolder) -> Refresh:
        sharing: dict[tuple[str, str | None], list[Proposal]] = {}
        without_results, without_golden = [], {}
        for job in jobs:
            path = self.suite.files(job).golden or ""
            try:
                if not reads_golden(self.suite, job):
                    without_golden[job.id] = why_no_golden(self.suite, job)
                    continue
                if (found := results.find(job)) is None or found.absent:
                    without_results.append(job)
                    if found:
                        results.leave_unused(job, found.fault)
                    continue
                require_inside(self.suite.project, path)
                before = checksum(self.suite.project.root / path)
                proposal = self._propose(job, path, found)._replace(replaces=before)
                if found.note:
                    reason = "; ".join(filter(None, (proposal.reason, found.note)))
                    proposal = proposal._replace(reason=reason)
            except SpecgenError as error:
                proposal = Proposal(path, job, "refused", error.one_line())
            sharing.setdefault(_target(self.suite, job), []).append(proposal)
        proposals = [self._merged_baseline(self._agreed(group)) for group in sharing.values()]
        siblings = self._siblings(proposals)
        return Refresh(proposals, without_results, siblings, without_golden, results.unused())

    def _propose(self, job: Job, path: str, found: FoundResults) -> Proposal:
        suite = self.suite
        self._require_completed(job, found)
        output = job_output(suite, job, found.output, found.shown)
        try:
            run = output.read()
        except NoResults as error:
            raise RefusedGolden(f"no results: {error.one_line()}") from None
        old, why_new = self._old(path)
        checks = job_checks(suite, job, old or run)
        if run.kind != (kind := kind_of(checks.mode)):
            raise RefusedGolden(
                f"{run.path} holds {DESCRIPTIONS[run.kind]}, not {DESCRIPTIONS[kind]}"
            )
        checks = checks._replace(last_step=run.length(checks.last_step))
        _require_no_fault(run, old, checks)
        _require_checks(run, suite.config(job), checks)
        old = old if old and old.kind == kind else None
        if self.only_failing and old and compare_output(old, run, output, checks).verdict == "pass":
            return Proposal(path, job, "passing", new=run)
        data = self._record(job, run, old, checks)
        if not data:
            logged = f"{listing(checks.tolerances)}, only {listing(run.metrics, 6)}"
            hint = "list the ones to compare under METRICS in the model config"
            raise RefusedGolden(f"the run logged none of {logged}", hint=hint)
        new = from_json(data, path, dump_golden(data, old.text if old else ""))
        _require_valid_golden(old, new, checks)
        _require_whole(run, old, checks)
        moved = shifts(old, new, checks)
        if old and _same(old, new, run):
            return Proposal(path, job, "unchanged", shifts=moved, new=new)
        if (beyond := _large_shifts(moved, checks)) and not self.accept_shift:
            reason = (
                f"{listing(beyond)} moved beyond tolerance; pass --accept-shift if that is intended"
            )
            return Proposal(path, job, "refused", reason, moved)
        if output.resumes:
            why_new = _resume_warning(new, run, output, checks, found) or why_new
        if kind == "curves" and not old and checks.last_step is None:
            why_new = "; ".join(filter(None, (why_new, _LENGTH_UNKNOWN)))
        if guessed := [n for n, each in checks.tolerances.items() if each and each.is_guess]:
            exact = (
                f"{listing(guessed, 4)} must be equal at every step, because no tolerance is set"
            )
            why_new = "; ".join(filter(None, (why_new, exact, HOW_TO_SET)))
        action: Action = "update" if suite.project.exists(path) else "create"
        return Proposal(path, job, action, why_new, moved, new)

    def _require_completed(self, job: Job, found: FoundResults) -> None:
        if not found.fault:
            return
        status = None if found.invalid else found.status
        if not (status and reached_comparison(self.suite, job, found.output, status)):
            raise RefusedGolden(found.fault)

    def _old(self, path: str) -> tuple[Values | None, str]:
        """The present golden, or else why one that exists is of no use."""
        if not self.suite.project.exists(path):
            return None, ""
        try:
            return read_golden(self.suite.project.root / path, path), ""
        except SpecgenError as error:
            if isinstance(error, NoResults) or self.accept_shift:
                return None, f"replaces a golden that cannot be read: {error.message}"
            message = f"{error.one_line()}; pass --accept-shift to replace it without comparing"
            raise RefusedGolden(message) from None

    def _record(self, job: Job, run: Values, old: Values | None, checks: Checks) -> dict[str, Any]:
        if run.kind == "inference":
            return recording.record_answers(run, old)
        if run.kind == "perf":
            return recording.record_baseline(run, old, job.platform or "default")
        comparer, config = self.suite.harness.comparer, self.suite.config(job)
        names = [stored_name(name, run, checks) for name in checks.tolerances]
        release = config is not None and config.test_type == "release"
        return recording.record_curves(
            run,
            old,
            [*names, *(RECORDED if comparer else ())],
            last_step=checks.last_step,
            interval=recording.RELEASE_INTERVAL if release else 1,
            keep_lists=not comparer or comparer.reads_list_form,
        )

    def _agreed(self, group: list[Proposal]) -> Proposal:
        """Choose which of the jobs that share a golden writes it. The others must pass with it."""
        chosen = min(group, key=lambda p: (p.action != "refused", not p.writes))
        if not chosen.writes or chosen.new is None:
            return chosen
        checks = job_checks(self.suite, chosen.job, chosen.new)
        for other in group:
            if other is not chosen and other.new:
                comparison = compare(chosen.new, other.new, checks)
                if comparison.verdict == "fail":
                    reason = f"{other.job.id} shares this golden and disagrees: {comparison.reason}"
                    return chosen._replace(
                        action="refused", reason=f"{reason}; pick one with --job"
                    )
        return chosen

    def _merged_baseline(self, proposal: Proposal) -> Proposal:
        """Merge a platform's results into a baseline that another job refreshes too."""
        new = proposal.new
        if not proposal.writes or new is None or new.kind != "perf":
            return proposal
        file = _target(self.suite, proposal.job)[0]
        if earlier := self._pending.get(file):
            data = recording.record_baseline(new, earlier, proposal.job.platform or "default")
            new = from_json(data, proposal.path, dump_golden(data, earlier.text))
        self._pending[file] = new
        return proposal._replace(new=new)

    def _siblings(self, proposals: Sequence[Proposal]) -> dict[str, list[str]]:
        suite = self.suite
        cases = {(p.job.model, p.job.test_case) for p in proposals if p.writes}
        settled = {_target(suite, p.job) for p in proposals if p.action != "refused"}
        found: dict[str, dict[str, None]] = {}
        for job in suite.jobs:
            if (job.model, job.test_case) in cases and not job.disabled:
                path = suite.files(job).golden
                if path and suite.project.exists(path) and _target(suite, job) not in settled:
                    found.setdefault(f"{job.environment} on {job.platform}", {})[path] = None
        return {key: list(paths) for key, paths in sorted(found.items())}


def _resume_warning(
    new: Values, run: Values, output: Output, checks: Checks, found: FoundResults
) -> str:
    """Refuse a resumed run that died, or return a warning if it only differs."""
    second = compare_output(new, run, output, checks)
    if second.verdict != "fail":
        return ""
    # Megatron-LM's test scripts store the second run only once the first has matched its golden.
    if found.status is None and any(result.name == "resume" for result in second.metrics):
        return "the resumed run is not among the results, so it was not checked"
    if second.kind in ("incomplete", "nan"):
        raise RefusedGolden(second.reason)
    return f"the test will still fail: {second.reason}"


def _target(suite: Suite, job: Job) -> tuple[str, str | None]:
    """The file that a job refreshes, with links followed, and its part of a perf baseline."""
    config = suite.readable_config(job)
    part = platform_key(job.platform or "") if config and config.perf else None
    golden = suite.files(job).golden
    return os.path.realpath(suite.project.root / golden) if golden else job.id, part


def _same(old: Values, new: Values, run: Values) -> bool:
    if old.kind != "curves":
        return json.dumps(old.data, sort_keys=True) == json.dumps(new.data, sort_keys=True)
    if readings(old) != readings(new):
        return False
    # A run that CI stored without the golden's placeholders replaces it, as it does upstream.
    stored = (name for name in old.metrics if name in run.data)
    if any(placeholders(old, name) - new.series(name).keys() for name in stored):
        return False
    # Otherwise they count only at the end, where they are the fault that a refresh repairs.
    return all(
        max(old.series(name), default=0) == max(new.series(name), default=0)
        and old.positional(name) == new.positional(name)
        for name in old.metrics
    )


def _large_shifts(moved: Sequence[Shift], checks: Checks) -> list[str]:
    return [
        shift.metric
        for shift in moved
        if shift.state == "beyond tolerance"
        if not (tolerance := checks.tolerances.get(shift.metric)) or not tolerance.advisory
    ]


def _require_no_fault(run: Values, old: Values | None, checks: Checks) -> None:
    kept = [n for n in run.metrics if n in checks.tolerances or (old and n in old.metrics)]
    for name in (*kept, None):
        if fault := run.fault(name, checks.last_step):
            raise RefusedGolden(f"{name}: {fault.reason}" if name else fault.reason)


def _require_whole(run: Values, old: Values | None, checks: Checks) -> None:
    """Refuse an incomplete curve that the old golden lacks, and so cannot be compared with."""
    for name, tolerance in checks.tolerances.items():
        if name in run.metrics and not (old and name in old.metrics):
            warmup = tolerance.warmup if tolerance else 0
            if fault := curve_fault(run, name, checks.last_step, warmup=warmup):
                raise RefusedGolden(f"{name}: {fault.reason}")


def _require_checks(run: Values, config: ModelConfig | None, checks: Checks) -> None:
    judged = with_checks(None, run, declared_checks(config), checks.last_step)
    if judged.verdict == "fail":
        raise RefusedGolden(f"the run fails its METRIC_CHECKS: {judged.reason}")


def _require_valid_golden(old: Values | None, new: Values, checks: Checks) -> None:
    """Refuse a run that would be a bad golden. No option overrides this."""
    itself = compare(new, new, checks._replace(sides=Sides(expected="the run")))
    if itself.verdict == "fail":
        raise RefusedGolden(itself.reason.replace(CANNOT_COMPARE, ""))
    if new.kind == "curves":
        for kind, fault in _lost_values(old, new, checks):
            unsure = kind == "incomplete" and checks.last_step is None
            hint = "if it is meant to be shorter, delete the golden first"
            raise RefusedGolden(fault, hint=hint if unsure else None)
        _require_own_length(old, new, checks)
        return
    for result in compare(old, new, checks).metrics if old else ():
        if result.kind == "incomplete":
            raise RefusedGolden(f"{result.name}: {result.reason}")
    try:
        json.dumps(new.data, allow_nan=False)
    except ValueError:
        raise RefusedGolden("the run holds nan or infinity") from None


def _require_own_length(old: Values | None, new: Values, checks: Checks) -> None:
    """Refuse stored values that go on past the config's last step. No run could match them."""
    for name, tolerance in checks.tolerances.items() if checks.last_step else ():
        if name in new.metrics and not new.positional(name) and tolerance and not tolerance.reduce:
            before = old.series(name) if old and name in old.metrics else ()
            end = max(new.series(name), default=0)
            if end > max([checks.last_step or 0, *before]):
                steps = f"step {end:,}, and the config ends at step {checks.last_step:,}"
                hint = "the results seem to come from another version of the config"
                raise RefusedGolden(f"{name}: the run goes on to {steps}", hint=hint)


def _lost_values(old: Values | None, new: Values, checks: Checks) -> Iterator[tuple[Kind, str]]:
    """What the old golden has a number for and the new one would not, in any metric."""
    for name in new.metrics:
        if broken := nan_steps(new.series(name)):
            yield "nan", f"{name}: the run is nan at step {broken[0]:,}"
    for name in old.metrics if old else ():
        assert old is not None
        if name not in new.metrics:
            if finite(old.series(name)):
                yield "uncomparable", f"{name}: the golden has it, and the run did not log it"
            continue
        before, after = map(finite, aligned(old, new, name))
        lost = [s for s in before if s not in after and s <= (checks.last_step or s)]
        # Megatron no longer times the first step, and counts no zeros while fp16 overflows.
        if name == "iteration-time":
            lost = [step for step in lost if step != min(before)]
        elif name == "num-zeros" and lost and min(before) > 1 and after:
            lost = [step for step in lost if not min(before) <= step < min(after)]
        if lost:
            steps = f"{plural(len(lost), 'step')} of the golden, from step {min(lost):,}"
            if min(lost) in new.series(name):
                yield "nan", f"{name}: the run is nan at {steps}"
            else:
                yield "incomplete", f"{name}: the run is incomplete: it has no value at {steps}"

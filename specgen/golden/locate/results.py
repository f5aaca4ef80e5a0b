"""Matches jobs with their results, and says which results no job took."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.grouping import grouped
from specgen.core.wording import listing
from specgen.golden.compare.checks import compare
from specgen.golden.compare.jobs import golden_read, job_checks, job_output
from specgen.golden.compare.needs import not_compared, reads_golden
from specgen.golden.locate.contents import Artifact, Contents, hyphenated
from specgen.golden.locate.outputs import stored_names
from specgen.golden.locate.provenance import FoundResults, artifact_crash, examine, gpu_platform
from specgen.golden.locate.sources import source_state
from specgen.golden.locate.zips import Zips, is_zip
from specgen.golden.update.shift import readings
from specgen.recipes.job import Job
from specgen.results.folder import RUN_FILE, read_record, read_status, selected_ids
from specgen.suite.suite import Suite


class UnusedResult(NamedTuple):
    """A result that was found and had no part in the outcome."""

    path: str
    reason: str
    unreadable: bool = False
    """Nothing is known of what it holds, so the command cannot succeed."""
    unselected: bool = False

    def record(self) -> dict[str, str]:
        return {"path": self.path, "reason": self.reason}


class ResultsFolder:
    """What `specgen run` wrote, or downloaded CI artifacts: a folder, a zip, or a folder of zips.

    Its paths are good until `zips` is closed.
    """

    def __init__(self, path: Path, suite: Suite, jobs: Sequence[Job], zips: Zips) -> None:
        if not (path.is_dir() or (is_zip(path) and path.is_file())):
            fault = "is neither a folder nor a zip" if path.exists() else "does not exist"
            raise SpecgenError(f"the results folder {path} {fault}")
        self.path, self.suite, self._zips = path, suite, zips
        self._top = path if path.is_dir() else zips.unpack(path)
        self._contents = Contents(self._top, {job.id for job in suite.jobs}, zips)
        self._selected = {job.id for job in jobs}
        self._jobs_by_case = grouped((_names(job)[-1], job) for job in jobs)
        latest_first = sorted(self._contents.artifacts, reverse=True)
        self._artifacts = grouped((each.name, each) for each in latest_first)
        self._used: set[Path] = set()
        self._unused_reasons: dict[Path, str] = {}

    def shown(self, path: Path) -> str:
        return self.suite.project.relative(self._zips.origin(path))

    def own(self, job: Job) -> FoundResults | None:
        """The results in a folder that has the job's id."""
        folders = self._contents.jobs.get(job.id, [])
        if (direct := self._top / job.id) in folders:
            self._mark_unused(folders, f"the job's results in {self.path} itself are used")
            folders = [direct]
        return self._agreed(job, {folder: self._examine(job, folder) for folder in folders})

    def find(self, job: Job) -> FoundResults | None:
        if own := self.own(job):
            return own
        names = _names(job)
        for name in names:
            note, invalid, artifacts = "", "", self._artifacts.get(name, [])
            for _, group in groupby(artifacts, key=lambda artifact: artifact.attempt):
                attempts = list(group)
                stored = {path: each for each in attempts if (path := self._stored(job, each))}
                # An empty one may be another platform's, so the ones before it still count.
                for empty in (
                    each for each in attempts if not each.files and each not in stored.values()
                ):
                    which = "another" if stored else "a later"
                    note = f"{which} attempt left no results: {self.shown(empty.folder)}"
                    if not stored and (name != names[-1] or self._is_only_job_of_case(job)):
                        invalid = f"the last attempt left no results: {self.shown(empty.folder)}"
                if stored:
                    older = filter(None, (self._stored(job, each) for each in artifacts))
                    self._mark_unused(list(older), "a later attempt is used")
                    self._refuse_ambiguous_name(job, list(stored), by_case=name == names[-1])
                    found = {
                        path: FoundResults(
                            each.folder,
                            self.shown(each.folder),
                            invalid=invalid or artifact_crash(self.suite, job, each.folder),
                            note=note,
                        )
                        for path, each in stored.items()
                    }
                    return self._agreed(job, found)
        return None

    def _is_only_job_of_case(self, job: Job) -> bool:
        """Whether an artifact with the name of the test case cannot be another platform's."""
        case = _names(job)[-1]
        others = (each for each in self.suite.jobs if _names(each)[-1] == case)
        return len({(each.model, each.environment, each.platform) for each in others}) == 1

    def namesakes(self, job: Job) -> int:
        """For how many selected platforms an artifact with the job's name may stand."""
        if any(name in self._artifacts for name in {*_names(job)} - {_names(job)[-1]}):
            return 1
        return len({each.platform for each in self._jobs_by_case[_names(job)[-1]]})

    def leave_unused(self, job: Job, reason: str) -> None:
        """Mark the results that `own` found as not used after all."""
        folders = self._used & set(self._contents.jobs[job.id])
        self._used -= folders
        self._mark_unused(list(folders), reason)

    def may_have_crashed(self, job: Job) -> bool:
        """Whether an artifact has the job's name and no values."""
        return any(not each.files for n in _names(job) for each in self._artifacts.get(n, ()))

    def log_folders(self, job: Job) -> list[Path]:
        """Where the logs of the job's last attempt are, whether it left values or not."""
        if folders := self._contents.jobs.get(job.id):
            return [direct] if (direct := self._top / job.id) in folders else folders
        for name in _names(job):
            artifacts = [
                each
                for each in self._artifacts.get(name, ())
                if self._stored(job, each) or (not each.files and self._may_be_own(job, name))
            ]
            if artifacts:
                last = [each.folder for each in artifacts if each.attempt == artifacts[0].attempt]
                self._used.update(last)
                return last
        return []

    def _may_be_own(self, job: Job, name: str) -> bool:
        """Tell whether an empty artifact may be the job's, by the platform of the others."""

        def has_run(other: Job) -> bool:
            return os.path.basename(self.suite.files(other).golden or "") in self._stored_names

        same_case = self._jobs_by_case.get(name, ())
        return has_run(job) or not any(map(has_run, same_case))

    @cached_property
    def _stored_names(self) -> set[str]:
        return {file.name for each in self._contents.artifacts for file in each.files}

    def unused(self) -> list[UnusedResult]:
        """List the results that were not used. Call it once every job has looked for its own."""
        found = [
            UnusedResult(error.span.path if error.span else "", error.message, unreadable=True)
            for error in self._contents.unreadable
        ]
        for path, jobs, otherwise in self._results():
            if path not in self._used:
                unused = UnusedResult(self.shown(path), self._unused_reasons.get(path, ""))
                found.append(unused if unused.reason else self._why(unused, jobs, otherwise))
        return found

    def _results(self) -> Iterator[tuple[Path, list[Job], str]]:
        """Each result with the jobs that it could be for, and a reason in case there is none."""
        by_name = grouped((name, job) for job in self.suite.jobs for name in {job.id, *_names(job)})
        unknown = "no job has this name"
        for job_id, folders in self._contents.jobs.items():
            jobs = [job for job in by_name.get(job_id, ()) if job.id == job_id]
            yield from ((folder, jobs, unknown) for folder in folders)
        for artifact in self._contents.artifacts:
            named = by_name.get(artifact.name, [])
            files = {*artifact.files, *filter(None, (self._stored(job, artifact) for job in named))}
            selected = [job for job in named if job.id in self._selected]
            if not files and not selected:
                yield artifact.folder, named, unknown
            elif not files and any(golden_read(self.suite, job) for job in selected):
                yield artifact.folder, [], "it holds no values; the job may have crashed"
            for path in sorted(files):
                jobs = [job for job in named if path == self._stored(job, artifact)]
                other = "no job of this test case has a golden of this name"
                yield path, jobs, other if named else unknown
        yield from ((path, [], reason) for path, reason in self._contents.unread)

    def _why(self, unused: UnusedResult, jobs: list[Job], otherwise: str) -> UnusedResult:
        if not jobs:
            return unused._replace(reason=otherwise)
        if chosen := next((job for job in jobs if job.id in self._selected), None):
            return unused._replace(reason=self._why_not_read(chosen))
        if all(job.disabled for job in jobs):
            return unused._replace(reason="its job is disabled")
        return unused._replace(reason="its job is not selected", unselected=True)

    def _why_not_read(self, job: Job) -> str:
        try:
            if not reads_golden(self.suite, job):
                return f"its job reads no golden, because {why_no_golden(self.suite, job)}"
        except SpecgenError as error:
            return error.message
        return "other results of its job are used"

    def _stored(self, job: Job, artifact: Artifact) -> Path | None:
        names = stored_names(os.path.basename(self.suite.files(job).golden or ""))
        return next(filter(os.path.isfile, (artifact.folder / name for name in names)), None)

    def _examine(self, job: Job, folder: Path) -> FoundResults:
        try:
            run = read_record(folder.parent / RUN_FILE)
            found = examine(self.suite, job, folder, self.shown(folder), run, self._source)
            platforms = self._platforms.get(self._machine(job, folder), ())
            if len(platforms) > 1 and not (found.invalid or found.absent):
                invalid = f"one machine ran the jobs of {listing(sorted(platforms))}"
                return found._replace(invalid=f"{invalid}; name its own with --platform")
            return found
        except SpecgenError as error:
            if error.span:
                error.span = error.span._replace(path=self.shown(Path(error.span.path)))
            self._used.add(folder)
            raise

    def _machine(self, job: Job, folder: Path) -> str:
        """What tells apart the machines on whose GPUs `specgen run` itself started jobs."""
        with suppress(SpecgenError):  # The job's own result says what is wrong with its records.
            status = read_status(folder) if gpu_platform(self.suite, job) else None
            if status and status.status != "skipped":
                if status.machine:
                    return status.machine
                run = read_record(folder.parent / RUN_FILE)
                if run and run.get("executor") == "local" and job.id in selected_ids(run):
                    return str(folder.parent)
        return ""

    @cached_property
    def _platforms(self) -> dict[str, set[str]]:
        """By machine, the GPU platforms of the selected jobs that it ran."""
        found: dict[str, set[str]] = {}
        for job in (job for job in self.suite.jobs if job.id in self._selected):
            for folder in self._contents.jobs.get(job.id, ()):
                if machine := self._machine(job, folder):
                    found.setdefault(machine, set()).add(job.platform or "")
        return found

    @cached_property
    def _source(self) -> str:
        return source_state(self.suite)

    def _mark_unused(self, paths: Sequence[Path], reason: str) -> None:
        self._unused_reasons.update(dict.fromkeys(paths, reason))

    def _agreed(self, job: Job, attempts: dict[Path, FoundResults]) -> FoundResults | None:
        """Return one of several attempts, or raise if they differ. Nothing says which is last."""
        if not attempts:
            return None
        first, *others = attempts
        # A job that is refused names its attempts in the reason, so they count as used.
        self._used.update(attempts)
        if any(self._differ(job, attempts[first], attempts[other]) for other in others):
            names = listing(map(self.shown, attempts), 3)
            message = f"several attempts differ, and nothing says which is the latest: {names}"
            raise SpecgenError(message, hint="delete all but one")
        self._used.difference_update(others)
        self._mark_unused(others, "another attempt is used, which agrees with it")
        return attempts[first]

    def _differ(self, job: Job, one: FoundResults, other: FoundResults) -> bool:
        """Whether one would fail the job's comparison with the other as its golden."""
        if one.fault or other.fault or not_compared(self.suite, job):
            return bool(one.fault) != bool(other.fault)
        runs = [job_output(self.suite, job, f.output, f.shown).read() for f in (one, other)]
        checks = job_checks(self.suite, job, runs[0])
        first, second = map(readings, runs)
        if all(first.get(name) == second.get(name) for name in checks.tolerances):
            return False
        return any(compare(a, b, checks).verdict == "fail" for a, b in (runs, runs[::-1]))

    def _refuse_ambiguous_name(self, job: Job, paths: list[Path], *, by_case: bool) -> None:
        """Refuse an artifact that fits several jobs. Its name may lack model and platform."""
        golden = self.suite.files(job).golden or ""
        others = [
            other.id
            for other in self._jobs_by_case[_names(job)[-1]]
            if os.path.basename(path := self.suite.files(other).golden or "")
            == os.path.basename(golden)
            if (path, other.platform) != (golden, job.platform)
            if by_case or other.name == job.name
        ]
        if others:
            self._used.update(paths)
            message = f"these results could also be those of {listing(others, 3)}"
            hint = "select one with --model or --platform"
            raise SpecgenError(message, Span(self.shown(paths[0])), hint=hint)


def why_no_golden(suite: Suite, job: Job) -> str:
    return not_compared(suite, job) or "it compares only its two runs"


def _names(job: Job) -> tuple[str, str, str]:
    """What CI may call the job's artifact, the most exact first. The last is its test case."""
    case = hyphenated(job.test_case or job.name)
    return hyphenated(job.name), hyphenated(f"{case}-{job.environment}-{job.platform}"), case

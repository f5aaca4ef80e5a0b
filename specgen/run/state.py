"""Keeps the results folder true while a run goes on, and decides what an earlier run still says."""

from __future__ import annotations

import fcntl
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.files.write import write_file
from specgen.golden.locate.sources import (
    changed_files,
    file_checksum,
    source_state,
    untracked_sources,
    without_outputs,
)
from specgen.plan.picking import Pick
from specgen.results.folder import (
    JUNIT_FILE,
    REPORT_FILE,
    RUN_FILE,
    RUNNING_FILE,
    SOURCES_FILE,
    STATUS_FILE,
    JobStatus,
    read_record,
    read_status,
    rerun_ids,
    selected_ids,
    write_record,
    write_status,
)
from specgen.results.ownership import foreign_files, refuse_to_replace
from specgen.run.task import Task
from specgen.suite.suite import Suite

Mode = Literal["resume", "rerun-failed", "fresh"]


class EarlierRun(NamedTuple):
    """What the folder holds of the jobs that are about to run. All are by job id."""

    kept: dict[str, JobStatus]
    left_running: dict[str, dict[str, Any]]
    """The content of RUNNING_FILE."""
    attachable: set[str]
    """Of those, the ones that would be started in just the same way now."""
    note: str | None = None
    deferred: Sequence[str] = ()
    """The earlier run's jobs that this --rerun-failed does not select."""


@contextmanager
def locked(out: Path) -> Iterator[None]:
    if not out.exists():
        out.mkdir(parents=True, exist_ok=True)
        # Untracked results would count as a change, and be committed by accident.
        write_file(out / ".gitignore", "*\n")
    with (out / ".lock").open("a") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SpecgenError(
                f"another `specgen run` or `specgen ab` is writing to {out}"
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield


def of_earlier_run(out: Path, picks: Sequence[Pick]) -> list[Pick]:
    """The picks that the run in `out` was about. The others have not failed."""
    ids = rerun_ids(read_record(out / RUN_FILE))
    known = [pick for pick in picks if pick.job.id in ids]
    if picks and not known:
        raise SpecgenError(f"--rerun-failed needs an earlier run of these jobs, and {out} has none")
    return known


class RunState:
    def __init__(self, out: Path, tasks: Sequence[Task], executor: str, suite: Suite) -> None:
        self.out, self._tasks, self._executor, self._suite = out, tasks, executor, suite
        self.source = source_state(suite)
        self._statuses: dict[str, JobStatus] = {}
        self._deferred: Sequence[str] = ()
        self._started: dict[str, float] = {}

    def require_own_folder(self) -> None:
        """Raises if the run would replace or delete a file that specgen did not write."""
        started: set[str] = set()
        with suppress(SpecgenError):
            started = rerun_ids(read_record(self.out / RUN_FILE))
        refuse_to_replace(foreign_files(self.out, (task.job.id for task in self._tasks), started))

    def earlier(self, mode: Mode) -> EarlierRun:
        """Read what an earlier run left. One that finished is not resumed, but run again."""
        try:
            return self._earlier(mode)
        except SpecgenError as error:
            if error.span and mode != "fresh":
                error.hint = error.hint or "--fresh starts anew"
            raise

    def _earlier(self, mode: Mode) -> EarlierRun:
        run = None if mode == "fresh" else read_record(self.out / RUN_FILE)
        unfinished = run is not None and run.get("finished") is False
        same = run is not None and run.get("source") == self.source and not self._untracked_edit()
        ids = rerun_ids(run) if mode == "rerun-failed" else selected_ids(run)
        keeps: tuple[str, ...] = ("passed", "failed", "timeout") if unfinished and same else ()
        keeps = ("passed",) if mode == "rerun-failed" else keeps
        earlier = EarlierRun({}, {}, set())
        for task in self._tasks:
            key = task.job.id
            status = read_status(task.folder) if key in ids else None
            if status is None:
                if record := read_record(task.folder / RUNNING_FILE):
                    earlier.left_running[key] = record
                    if same and self.stamp(task).items() <= record.items():
                        earlier.attachable.add(key)
            elif status.status in keeps and self._is_of(task, status):
                earlier.kept[key] = status._replace(allow_failure=task.job.allow_failure)
        if unfinished and not same and mode == "resume":
            note = f"the unfinished run in {self.out} is not resumed: source files have changed"
            return earlier._replace(note=note)
        others = ids.difference(task.job.id for task in self._tasks)
        deferred = sorted(others) if mode == "rerun-failed" else []
        return earlier._replace(note=self._staleness(earlier.kept.values()), deferred=deferred)

    def inputs(self, task: Task) -> Mapping[str, str]:
        """The task's `files`, for a job that has just ended."""
        return without_outputs(self._suite.project.root, task.files, self._started.get(task.job.id))

    def _is_of(self, task: Task, status: JobStatus) -> bool:
        changed = changed_files(self._suite, task.job, status.files)
        return status.fingerprint == task.fingerprint and not changed

    def _untracked_edit(self) -> bool:
        """Tell whether an untracked file that the run began with has changed."""
        recorded = (read_record(self.out / SOURCES_FILE) or {}).get("files")
        files = recorded.items() if isinstance(recorded, dict) else ()
        return any(file_checksum(self._suite.project.root / path) != old for path, old in files)

    def _staleness(self, kept: Collection[JobStatus]) -> str | None:
        """Why kept results may no longer hold."""
        if kept and not self.source:
            return "note: outside git, kept results are checked only against their own scripts"
        if older := sum(status.source != self.source for status in kept):
            return f"note: tracked files have changed since {plural(older, 'kept result')}"
        return None

    def stamp(self, task: Task) -> dict[str, Any]:
        """What a started job notes of itself, for a later run to tell whether it still counts."""
        return {"executor": self._executor, "source": self.source, "fingerprint": task.fingerprint}

    def begin(self, kept: Sequence[JobStatus], deferred: Sequence[str]) -> None:
        """Clear the earlier run's results, so that none passes for this run's if it is killed."""
        self._statuses, self._deferred = {status.id: status for status in kept}, deferred
        for name in (JUNIT_FILE, REPORT_FILE):
            (self.out / name).unlink(missing_ok=True)
        for task in self._tasks:
            if task.job.id in self._statuses:
                write_status(task.folder, self._statuses[task.job.id])
            elif (task.folder / STATUS_FILE).exists():
                self.clear(task, 1)
                (task.folder / STATUS_FILE).unlink()
        root, out = self._suite.project.root, self.out.resolve()
        sources = untracked_sources(self._suite).items()
        own = [out / task.job.id for task in self._tasks] if root.is_relative_to(out) else [out]
        outside = {p: c for p, c in sources if not any(map((root / p).is_relative_to, own))}
        write_record(self.out / SOURCES_FILE, {"files": outside})
        self.write(finished=False)

    def clear(self, task: Task, attempt: int) -> None:
        """Remove what an earlier attempt left, but keep the logs of this run's attempts."""
        if attempt == 1:
            for log in (task.log, *task.folder.glob("job.attempt-*.log")):
                log.unlink(missing_ok=True)
        elif task.log.exists():
            kept_as = task.folder / f"job.attempt-{attempt - 1}.log"
            if kept_as.exists():
                task.log.unlink()
            else:
                task.log.rename(kept_as)
        for folder in (task.output, task.folder / "home"):
            if folder.is_symlink():
                folder.unlink()
            elif folder.exists():
                shutil.rmtree(folder)

    def prepare(self, task: Task, attempt: int) -> None:
        self.clear(task, attempt)
        self._started[task.job.id] = time.time()
        task.output.mkdir(parents=True)
        if task.on_host:
            Path(task.env["HOME"]).mkdir()

    def enter(self, task: Task, status: JobStatus) -> None:
        self._statuses[status.id] = status
        write_status(task.folder, status)
        (task.folder / RUNNING_FILE).unlink(missing_ok=True)

    @property
    def statuses(self) -> list[JobStatus]:
        """The statuses of the jobs that have ended, in the suite's order."""
        return [self._statuses[t.job.id] for t in self._tasks if t.job.id in self._statuses]

    def document(self, *, finished: bool) -> dict[str, Any]:
        return {
            "executor": self._executor,
            "finished": finished,
            "source": self.source,
            "selected": [task.job.id for task in self._tasks],
            "deferred": list(self._deferred),
            "jobs": [status.record() for status in self.statuses],
        }

    def write(self, *, finished: bool) -> None:
        write_record(self.out / RUN_FILE, self.document(finished=finished))

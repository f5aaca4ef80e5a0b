"""Runs jobs on Slurm, and finds them again after a restart."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import duration, plural
from specgen.files.write import write_file
from specgen.render.sbatch import is_contained, sbatch_script
from specgen.render.settings import read_slurm
from specgen.results.folder import RUNNING_FILE, write_record
from specgen.run.executors import slurm_client
from specgen.run.executors.base import Tell
from specgen.run.executors.slurm_client import QueueEntry, Refused, Unreachable
from specgen.run.executors.slurm_states import (
    ENDED,
    from_files,
    from_state,
    never_starts,
    not_started,
)
from specgen.run.task import Outcome, Task
from specgen.suite.suite import Suite

PATIENCE_SECONDS = 600
"""How long the controller may stay silent, or refuse submissions while none of ours is queued."""
_POLL_SECONDS = (0.25, 15.0)
_SETTLE_SECONDS = 60
"""How long a network file system may take to show what a node wrote."""
_RESUBMIT_SECONDS = 30
_QUEUE_FULL = re.compile("MaxSubmit|GrpSubmit")


@dataclass
class _Submitted:
    task: Task
    name: str
    """Unique, and chosen before sbatch runs: it finds the job even if no number came back."""
    number: str | None = None
    state: str = "submitted"
    verdict: Outcome | None = None
    """Set once specgen wants the job gone, to what it will report then."""
    doubted: bool = False
    """The last poll found it missing or hopeless. One poll alone can catch Slurm half-way."""
    ended_at: float | None = None


class SlurmExecutor:
    name = "slurm"
    uses_this_machine = False
    survives_hangup = True
    container_settings = "`slurm.image` or `launcher`"
    batch_script = staticmethod(sbatch_script)
    is_contained = staticmethod(is_contained)

    def __init__(self, root: Path, max_queued: int, tell: Tell) -> None:
        self._root, self._max_queued, self._tell = root, max_queued, tell
        self._jobs: dict[str, _Submitted] = {}
        self._ended: list[tuple[Task, Outcome]] = []
        self._last_change = self._next_poll = self._hold_until = time.monotonic()
        self._silent_since: float | None = None
        self._full_since: float | None = None
        self._cancelling = False

    @classmethod
    def create(cls, suite: Suite, gpus: int | None, tell: Tell, *, serial: bool) -> SlurmExecutor:
        max_queued = 1 if serial else read_slurm(suite.project.settings).max_queued
        return cls(suite.project.root, max_queued, tell)

    def require_ready(self) -> None:
        slurm_client.require_commands()

    def describe(self) -> str:
        return f"Slurm, at most {self._max_queued} at a time"

    def order(self, tasks: list[Task]) -> list[Task]:
        return sorted(tasks, key=lambda task: -task.pick.seconds)

    def obstacle(self, task: Task) -> str | None:
        return None

    def has_room(self, task: Task) -> bool:
        answering = self._silent_since is None and time.monotonic() >= self._hold_until
        return answering and len(self._jobs) < self._max_queued

    def start(self, task: Task, record: Mapping[str, Any]) -> None:
        assert task.batch_script is not None
        job = _Submitted(task, f"{task.job.id}.{os.urandom(4).hex()}")
        script, path = task.folder / "job.sbatch", task.folder / RUNNING_FILE
        write_file(script, task.batch_script, executable=True)
        write_record(path, {**record, "slurm_name": job.name})
        try:
            job.number = slurm_client.submit(script, job.name, task.log, self._root, task.env)
        except Unreachable as error:
            self._note_silence(error)
        except Refused as error:
            self._ended.append((task, self._refusal(task, error)))
            return
        else:
            self._full_since = None
            write_record(path, {**record, "slurm_name": job.name, "slurm_job": job.number})
            job.state = f"submitted as Slurm job {job.number}"
        self._jobs[task.job.id] = job
        self._poll_soon()

    def _refusal(self, task: Task, error: Refused) -> Outcome:
        if _QUEUE_FULL.search(error.message):
            now = time.monotonic()
            self._full_since = now if self._jobs else self._full_since or now
            if now - self._full_since < PATIENCE_SECONDS:
                self._hold_until = now + _RESUBMIT_SECONDS
                return Outcome("lost")
        return not_started(task, error.message)

    def adopt(self, task: Task, record: Mapping[str, Any], *, wanted: bool) -> bool:
        number = record.get("slurm_job")
        job = _Submitted(task, str(record.get("slurm_name")), str(number) if number else None)
        job.state = f"{'reattached to' if wanted else 'replacing'} Slurm job {number or job.name}"
        job.verdict = None if wanted else Outcome("lost")
        self._jobs[task.job.id] = job
        return True

    def poll(self) -> list[tuple[Task, Outcome]]:
        if self._jobs and time.monotonic() >= self._next_poll:
            try:
                self._look()
            except (Unreachable, Refused) as error:
                self._note_silence(error)
            else:
                if self._silent_since is not None:
                    self._tell("Slurm answers again")
                self._silent_since = None
            # Often while things happen, and seldom during hours of training.
            now, (shortest, longest) = time.monotonic(), _POLL_SECONDS
            self._next_poll = now + min(max(shortest, (now - self._last_change) / 4), longest)
        ended, self._ended = self._ended, []
        return ended

    def _look(self) -> None:
        entries = slurm_client.queue()
        unwanted = []
        for job in list(self._jobs.values()):
            entry = entries.get(job.name)
            if outcome := self._judge(job, entry):
                del self._jobs[job.task.job.id]
                self._ended.append((job.task, outcome))
                self._last_change = time.monotonic()
            elif entry and job.verdict and entry.state not in (*ENDED, "COMPLETING"):
                unwanted.append(entry.number)
        if unwanted:
            slurm_client.cancel(unwanted)
            self._last_change = time.monotonic()

    def _judge(self, job: _Submitted, entry: QueueEntry | None) -> Outcome | None:
        doubted, job.doubted = job.doubted, entry is None or never_starts(entry)
        if entry is None:
            return (job.verdict or from_files(job.task, job.number)) if doubted else None
        job.number = entry.number
        if entry.state in ENDED:
            if job.verdict and (job.verdict.status != "cancelled" or entry.state == "CANCELLED"):
                return job.verdict
            return from_state(job.task, entry) if self._settled(job, entry) else None
        if entry.state == "RUNNING":
            job.state = f"running as Slurm job {entry.number}"
        elif entry.state == "PENDING" and entry.reason != "None":
            job.state = f"pending as Slurm job {entry.number} ({entry.reason})"
        if doubted and job.doubted:
            job.verdict = job.verdict or not_started(job.task, entry.reason)
        return None

    def _settled(self, job: _Submitted, entry: QueueEntry) -> bool:
        job.ended_at = job.ended_at or time.monotonic()
        if entry.state == "COMPLETED":
            visible = len(job.task.recorded_exits()) >= job.task.job.nodes
        else:
            visible = entry.state != "FAILED" or job.task.log.exists()
        return visible or time.monotonic() - job.ended_at > _SETTLE_SECONDS

    def _note_silence(self, error: SpecgenError) -> None:
        now = time.monotonic()
        if self._silent_since is None:
            self._silent_since = now
            self._tell(f"{error.message}; trying again for {duration(PATIENCE_SECONDS)}")
        elif now - self._silent_since > PATIENCE_SECONDS:
            raise SpecgenError(f"Slurm has stopped answering: {error.message}")

    def _poll_soon(self) -> None:
        self._last_change = time.monotonic()
        self._next_poll = min(self._next_poll, self._last_change + _POLL_SECONDS[0])

    def states(self) -> Mapping[str, str]:
        return {key: job.state for key, job in self._jobs.items()}

    def cancel(self, *, at_once: bool) -> None:
        if not self._cancelling:
            self._cancelling = True
            for job in self._jobs.values():
                job.verdict = job.verdict or Outcome("cancelled")
            self._last_change = self._next_poll = time.monotonic()
        elif at_once:
            raise KeyboardInterrupt

    def leave(self) -> None:
        if self._jobs:
            numbers = " ".join(job.number for job in self._jobs.values() if job.number)
            ending = f", and `scancel {numbers}` ends them" if numbers else ""
            left = plural(len(self._jobs), "job")
            self._tell(f"{left} may still be on Slurm: the same command reattaches{ending}")

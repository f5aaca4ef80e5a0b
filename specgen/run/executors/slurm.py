"""Runs jobs on Slurm, and finds them again after a restart."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import duration, plural
from specgen.files.write import write_file
from specgen.render.sbatch import is_contained, sbatch_script
from specgen.render.settings import read_slurm
from specgen.results.folder import RUNNING_FILE, SCRIPT_FILE, write_record
from specgen.run.executors import slurm_client
from specgen.run.executors.base import Tell
from specgen.run.executors.ports import PortRanges
from specgen.run.executors.slurm_client import Cluster, QueueEntry, Refused, Unreachable
from specgen.run.executors.slurm_states import (
    ENDED,
    from_files,
    from_state,
    not_started,
    waiting_text,
)
from specgen.run.task import AttemptOutcome, Task
from specgen.suite.suite import Suite

PATIENCE_SECONDS = 600
"""How long the controller may stay silent, or refuse submissions while none of ours is queued."""
_POLL_SECONDS = (0.25, 15.0)
_SETTLE_SECONDS = 60
"""How long a network file system may take to show what a node wrote."""
_RESUBMIT_SECONDS = 30
"""The longest pause before another submission. The pauses double up to it."""
_TRY_AGAIN = re.compile("MaxSubmit|GrpSubmit|Rate limit exceeded|try again")


@dataclass
class _Submitted:
    task: Task
    name: str
    """Unique, and chosen before sbatch runs: it finds the job even if no number came back."""
    clusters: list[Cluster]
    """Where to look for it. Several only while sbatch's answer is lost."""
    number: str | None = None
    state: str = "submitted"
    verdict: AttemptOutcome | None = None
    """Set once specgen wants the job gone, to what it will report then."""
    if_absent: AttemptOutcome | None = None
    """What to report if it never reached Slurm, in place of another submission."""
    missing: bool = False
    """The last poll did not find it. One poll alone can catch Slurm half-way."""
    pending_since: float | None = None
    ended_at: float | None = None
    masked_bytes: int = 0

    def mask_log(self) -> None:
        """Slurm writes the log itself, and specgen may be killed before the job ends."""
        with suppress(OSError):
            size = self.task.log.stat().st_size
            self.task.secrets.mask_files([self.task.log], self.masked_bytes)
            self.masked_bytes = size


class SlurmExecutor:
    name = "slurm"
    uses_this_machine = False
    survives_hangup = True
    container_settings = "`slurm.image` or `launcher`"
    batch_script = staticmethod(sbatch_script)
    is_contained = staticmethod(is_contained)

    def __init__(self, root: Path, max_queued: int, max_pending: int | None, tell: Tell) -> None:
        self._root, self._tell = root, tell
        self._max_queued, self._max_pending = max_queued, max_pending
        self._jobs: dict[str, _Submitted] = {}
        self._ended: list[tuple[Task, AttemptOutcome]] = []
        self._last_change = self._next_poll = self._hold_until = time.monotonic()
        self._silent_since: float | None = None
        self._failing_since: float | None = None
        self._pause = 1
        self._cancelling = False
        self._ports = PortRanges()

    @classmethod
    def create(cls, suite: Suite, gpus: int | None, tell: Tell, *, serial: bool) -> SlurmExecutor:
        slurm = read_slurm(suite.project.settings)
        return cls(suite.project.root, 1 if serial else slurm.max_queued, slurm.max_pending, tell)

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
        return answering and len(self._jobs) < self._max_queued and self._ports.has_room(task)

    def start(self, task: Task, record: Mapping[str, Any]) -> None:
        assert task.batch_script is not None
        name, ports = f"{task.job.id}.{os.urandom(4).hex()}", self._ports.take(task)
        job = _Submitted(task, name, slurm_client.possible_clusters(task.batch_script))
        record = {**record, **ports, "slurm_name": name, "slurm_clusters": job.clusters}
        script, path = task.folder / "job.sbatch", task.folder / RUNNING_FILE
        task.write_script(SCRIPT_FILE, task.script)
        write_file(script, task.batch_script, executable=True)
        write_record(path, record)
        try:
            env = {**task.env, **ports}
            job.number, cluster = slurm_client.submit(script, name, task.log, self._root, env)
        except Unreachable as error:
            self._note_silence(error)
            if not self._hold_back():
                job.if_absent = not_started(task, error.message)
        except Refused as error:
            self._ended.append((task, self._refusal(task, error)))
            return
        else:
            self._failing_since, self._pause, job.clusters = None, 1, [cluster]
            write_record(path, {**record, "slurm_job": job.number, "slurm_clusters": job.clusters})
            job.state = f"submitted as Slurm job {job.number}"
        task.secrets.mask_files([script])  # Slurm has its own copy.
        self._jobs[task.job.id] = job
        self._poll_soon()

    def _refusal(self, task: Task, error: Refused) -> AttemptOutcome:
        if _TRY_AGAIN.search(error.message) and self._hold_back():
            return AttemptOutcome("lost")
        return not_started(task, error.message)

    def _hold_back(self) -> bool:
        """Pause the submissions. False if they have failed for too long, with none in the queue."""
        now = time.monotonic()
        self._failing_since = now if self._jobs else self._failing_since or now
        if now - self._failing_since >= PATIENCE_SECONDS:
            return False
        self._pause = min(2 * self._pause, _RESUBMIT_SECONDS)
        self._hold_until = now + self._pause
        return True

    def adopt(self, task: Task, record: Mapping[str, Any], *, wanted: bool) -> bool:
        number, stored = record.get("slurm_job"), record.get("slurm_clusters")
        clusters = slurm_client.possible_clusters(task.batch_script or "")
        if stored and isinstance(stored, list):
            clusters = [str(each) if each else None for each in stored]
        name = str(record.get("slurm_name"))
        job = _Submitted(task, name, clusters, str(number) if number else None)
        self._ports.restore(task, record)
        job.state = f"{'reattached to' if wanted else 'replacing'} Slurm job {number or job.name}"
        job.verdict = None if wanted else AttemptOutcome("lost")
        self._jobs[task.job.id] = job
        return True

    def poll(self) -> list[tuple[Task, AttemptOutcome]]:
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
        for task, _ in ended:
            self._ports.release(task)
        return ended

    def _look(self) -> None:
        clusters = dict.fromkeys(each for job in self._jobs.values() for each in job.clusters)
        queues = {cluster: slurm_client.queue(cluster) for cluster in clusters}
        unwanted = []
        for job in list(self._jobs.values()):
            job.clusters = [c for c in job.clusters if job.name in queues[c]][:1] or job.clusters
            entry = queues[job.clusters[0]].get(job.name)
            if outcome := self._judge(job, entry):
                del self._jobs[job.task.job.id]
                self._ended.append((job.task, outcome))
                self._last_change = time.monotonic()
            elif entry and job.verdict and entry.state not in (*ENDED, "COMPLETING"):
                unwanted.append(job)
        for cluster, numbers in _by_cluster(unwanted).items():
            slurm_client.cancel(numbers, cluster)
            self._last_change = time.monotonic()

    def _judge(self, job: _Submitted, entry: QueueEntry | None) -> AttemptOutcome | None:
        was_missing, job.missing = job.missing, entry is None
        if entry is None:
            if not was_missing:
                return None
            outcome = from_files(job.task, job.number)
            return job.verdict or (job.if_absent if outcome.status == "lost" else None) or outcome
        job.number = entry.number
        if entry.state in ENDED:
            if job.verdict and (job.verdict.status != "cancelled" or entry.state == "CANCELLED"):
                return job.verdict
            return from_state(job.task, entry) if self._settled(job, entry) else None
        if entry.state == "RUNNING":
            job.mask_log()
            job.state = f"running as Slurm job {entry.number}"
        elif entry.state == "PENDING":
            self._note_waiting(job, entry)
        return None

    def _note_waiting(self, job: _Submitted, entry: QueueEntry) -> None:
        if entry.reason != "None":
            job.state = waiting_text(entry)
        job.pending_since = job.pending_since or time.monotonic()
        if self._max_pending and time.monotonic() - job.pending_since > self._max_pending:
            why = f"{entry.reason} after {duration(self._max_pending)}, the `slurm.max_pending`"
            job.verdict = job.verdict or not_started(job.task, why)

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
                job.verdict = job.verdict or AttemptOutcome("cancelled")
            self._last_change = self._next_poll = time.monotonic()
        elif at_once:
            raise KeyboardInterrupt

    def leave(self) -> None:
        if self._jobs:
            commands = "; ".join(
                " ".join(["scancel", *slurm_client.on(cluster), *numbers])
                for cluster, numbers in _by_cluster(self._jobs.values()).items()
            )
            ending = f", and `{commands}` ends them" if commands else ""
            left = plural(len(self._jobs), "job")
            self._tell(f"{left} may still be on Slurm: the same command reattaches{ending}")


def _by_cluster(jobs: Iterable[_Submitted]) -> dict[Cluster, list[str]]:
    numbers: dict[Cluster, list[str]] = {}
    for job in jobs:
        if job.number and len(job.clusters) == 1:
            numbers.setdefault(job.clusters[0], []).append(job.number)
    return numbers

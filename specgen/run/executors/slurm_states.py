"""What Slurm's states and reasons mean for a job."""

from __future__ import annotations

import re

from specgen.core.wording import duration
from specgen.plan.runners import shape
from specgen.run.executors.slurm_client import QueueEntry
from specgen.run.logs import last_bytes
from specgen.run.task import NOT_RUN, AttemptOutcome, Task, job_outcome, timeout_outcome

_BROKEN = ("NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "DEADLINE", "SPECIAL_EXIT")
ENDED = frozenset(["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", *_BROKEN])
_LASTING = re.compile(
    "Partition(Config|NodeLimit|TimeLimit)|DependencyNeverSatisfied|BadConstraints"
    "|MaxMemPerLimit|JobHoldMaxRequeue|launch.failed.requeued.held"
    "|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)Max.*Per(Job|Node)|QOSMin"
)
_STOPPED = re.compile(rb"\*\*\* (?:JOB|STEP) [0-9.]+ ON \S+ CANCELLED AT (.*)\*\*\*")
_FORGOTTEN = "Slurm no longer knows the job, and it left no exit status"


def waiting_text(entry: QueueEntry) -> str:
    """The reason for which a job is pending, and whether that may never change.

    No reason proves that: Slurm shows the reason of one partition while the job waits for another,
    and release 23.11 without accounting shows InvalidAccount for the whole wait.
    """
    text = f"pending as Slurm job {entry.number} ({entry.reason})"
    lasting = "; if this lasts, check the job's size and the `slurm` settings"
    return text + lasting if _LASTING.search(entry.reason) else text


def not_started(task: Task, why: str) -> AttemptOutcome:
    """Fail a job that Slurm did not start. It is no skip, as a setting may be wrong."""
    asked = f"{shape(task.job.nodes, task.pick.gpus)} for {duration(task.job.time_limit)}"
    return AttemptOutcome("failed", f"Slurm did not start it ({asked}): {why}")


def from_state(task: Task, entry: QueueEntry) -> AttemptOutcome:
    """Judge a job by its state. One that was cancelled or lost its node can exit with 0."""
    exits = task.recorded_exits()
    seconds = max((seconds for _, seconds in exits), default=entry.seconds)
    if entry.state == "TIMEOUT":
        return timeout_outcome(task, entry.seconds)
    if entry.state == "CANCELLED":
        return AttemptOutcome("cancelled", f"Slurm job {entry.number} was cancelled", entry.seconds)
    if entry.state in _BROKEN:
        reason = f"Slurm job {entry.number} ended as {entry.state}"
        return AttemptOutcome("failed", reason, seconds, entry.exit_code)
    if not task.log.exists():
        reason = f"Slurm job {entry.number} wrote no log: the nodes must share the results folder"
        return AttemptOutcome("failed", reason, seconds, entry.exit_code)
    if entry.state == "COMPLETED" and task.launcher and not exits:
        return AttemptOutcome("failed", NOT_RUN, seconds, 0)
    if entry.state == "COMPLETED":
        return job_outcome(task, _first_failure(task, exits), seconds)
    return job_outcome(task, _first_failure(task, exits) or entry.exit_code or 1, seconds)


def from_files(task: Task, number: str | None) -> AttemptOutcome:
    """Judge a job by its files. The controller forgets it minutes after its end."""
    exits = task.recorded_exits()
    if causes := b"".join(_STOPPED.findall(last_bytes(task.log))):
        if b"TIME LIMIT" in causes:
            return timeout_outcome(task, None)
        # Slurm also says so of the nodes that it stops after one has failed.
        if not 0 < _first_failure(task, exits) <= 128:
            if cause := re.search(rb"DUE TO (TASK FAILURE|NODE FAILURE|PREEMPTION)", causes):
                reason = f"Slurm job {number} ended due to {cause[1].decode().lower()}"
                return AttemptOutcome("failed", reason, None, _first_failure(task, exits) or None)
            return AttemptOutcome("cancelled", f"Slurm job {number} was cancelled")
    if _first_failure(task, exits) or len(exits) == task.job.nodes:
        return job_outcome(task, _first_failure(task, exits), max(seconds for _, seconds in exits))
    if not task.log.exists():
        return AttemptOutcome("lost") if number is None else AttemptOutcome("cancelled", _FORGOTTEN)
    return AttemptOutcome("failed", _FORGOTTEN)


def _first_failure(task: Task, exits: list[tuple[int, int]]) -> int:
    """Choose an exit status: a node's own failure, then a skip, then that of a killed node."""
    codes, skip = (code for code, _ in exits if code), task.settings.skip_exit_code
    return min(codes, key=lambda code: (code > 128, code == skip), default=0)

"""What Slurm's states and reasons mean for a job."""

from __future__ import annotations

import math
import re

from specgen.core.wording import duration
from specgen.plan.runners import shape
from specgen.run.executors.slurm_client import QueueEntry
from specgen.run.logs import last_bytes
from specgen.run.task import NOT_RUN, Outcome, Task, job_outcome, timeout_outcome

_BROKEN = ("NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "DEADLINE", "SPECIAL_EXIT")
ENDED = frozenset(["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", *_BROKEN])
# Limits on one job never lift. Those on a user or a group do, as other jobs end.
_SHAPE_REASONS = re.compile(
    "Partition(Config|NodeLimit|TimeLimit)|DependencyNeverSatisfied|BadConstraints"
    "|MaxMemPerLimit|JobHoldMaxRequeue|launch.failed.requeued.held"
)
_ACCOUNT_REASONS = re.compile(
    "Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)Max.*Per(Job|Node)|QOSMin"
)
SHAPE_SECONDS = 5
ACCOUNT_SECONDS = 180
"""Slurm 23.11 without an accounting database shows InvalidAccount for 30 s, then runs the job."""
_FORGOTTEN = "Slurm no longer knows the job, and it left no exit status"


def final_after(entry: QueueEntry) -> float:
    """For how many seconds its reason must last to show that the job will never start."""
    if entry.state == "PENDING" and _SHAPE_REASONS.search(entry.reason):
        return SHAPE_SECONDS
    if entry.state == "PENDING" and _ACCOUNT_REASONS.search(entry.reason):
        return ACCOUNT_SECONDS
    return math.inf


def not_started(task: Task, why: str) -> Outcome:
    """A failure, not a skip: Slurm gives one reason for a job too large and a wrong setting."""
    asked = f"{shape(task.job.nodes, task.pick.gpus)} for {duration(task.job.time_limit)}"
    return Outcome("failed", f"Slurm can never start it ({asked}): {why}")


def from_state(task: Task, entry: QueueEntry) -> Outcome:
    """The state decides: a job that was cancelled, or lost its node, can have exit code 0."""
    exits = task.recorded_exits()
    seconds = max((seconds for _, seconds in exits), default=entry.seconds)
    if entry.state == "TIMEOUT":
        return timeout_outcome(task, entry.seconds)
    if entry.state == "CANCELLED":
        return Outcome("cancelled", f"Slurm job {entry.number} was cancelled", entry.seconds)
    if entry.state in _BROKEN:
        reason = f"Slurm job {entry.number} ended as {entry.state}"
        return Outcome("failed", reason, seconds, entry.exit_code)
    if not task.log.exists():
        reason = f"Slurm job {entry.number} wrote no log: the nodes must share the results folder"
        return Outcome("failed", reason, seconds, entry.exit_code)
    if entry.state == "COMPLETED" and task.launcher and not exits:
        return Outcome("failed", NOT_RUN, seconds, 0)
    if entry.state == "COMPLETED":
        return job_outcome(task, _first_failure(task, exits), seconds)
    return job_outcome(task, _first_failure(task, exits) or entry.exit_code or 1, seconds)


def from_files(task: Task, number: str | None) -> Outcome:
    """For a job that the controller has forgotten, as it does minutes after the end."""
    exits, tail = task.recorded_exits(), last_bytes(task.log)
    if ended := re.search(rb"\*\*\* (?:JOB|STEP) [0-9.]+ ON \S+ CANCELLED AT (.*)\*\*\*", tail):
        if b"TIME LIMIT" in ended[1]:
            return timeout_outcome(task, None)
        # Slurm also says so of the nodes that it stops after one has failed.
        if not 0 < _first_failure(task, exits) <= 128:
            return Outcome("cancelled", f"Slurm job {number} was cancelled")
    if _first_failure(task, exits) or len(exits) == task.job.nodes:
        return job_outcome(task, _first_failure(task, exits), max(seconds for _, seconds in exits))
    if not task.log.exists():
        return Outcome("lost") if number is None else Outcome("cancelled", _FORGOTTEN)
    return Outcome("failed", _FORGOTTEN)


def _first_failure(task: Task, exits: list[tuple[int, int]]) -> int:
    """A node's own failure comes first, then a skip, then the nodes that were killed for either."""
    codes, skip = (code for code, _ in exits if code), task.settings.skip_exit_code
    return min(codes, key=lambda code: (code > 128, code == skip), default=0)

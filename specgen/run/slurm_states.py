"""What Slurm's states and reasons mean for a job."""

from __future__ import annotations

import re

from specgen.run.logs import last_bytes
from specgen.run.slurm_client import QueueEntry
from specgen.run.tasks import Outcome, Task, exit_outcome
from specgen.wording import duration, plural

_BROKEN = ("NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "DEADLINE", "SPECIAL_EXIT")
ENDED = frozenset(["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", *_BROKEN])
_TOO_LARGE = re.compile(
    "PartitionNodeLimit|PartitionConfig|Requested node configuration is not available"
    "|Node count specification invalid|More processors requested than permitted"
)
# Limits on one job never lift. Those on a user or a group do, as other jobs end.
_HOPELESS = re.compile(
    "PartitionTimeLimit|DependencyNeverSatisfied|BadConstraints|Invalid(Account|QOS)"
    "|(Account|QOS)NotAllowed|(QOS|Assoc)Max.*Per(Job|Node)|QOSMin|MaxMemPerLimit"
    "|JobHoldMaxRequeue|launch.failed.requeued.held"
)


def never_starts(entry: QueueEntry) -> bool:
    hopeless = _TOO_LARGE.search(entry.reason) or _HOPELESS.search(entry.reason)
    return entry.state == "PENDING" and bool(hopeless)


def not_started(task: Task, why: str) -> Outcome:
    """A job that is too large for the cluster is skipped, as it is on one machine."""
    if _TOO_LARGE.search(why):
        size = f"{plural(task.job.nodes, 'node')} x {plural(task.pick.gpus, 'GPU')}"
        return Outcome("skipped", f"Slurm can never start it on {size}: {why}")
    return Outcome("failed", f"Slurm can never start it: {why}")


def from_state(task: Task, entry: QueueEntry) -> Outcome:
    """The state decides: a job that was cancelled, or lost its node, can have exit code 0."""
    exits = task.recorded_exits()
    seconds = max((seconds for _, seconds in exits), default=entry.seconds)
    if entry.state == "TIMEOUT":
        return _timeout(task, entry.seconds)
    if entry.state == "CANCELLED":
        return Outcome("cancelled", f"Slurm job {entry.number} was cancelled", entry.seconds)
    if entry.state in _BROKEN:
        reason = f"Slurm job {entry.number} ended as {entry.state}"
        return Outcome("failed", reason, seconds, entry.exit_code)
    if not task.log.exists():
        reason = f"Slurm job {entry.number} wrote no log: the nodes must share the results folder"
        return Outcome("failed", reason, seconds, entry.exit_code)
    if entry.state == "COMPLETED":
        return exit_outcome(_first_failure(exits), seconds)
    return exit_outcome(_first_failure(exits) or entry.exit_code or 1, seconds)


def from_files(task: Task, number: str | None) -> Outcome:
    """For a job that the controller has forgotten, as it does minutes after the end."""
    exits, tail = task.recorded_exits(), last_bytes(task.log)
    if ended := re.search(rb"\*\*\* (?:JOB|STEP) [0-9.]+ ON \S+ CANCELLED AT (.*)\*\*\*", tail):
        if b"TIME LIMIT" in ended[1]:
            return _timeout(task, None)
        # Slurm also says so of the nodes that it stops after one has failed.
        if not 0 < _first_failure(exits) <= 128:
            return Outcome("cancelled", f"Slurm job {number} was cancelled")
    if _first_failure(exits) or len(exits) == task.job.nodes:
        return exit_outcome(_first_failure(exits), max(seconds for _, seconds in exits))
    if not task.log.exists():
        return Outcome("lost") if number is None else Outcome("cancelled", _FORGOTTEN)
    return Outcome("failed", _FORGOTTEN)


_FORGOTTEN = "Slurm no longer knows the job, and it left no exit status"


def _first_failure(exits: list[tuple[int, int]]) -> int:
    """A node's own failure comes before those of the nodes that were killed for it."""
    return min((code for code, _ in exits if code), key=lambda code: code > 128, default=0)


def _timeout(task: Task, seconds: int | None) -> Outcome:
    reason = f"ran past its time limit of {duration(task.job.time_limit)}"
    return Outcome("timeout", reason, seconds)

"""The loop of a run: start what fits, judge what ends, retry, and stop when told."""

from __future__ import annotations

import signal
import time
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.results.folder import LOG_FILE, RUNNING_FILE, JobStatus
from specgen.run.executors.base import Executor
from specgen.run.executors.machine import machine_id
from specgen.run.judge import Judge
from specgen.run.logs import first_found
from specgen.run.process import deferred_signals
from specgen.run.progress import Progress
from specgen.run.state import EarlierRun, RunState
from specgen.run.task import AttemptOutcome, Task

_TICK_SECONDS = 0.02
_REVIEW_SECONDS = 1.0


class RunPolicy(NamedTuple):
    retries: int = 0
    fail_fast: bool = False


class Engine:
    def __init__(
        self,
        executor: Executor,
        state: RunState,
        judge: Judge,
        progress: Progress,
        policy: RunPolicy,
    ) -> None:
        self._executor, self._state, self._judge = executor, state, judge
        self._progress, self._policy = progress, policy
        self._tasks: Sequence[Task] = ()
        self._waiting: dict[str, Task] = {}
        self._active: dict[str, str | None] = {}
        """The id of each job that has started, to the lock that it holds."""
        self._attempts: dict[str, int] = {}
        self._first_failure: dict[str, str] = {}
        self._stopped_by: str | None = None
        self._signals: list[int] = []

    def run(self, tasks: Sequence[Task], earlier: EarlierRun) -> bool:
        """Run the tasks. Return whether the run finished, and was not interrupted."""
        self._refuse_to_abandon(tasks, earlier)
        self._tasks = tasks
        with deferred_signals() as self._signals:
            try:
                self._progress.open(len(tasks) - len(earlier.kept))
                self._begin(tasks, earlier)
                self._loop()
            finally:
                self._executor.leave()
                self._mask_open_logs()
                self._progress.close()
            self._state.write(finished=not self._signals)
        return not self._signals

    def _mask_open_logs(self) -> None:
        """Mask the logs of running jobs, as CI may kill specgen and upload the folder."""
        for task in (task for task in self._tasks if task.job.id in self._active):
            task.secrets.mask_files([task.log])

    def _refuse_to_abandon(self, tasks: Sequence[Task], earlier: EarlierRun) -> None:
        for task in tasks:
            other = earlier.left_running.get(task.job.id, {}).get("executor", self._executor.name)
            if other != self._executor.name:
                raise SpecgenError(
                    f"an earlier run with --executor {other} may still be running {task.job.id}",
                    hint=f"finish that run, or end the job and delete {task.folder / RUNNING_FILE}",
                )

    def _begin(self, tasks: Sequence[Task], earlier: EarlierRun) -> None:
        # A kept job is compared again, since its golden may have changed.
        kept = [
            self._judge.again(task, status)
            for task in tasks
            if (status := earlier.kept.get(task.job.id))
        ]
        self._state.begin(kept, earlier.deferred)
        runnable = []
        for task in tasks:
            key = task.job.id
            if key in earlier.kept or self._adopt(task, earlier):
                continue
            if obstacle := self._executor.obstacle(task):
                self._state.clear(task, 1)
                self._close(task, self._status(task, AttemptOutcome("skipped", obstacle)))
            else:
                runnable.append(task)
        self._waiting = {task.job.id: task for task in self._executor.order(runnable)}

    def _adopt(self, task: Task, earlier: EarlierRun) -> bool:
        key = task.job.id
        if (record := earlier.left_running.get(key)) is None:
            return False
        wanted, attempt = key in earlier.attachable, record.get("attempt")
        self._attempts[key] = max(1, attempt) if wanted and isinstance(attempt, int) else 1
        if self._executor.adopt(task, record, wanted=wanted):
            self._active[key] = task.pick.lock
            self._progress.started(task)
            return True
        self._attempts[key] -= 1
        return False

    def _loop(self) -> None:
        handled, next_review = 0, 0.0
        while self._waiting or self._active:
            self._progress.update(self._executor.states())
            ended = self._executor.poll()
            for task, outcome in ended:
                self._end(task, outcome)
            if len(self._signals) > handled:
                handled = len(self._signals)
                if self._signals[0] == signal.SIGHUP and self._executor.survives_hangup:
                    return  # A lost connection is no reason to throw away hours on a cluster.
                self._stop("the run was interrupted", at_once=handled > 1)
            if ended:
                self._state.write(finished=False)
            if ended or time.monotonic() >= next_review:
                self._start_what_fits()
                next_review = time.monotonic() + _REVIEW_SECONDS
            else:
                time.sleep(_TICK_SECONDS)

    def _start_what_fits(self) -> None:
        for key, task in list(self._waiting.items()):
            locked = task.pick.lock and task.pick.lock in self._active.values()
            if not (self._signals or locked) and self._executor.has_room(task):
                attempt = self._attempts[key] = self._attempts.get(key, 0) + 1
                self._state.prepare(task, attempt)
                self._executor.start(task, {**self._state.stamp(task), "attempt": attempt})
                del self._waiting[key]
                self._active[key] = task.pick.lock
                self._progress.started(task)
                self._progress.update(self._executor.states())

    def _end(self, task: Task, outcome: AttemptOutcome) -> None:
        key = task.job.id
        del self._active[key]
        task.mask_secrets()
        self._progress.stopped(task)
        if outcome.status == "lost":
            self._attempts[key] -= 1
            if self._stopped_by is None:
                self._waiting = {key: task} | self._waiting
                return
            outcome = AttemptOutcome("cancelled")
        status = self._judge.verdict(task, self._status(task, outcome))
        if self._may_retry(task, status):
            listed = task.settings.retry_on
            found = first_found(task.log, listed)
            if found or not listed:
                reason = f"{status.reason}, with {found!r} in its log" if found else status.reason
                self._first_failure.setdefault(key, reason)
                self._progress.retrying(status._replace(reason=reason))
                self._waiting = {key: task} | self._waiting
                return
            self._progress.tell(
                f"{key}: not retried, because its log holds nothing from `retry_on`"
            )
        status = self._after_retries(status)
        self._close(task, status)
        if self._policy.fail_fast and status.blocks and self._stopped_by is None:
            self._stop(f"--fail-fast, after {key}", at_once=False)

    def _after_retries(self, status: JobStatus) -> JobStatus:
        first = self._first_failure.get(status.id)
        notes = [f"flaky: passed on attempt {status.attempts}"] if status.flaky else []
        if first and status.status == "skipped":  # A skip does not make up for a failure.
            notes = [f"skipped itself on attempt {status.attempts}"]
            status = status._replace(status="failed", failed_stage="job")
        if not notes:
            return status
        notes += [status.reason, f"the first failed: {first}" if first else ""]
        return status._replace(reason="; ".join(filter(None, notes)))

    def _may_retry(self, task: Task, status: JobStatus) -> bool:
        return (
            status.status in ("failed", "timeout")
            and status.attempts <= self._policy.retries
            and self._stopped_by is None
            and status.log is not None
            and not (status.completed and self._judge.lacks_golden(task))
        )

    def _status(self, task: Task, outcome: AttemptOutcome) -> JobStatus:
        job = task.job
        assert outcome.status != "lost"
        unexplained = outcome.status == "cancelled" and not outcome.reason
        cannot_run = outcome.status == "skipped" and outcome.exit_code is None
        started = job.id in self._attempts and task.log.exists()
        return JobStatus(
            id=job.id,
            name=job.name,
            status=outcome.status,
            reason=self._stopped_by or "" if unexplained else outcome.reason,
            attempts=0 if cannot_run else self._attempts.get(job.id, 0),
            allow_failure=job.allow_failure,
            log=f"{job.id}/{LOG_FILE}" if started else None,
            seconds=outcome.seconds if started else None,
            exit_code=outcome.exit_code,
            failed_stage="job" if outcome.status in ("failed", "timeout") else None,
            fingerprint=task.fingerprint,
            arguments=task.arguments,
            source=self._state.source,
            lightweight=task.lightweight,
            files=self._state.inputs(task),
            machine=machine_id() if self._executor.uses_this_machine else "",
        )

    def _close(self, task: Task, status: JobStatus) -> None:
        status = status._replace(reason=task.secrets.masked(status.reason))
        self._state.enter(task, status)
        self._progress.ended(status)

    def _stop(self, why: str, *, at_once: bool) -> None:
        if self._stopped_by is None:
            self._stopped_by = why
            self._progress.stopping(why, len(self._active))
        self._executor.cancel(at_once=at_once)
        self._mask_open_logs()
        for task in self._waiting.values():
            self._close(task, self._status(task, AttemptOutcome("cancelled")))
        self._waiting = {}

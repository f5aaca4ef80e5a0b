"""Commands that can be ended with everything they started, and with nothing else."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from specgen.files.secrets import Secrets

GRACE_SECONDS = 10.0
"""Between SIGTERM and SIGKILL: time for a trainer to flush its logs."""
POLL_SECONDS = 0.01
_STUCK_SECONDS = 30.0
MARKER = "SPECGEN_PROCESS_MARKS"

Stream = IO[Any] | int | None


class Ending(NamedTuple):
    exit_code: int
    """As a shell reports it: 128 + N after signal N."""
    seconds: float
    timed_out: bool


class MaskedLog:
    """A log that a command writes through a pipe, so that no secret is ever on the disk."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        log = path.open("ab")
        source, self.pipe = os.pipe()
        self._copier = threading.Thread(target=secrets.copy, args=(source, log), daemon=True)
        self._copier.start()

    def close(self) -> None:
        """Call it once the command has ended. A process that escaped may keep the pipe open."""
        os.close(self.pipe)
        self._copier.join(GRACE_SECONDS)


class Process:
    """A command in a session of its own. Call `poll` until it returns the Ending.

    Whatever the command leaves running is ended with it. A process group alone would miss
    torchrun's workers, which start sessions of their own, so on Linux descendants are also
    found by a random mark that they inherit in their environment.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdout: Stream = None,
        stderr: Stream = None,
        time_limit: float | None = None,
        mark: str | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.mark = mark or new_mark()
        variables = dict(os.environ if env is None else env)
        # Marks add up, so that ending a job also ends the jobs of a specgen inside it.
        variables[MARKER] = f"{variables.get(MARKER, '')} {self.mark}".strip()
        self._started = time.monotonic()
        self._time_limit = time_limit
        self._kill_at: float | None = None
        self._ending: Ending | None = None
        self._timed_out = False
        self._killed_at: float | None = None
        self._terminated: set[int] = set()
        """Those told to end since the command ended by itself."""
        self._empty_looks = 0
        self._child = subprocess.Popen(
            command,
            cwd=cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            pass_fds=pass_fds,
        )
        # Waiting in a thread gives the time of the exit, not that of the next poll.
        self._waiter = threading.Thread(target=self._await_exit, daemon=True)
        self._waiter.start()

    def _await_exit(self) -> None:
        code = self._child.wait()
        seconds = time.monotonic() - self._started
        self._ending = Ending(code if code >= 0 else 128 - code, seconds, self._timed_out)

    @property
    def exited(self) -> bool:
        """Whether the command itself has ended. Its descendants may not have."""
        return self._ending is not None

    def poll(self) -> Ending | None:
        """The Ending, once the command and all its descendants are gone."""
        now = time.monotonic()
        seconds = now - self._started
        if self._ending is not None:
            survivors = self._survivors()
            # A process shows no environment during exec, so one empty look proves nothing.
            self._empty_looks = 0 if survivors else self._empty_looks + 1
            if self._empty_looks > 1:
                return self._ending
            if self._kill_at is None or self._terminated:
                self._kill_at = self._kill_at or now + GRACE_SECONDS
                _send([pid for pid in survivors if pid not in self._terminated], signal.SIGTERM)
                self._terminated.update([self._child.pid, *survivors])
        elif self._kill_at is None and self._time_limit is not None and seconds >= self._time_limit:
            self._timed_out = True
            self.terminate()
        if self._kill_at is not None and now >= self._kill_at:
            self._signal(signal.SIGKILL)
            self._killed_at = self._killed_at or now
            # A process stuck in a call to the GPU ignores even SIGKILL, and must not hang the run.
            if now >= self._killed_at + _STUCK_SECONDS:
                return self._ending or Ending(128 + signal.SIGKILL, seconds, self._timed_out)
        return None

    def terminate(self) -> None:
        """Ask everything to end. `poll` kills what is left after the grace period."""
        if self._kill_at is None:
            self._kill_at = time.monotonic() + GRACE_SECONDS
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)

    def kill(self) -> None:
        now = time.monotonic()
        self._kill_at = min(self._kill_at or now, now)
        self._signal(signal.SIGKILL)

    def pause(self) -> None:
        """Sleep until it is time to poll again."""
        if self._ending is None:
            self._waiter.join(POLL_SECONDS)
        else:
            time.sleep(POLL_SECONDS)

    def _survivors(self) -> list[int]:
        """Arguments for os.kill: process ids, or the negated group where there is no /proc."""
        if os.path.exists("/proc/self/environ"):
            return marked(self.mark, self._child.pid)
        try:
            os.killpg(self._child.pid, 0)
        except OSError:
            return []
        return [-self._child.pid]

    def _signal(self, number: int) -> None:
        _send(self._survivors(), number)


def new_mark() -> str:
    return os.urandom(12).hex()


def marked(mark: str, session: int | None = None) -> list[int]:
    """The live processes that carry `mark` or belong to `session`. Empty without /proc."""
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdecimal():
            with suppress(OSError):
                if _belongs(name, mark.encode(), session):
                    found.append(int(name))
    return found


def _belongs(pid: str, mark: bytes, session: int | None) -> bool:
    if session is not None and os.getsid(int(pid)) == session:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stream:
            return stream.read().rpartition(b")")[2].split()[:1] != [b"Z"]
    with open(f"/proc/{pid}/environ", "rb", buffering=0) as stream:
        return mark in stream.read().partition(MARKER.encode() + b"=")[2].partition(b"\0")[0]


def end_marked(mark: str) -> None:
    """Kill what an earlier specgen started under `mark` and did not live to end."""
    deadline = time.monotonic() + GRACE_SECONDS
    while (pids := marked(mark)) and time.monotonic() < deadline:
        _send(pids, signal.SIGKILL)
        time.sleep(POLL_SECONDS)


def _send(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that ask to stop in a list, so that they interrupt nothing half-way."""
    received: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
        # An ignored SIGHUP is how nohup asks for the run to go on.
        if in_main and (number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_process(command: Sequence[str], **options: Any) -> Ending:
    """Run one command to its end. The `options` are those of `Process`.

    Ctrl-C, SIGTERM and SIGHUP end its processes and then raise KeyboardInterrupt. A second
    signal skips the grace period.
    """
    with deferred_signals() as received:
        process = Process(command, **options)
        while (ending := process.poll()) is None:
            if len(received) > 1:
                process.kill()
            elif received:
                process.terminate()
            process.pause()
    if received:
        raise KeyboardInterrupt
    return ending

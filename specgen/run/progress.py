"""What a run says on stderr while it goes on."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from specgen.core.wording import duration, plural, printable
from specgen.output.terminal import painter, plain
from specgen.results.folder import JobStatus
from specgen.run.logs import Follower
from specgen.run.report import COLOURS, label
from specgen.run.task import Task


class Progress:
    """One line per event, and below them a bar on a terminal."""

    def __init__(self, *, follow: bool) -> None:
        self._follow = follow
        self._paint = painter(sys.stderr)
        self._followers: dict[str, Follower] = {}
        self._states: dict[str, str] = {}
        self._total = self._done = self._failed = 0
        self._bar: Any = None

    def open(self, total: int) -> None:
        self._total = total
        if total and self._paint is not plain:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.BarColumn(30),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.description}"),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True),
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task("", total=total)
            self._bar.start()

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
            self._bar = None

    def started(self, task: Task) -> None:
        if self._follow:
            self._followers[task.job.id] = Follower(task.log)

    def update(self, states: Mapping[str, str]) -> None:
        for key, state in states.items():
            if self._states.get(key) != state:
                self._states[key] = state
                self._write(self._paint(printable(f"{key}: {state}"), "dim"))
        for key, follower in self._followers.items():
            self._relay(key, follower.read())
        if self._bar:
            text = f"{len(states)} active" + (f", {self._failed} failed" if self._failed else "")
            self._bar.update(self._bar.task_ids[0], completed=self._done, description=text)

    def stopped(self, task: Task) -> None:
        self._states.pop(task.job.id, None)
        if follower := self._followers.pop(task.job.id, None):
            for lines in follower.rest():
                self._relay(task.job.id, lines)

    def retrying(self, status: JobStatus) -> None:
        self.tell(f"{status.id}: attempt {status.attempts} failed, trying again: {status.reason}")

    def ended(self, status: JobStatus) -> None:
        self._done += 1
        self._failed += status.status in ("failed", "timeout")
        if status.log or status.status == "failed":
            took = "" if status.seconds is None else f" after {duration(status.seconds)}"
            verdict = self._paint(label(status), COLOURS[status.status])
            self._write(f"{status.id}: {verdict}{took} [{self._done}/{self._total}]")

    def stopping(self, why: str, active: int) -> None:
        if active:
            self.tell(f"{why}: ending {plural(active, 'job')}")

    def tell(self, message: str) -> None:
        self._write(printable(message))

    def _relay(self, key: str, lines: list[str]) -> None:
        if lines:
            prefix = self._paint(f"[{key}]", "cyan")
            self._write("\n".join(f"{prefix} {line}" for line in lines))

    def _write(self, text: str) -> None:
        # Jobs matter more than their progress, so a closed pipe or terminal does not end them.
        with suppress(OSError):
            if self._bar:
                from rich.text import Text

                self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
            else:
                print(text, file=sys.stderr, flush=True)

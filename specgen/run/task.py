"""A job made ready to start, and what an executor must be able to do with it."""

from __future__ import annotations

import hashlib
import json
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from specgen.core.wording import duration
from specgen.golden.locate.provenance import REWRITTEN, arguments_checksum
from specgen.plan.picking import Pick
from specgen.recipes.job import Job
from specgen.render.container import OWN_FOLDER, launcher_words
from specgen.render.sbatch import sbatch_script
from specgen.render.script import Renderer
from specgen.results.folder import LOG_FILE, OUTPUT_FOLDER, Status
from specgen.suite.suite import Suite

NOT_RUN = "the launcher ended without running the job"


class Task(NamedTuple):
    pick: Pick
    folder: Path
    """Absolute."""
    script: str
    batch_script: str | None
    launcher: list[str]
    ranks: int
    env: Mapping[str, str]
    fingerprint: str
    arguments: str
    """Their checksum."""
    lightweight: bool

    @property
    def job(self) -> Job:
        return self.pick.job

    @property
    def on_host(self) -> bool:
        """Whether a container-only job has no container."""
        return "HOME" in self.env

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    @property
    def output(self) -> Path:
        return self.folder / OUTPUT_FOLDER

    def recorded_exits(self) -> list[tuple[int, int]]:
        """The exit status and seconds of each node that got to the end of job.sh."""
        exits = []
        for path in sorted((self.output / OWN_FOLDER).glob("exit.*")):
            try:
                code, seconds = map(int, path.read_bytes()[:40].split())
            except (OSError, ValueError):
                continue
            exits.append((code, seconds))
        return exits


class Outcome(NamedTuple):
    """How one attempt ended, before any comparison. A "lost" one never ran, and starts again."""

    status: Status | Literal["lost"]
    reason: str = ""
    seconds: float | None = None
    exit_code: int | None = None


class Executor(Protocol):
    name: str

    def describe(self) -> str:
        """Where jobs run, as in "running 3 jobs on ..."."""

    def order(self, tasks: list[Task]) -> list[Task]:
        """The order in which to offer the tasks that it can run."""

    def obstacle(self, task: Task) -> str | None:
        """Why the task can never run here."""

    def has_room(self, task: Task) -> bool: ...

    def start(self, task: Task, record: Mapping[str, Any]) -> None:
        """Write RUNNING_FILE, with `record` in it, and start the task."""

    def adopt(self, task: Task, record: Mapping[str, Any], *, wanted: bool) -> bool:
        """Deal with what an earlier run left going. True if `poll` will report its end."""

    def poll(self) -> list[tuple[Task, Outcome]]:
        """The attempts that ended since the last call."""

    def states(self) -> Mapping[str, str]:
        """By job id, what each started task is doing."""

    def cancel(self, *, at_once: bool) -> None:
        """End every started task. `poll` reports them as they go."""

    def leave(self) -> None:
        """specgen is going away, and what cannot go on without it must end now."""


def make_task(renderer: Renderer, pick: Pick, out: Path, *, slurm: bool, on_host: bool) -> Task:
    suite, job = renderer.suite, pick.job
    lightweight = renderer.lightweight(job)
    folder = out.absolute() / job.id
    script = renderer.bash(job)
    batch_script = sbatch_script(renderer, job) if slurm else None
    launcher = launcher_words(suite, job)
    env = {
        "OUTPUT_PATH": str(folder / OUTPUT_FOLDER),
        # An inherited value would shorten the job without specgen knowing.
        "ENABLE_LIGHTWEIGHT_MODE": str(lightweight).lower(),
    }
    if on_host:
        env |= {"HOME": str(folder / "home"), "SPECGEN_ALLOW_HOST": "1"}
    inputs = json.dumps([batch_script or script, launcher, _config_data(suite, job)])
    fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:16]
    ranks = suite.wiring(job).ranks or 1
    checksums = fingerprint, arguments_checksum(suite, job)
    return Task(pick, folder, script, batch_script, launcher, ranks, env, *checksums, lightweight)


def _config_data(suite: Suite, job: Job) -> Any:
    config = suite.config(job)
    data = config.root.data if config else {}
    if suite.project.settings.driver and isinstance(data.get("MODEL_ARGS"), dict):
        data["MODEL_ARGS"].pop(REWRITTEN, None)
    return data


def timeout_outcome(task: Task, seconds: float | None) -> Outcome:
    reason = f"ran past its time limit of {duration(task.job.time_limit)}"
    return Outcome("timeout", reason, seconds)


def exit_outcome(code: int, seconds: float | None) -> Outcome:
    if code == 0:
        return Outcome("passed", "", seconds, 0)
    return Outcome("failed", f"exit status {code}{_signal_name(code)}", seconds, code)


def _signal_name(code: int) -> str:
    try:
        return f" ({signal.Signals(code - 128).name})"
    except ValueError:
        return ""

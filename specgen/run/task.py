"""A job made ready to start, and how an attempt at it ended."""

from __future__ import annotations

import hashlib
import json
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specgen.core.wording import duration
from specgen.files.secrets import Secrets
from specgen.files.write import write_file
from specgen.golden.locate.sources import arguments_checksum, own_files
from specgen.plan.picking import Pick
from specgen.recipes.job import Job
from specgen.render.container import launcher_words
from specgen.render.script import Renderer
from specgen.render.settings import RunSettings, read_run
from specgen.results.folder import LOG_FILE, OUTPUT_FOLDER, OWN_FOLDER, Status, recorded_exits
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
    files: Mapping[str, str]
    """The checksums of its own config and scripts."""
    lightweight: bool
    settings: RunSettings
    secrets: Secrets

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
        return recorded_exits(self.output)

    def write_script(self, name: str, text: str) -> bool:
        """Keeps a script in the job's folder, and says whether a secret was masked in it."""
        data = text.encode(errors="backslashreplace")
        write_file(self.folder / name, masked := self.secrets.scrubbed(data), executable=True)
        return masked != data

    def mask_secrets(self) -> None:
        """Mask all that specgen wrote or captured for the job, which must have ended."""
        written = [*self.folder.glob("job.*"), *(self.output / OWN_FOLDER).glob("*.sh")]
        self.secrets.mask_files(sorted(written, reverse=True))


class AttemptOutcome(NamedTuple):
    """How one attempt ended, before any comparison. A "lost" one never ran, and starts again."""

    status: Status | Literal["lost"]
    reason: str = ""
    seconds: float | None = None
    exit_code: int | None = None


def make_task(
    renderer: Renderer,
    pick: Pick,
    out: Path,
    *,
    on_host: bool,
    batch_script: str | None = None,
) -> Task:
    suite, job = renderer.suite, pick.job
    lightweight = renderer.lightweight(job)
    folder = out.absolute() / job.id
    script = renderer.bash(job)
    launcher = launcher_words(suite, job)
    env = {
        "OUTPUT_PATH": str(folder / OUTPUT_FOLDER),
        # An inherited value would shorten the job without specgen knowing.
        "ENABLE_LIGHTWEIGHT_MODE": str(lightweight).lower(),
    }
    if on_host:
        env |= {"HOME": str(folder / "home"), "SPECGEN_ALLOW_HOST": "1"}
    # Without specgen's own shell options, which the fingerprints of stored results lack.
    text = (batch_script or script).replace("(\nset -eo pipefail\n", "(\n:\n")
    inputs = json.dumps([text, launcher, _config_data(suite, job)])
    fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:16]
    ranks = suite.ranks_per_node(job)
    checksums = fingerprint, arguments_checksum(suite, job), own_files(suite, job)
    how = lightweight, read_run(suite.project.settings, job), _secrets(suite, job)
    return Task(pick, folder, script, batch_script, launcher, ranks, env, *checksums, *how)


def _secrets(suite: Suite, job: Job) -> Secrets:
    """Return the secrets in the environment, the config's variables and the job's values."""
    config = suite.config(job)
    variables = [(name, each.words[0]) for name, each in (config.env if config else {}).items()]
    return Secrets([*variables, *((k, v) for k, v in job.spec.items() if isinstance(v, str))])


def _config_data(suite: Suite, job: Job) -> Any:
    config = suite.config(job)
    data = config.root.data if config else {}
    if isinstance(data.get("MODEL_ARGS"), dict):
        for flag in suite.harness.rewritten_flags:
            data["MODEL_ARGS"].pop(flag, None)
    return data


def timeout_outcome(task: Task, seconds: float | None) -> AttemptOutcome:
    reason = f"ran past its time limit of {duration(task.job.time_limit)}"
    return AttemptOutcome("timeout", reason, seconds)


def job_outcome(task: Task, code: int, seconds: float | None) -> AttemptOutcome:
    if code == task.settings.skip_exit_code:
        return AttemptOutcome("skipped", f"exit status {code}, the `skip_exit_code`", seconds, code)
    return exit_outcome(code, seconds)


def exit_outcome(code: int, seconds: float | None) -> AttemptOutcome:
    if code == 0:
        return AttemptOutcome("passed", "", seconds, 0)
    return AttemptOutcome("failed", f"exit status {code}{_signal_name(code)}", seconds, code)


def _signal_name(code: int) -> str:
    try:
        return f" ({signal.Signals(code - 128).name})"
    except ValueError:
        return ""

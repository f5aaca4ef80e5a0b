"""The `run`, `slurm`, `launcher` and `templates` keys of specgen.yaml.

Texts with placeholders are kept as nodes, so that a faulty one is reported at its line.
"""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from specgen.files.nodes import Node, Scalar, elements
from specgen.project.settings import Settings
from specgen.recipes.job import Job

DEFAULT_MAX_QUEUED = 20
DEVICE_VARIABLES = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
)
"""Where a host sets several, the first one counts. HIP and CUDA number what ROCR leaves visible."""
PORT_VARIABLE = "SPECGEN_PORT_RANGE"
PORT_POOL = range(61_000, 65_536)
"""Above MASTER_PORT, Ray's own ports and those that Linux gives to outgoing connections."""

Texts = tuple[Scalar, ...]


class RunSettings(NamedTuple):
    skip_exit_code: int | None
    retry_on: tuple[str, ...]
    """Empty where any failure may be retried."""
    ports: int
    lock: str | None
    """Jobs with the same one never run side by side."""


def read_run(settings: Settings, job: Job) -> RunSettings:
    general = settings.root.mapping("run")
    cases = general.mapping("test_cases")
    own = [cases.mapping(key) for key in cases.values if _matches(job, key)]
    skip, retry, ports, lock = (
        next((node for node in reversed(own) if key in node.values), general)
        for key in RunSettings._fields
    )
    return RunSettings(
        skip.integer("skip_exit_code") if skip.text("skip_exit_code") else None,
        retry.texts("retry_on"),
        ports.integer("ports"),
        lock.text("lock") or None,
    )


def unmatched_cases(settings: Settings, jobs: Sequence[Job]) -> list[str]:
    """The keys of `run.test_cases` that no job has."""
    keys = settings.root.mapping("run").mapping("test_cases").values
    return [key for key in keys if not any(_matches(job, key) for job in jobs)]


def _matches(job: Job, key: str) -> bool:
    """Match a test case by a glob, or literally, as unit-test cases contain `*` and `[`."""
    return key == job.test_case or fnmatchcase(job.test_case or "", key)


def port_text(ports: range) -> str:
    """The first port and the one after the last, as verl takes a range."""
    return f"{ports.start},{ports.stop}"


class SlurmSettings(NamedTuple):
    """The `slurm` keys. One that takes a single text has at most one here."""

    account: Texts
    partition: Texts
    directives: Texts
    srun_options: Texts
    image: Texts
    mounts: Texts
    artifacts: Texts
    master_addr: Texts
    max_queued: int
    max_pending: int | None
    """Seconds."""


def read_slurm(settings: Settings, platform: str | None = None) -> SlurmSettings:
    """Read the `slurm` keys. A key under the platform replaces the general one."""
    general = settings.root.mapping("slurm")
    own = general.mapping("platforms").mapping(platform or "")
    texts = {
        key: _texts((own if key in own.values else general).get(key))
        for key in SlurmSettings._fields
        if not key.startswith("max_")
    }
    bound = general.integer("max_queued", DEFAULT_MAX_QUEUED)
    wait = general.integer("max_pending")
    return SlurmSettings(**texts, max_queued=bound, max_pending=wait or None)


def read_launcher(settings: Settings) -> list[Scalar]:
    """Return the words of `launcher`. One that is written as a text is not split yet."""
    return [item for item in elements(settings.root.get("launcher")) if isinstance(item, Scalar)]


def read_templates(settings: Settings) -> Scalar | None:
    return next(iter(_texts(settings.root.get("templates"))), None)


def _texts(node: Node | None) -> Texts:
    return tuple(item for item in elements(node) if isinstance(item, Scalar) and item.text)

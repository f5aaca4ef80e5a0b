"""Where jobs can run. A new executor is one module and one line here."""

from __future__ import annotations

from specgen.run.executors.base import Executor
from specgen.run.executors.local import LocalExecutor
from specgen.run.executors.slurm import SlurmExecutor

EXECUTORS: dict[str, type[Executor]] = {
    "local": LocalExecutor,
    "slurm": SlurmExecutor,
}

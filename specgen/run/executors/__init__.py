"""From picked jobs and options to the tasks and the executor of a run. Nothing is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from specgen.plan.picking import Pick
from specgen.render.container import launcher_words
from specgen.render.sbatch import is_contained
from specgen.render.script import Renderer, ScriptOptions
from specgen.run.containers import runs_on_host
from specgen.run.executors import slurm_client
from specgen.run.executors.local import LocalExecutor
from specgen.run.executors.machine import core_count, find_gpus
from specgen.run.executors.slurm import MAX_QUEUED, SlurmExecutor
from specgen.run.task import Executor, Task, make_task
from specgen.suite.suite import Suite


def make_tasks(
    suite: Suite, picks: Sequence[Pick], out: Path, options: ScriptOptions, *, slurm: bool
) -> list[Task]:
    # The stored script keeps its guard, for whoever starts it by hand to reproduce a failure.
    renderer = Renderer(suite, options._replace(allow_host=False))
    tasks = []
    for pick in picks:
        contained = is_contained(suite, pick.job) if slurm else launcher_words(suite, pick.job)
        on_host = suite.project.settings.container_only and not contained
        tasks.append(make_task(renderer, pick, out, slurm=slurm, on_host=on_host))
    return tasks


def make_executor(
    suite: Suite, tasks: Sequence[Task], name: str, gpus: int | None, tell: Callable[[str], None]
) -> Executor:
    root, serial = suite.project.root, any(task.on_host for task in tasks)
    if name == "local":
        return LocalExecutor(root, find_gpus(gpus), core_count(), one_at_a_time=serial)
    bound = suite.project.settings.root.mapping("slurm").text("max_queued")
    return SlurmExecutor(root, 1 if serial else int(float(bound or MAX_QUEUED)), tell)


def refuse_unless_ready(
    suite: Suite, tasks: Sequence[Task], executor: Executor, *, allow_host: bool
) -> None:
    slurm = executor.name == "slurm"
    runs_on_host(
        suite.project.settings,
        contained=not any(task.on_host for task in tasks),
        allow_host=allow_host,
        remedy=f"set {'`slurm.image` or ' * slurm}`launcher` in specgen.yaml",
    )
    if slurm:
        slurm_client.require_commands()

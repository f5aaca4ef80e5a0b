"""What a run is about to do, as it says before it starts and with --dry-run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from specgen.core.wording import duration, listing, plural, printable
from specgen.output.terminal import Paint, table
from specgen.run.executors.base import Executor
from specgen.run.state import EarlierRun
from specgen.run.task import Task


class RunPreview(NamedTuple):
    tasks: Sequence[Task]
    executor: Executor
    earlier: EarlierRun


def _action(task: Task, executor: Executor, earlier: EarlierRun) -> tuple[str, str]:
    """What the run will do with the task (run, skip, keep or reattach), and why."""
    if kept := earlier.kept.get(task.job.id):
        return "keep", f"{kept.status} earlier"
    if obstacle := executor.obstacle(task):
        return "skip", obstacle
    if executor.survives_hangup and task.job.id in earlier.attachable:
        return "reattach", ""
    return "run", "" if task.pick.reason == "selected" else task.pick.reason


def skipped_ids(preview: RunPreview) -> list[str]:
    tasks, executor, earlier = preview
    return [task.job.id for task in tasks if _action(task, executor, earlier)[0] == "skip"]


def mixed_platforms(tasks: Iterable[Task], executor: Executor) -> str | None:
    """Why these jobs cannot all pass here: one machine's GPUs are of one platform."""
    platforms = {task.job.platform for task in tasks if task.pick.gpus and task.job.platform}
    if not executor.uses_this_machine or len(platforms) < 2:
        return None
    named = listing(sorted(platforms))
    return f"these jobs are meant for {named}, and one machine cannot stand for several platforms"


def preview_document(preview: RunPreview) -> dict[str, Any]:
    tasks, executor, earlier = preview
    jobs = []
    for task in tasks:
        verb, why = _action(task, executor, earlier)
        jobs.append({"id": task.job.id, "name": task.job.name, "action": verb, "reason": why})
    return {"executor": executor.name, "jobs": jobs}


def preview_text(preview: RunPreview, paint: Paint) -> str:
    tasks, executor, earlier = preview
    if not tasks:
        return "no job is picked, so there is nothing to run"
    rows, to_run = [], []
    for task in tasks:
        job, (verb, why) = task.job, _action(task, executor, earlier)
        said = f"{verb}: {why}" if why else verb
        rows.append((job.nodes * task.pick.gpus, duration(job.time_limit), job.id, said))
        if verb in ("run", "reattach"):
            to_run.append(task)
    notes = [f"{len(to_run):,} of {plural(len(tasks), 'job')} to run on {executor.describe()}"]
    if mixed := mixed_platforms(to_run, executor):
        notes.append(f"this run will not pass: {mixed}; --platform picks this machine's")
    notes += filter(None, [earlier.note])
    if earlier.deferred:
        left = plural(len(earlier.deferred), "job")
        notes.append(f"note: the selection leaves {left} of the earlier run for a later rerun")
    lines = table(("GPUS", "LIMIT", "JOB", "ACTION"), rows, right=("GPUS", "LIMIT"), paint=paint)
    return "\n".join([*lines, "", *map(printable, notes)])

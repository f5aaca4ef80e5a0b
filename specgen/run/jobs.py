"""A whole run, from picked jobs to the reports in its folder."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.files import git
from specgen.files.secrets import Secrets
from specgen.golden.compare.jobs import JobReport
from specgen.output.github import add_step_summary, set_step_output
from specgen.output.terminal import painter
from specgen.plan.picking import Pick
from specgen.project.project import checkout_top
from specgen.render.checkout import (
    require_container,
    require_host_checkout,
    require_launched_on_checkout,
)
from specgen.render.notes import script_notes
from specgen.render.script import Renderer, ScriptOptions
from specgen.results.folder import JUNIT_FILE, REPORT_FILE, JobStatus
from specgen.run.dry_run import RunPreview, mixed_platforms, preview_text, skipped_ids
from specgen.run.engine import Engine, RunPolicy
from specgen.run.executors import EXECUTORS
from specgen.run.executors.base import Executor
from specgen.run.judge import Judge
from specgen.run.progress import Progress
from specgen.run.report import summary_markdown, write_reports
from specgen.run.state import Mode, RunState, locked
from specgen.run.task import Task, make_task
from specgen.suite.suite import Suite


class RunOptions(NamedTuple):
    out: Path
    executor: str
    gpus: int | None
    mode: Mode
    policy: RunPolicy
    script: ScriptOptions
    follow: bool


class PreparedRun(NamedTuple):
    """A run of which nothing has been started or written yet."""

    suite: Suite
    options: RunOptions
    tasks: list[Task]
    executor: Executor
    state: RunState
    progress: Progress
    renderer: Renderer

    def preview(self) -> RunPreview:
        return RunPreview(self.tasks, self.executor, self.state.earlier(self.options.mode))

    def require_ready(self) -> None:
        if any(task.on_host for task in self.tasks):
            allowed = self.options.script.allow_host
            require_container(allow_host=allowed, keys=self.executor.container_settings)
        for task in self.tasks:
            if task.on_host:
                require_host_checkout(self.renderer, task.job)
            elif task.batch_script is None:
                require_launched_on_checkout(self.renderer, task.job, task.launcher)
        self.executor.require_ready()
        self.state.require_own_folder()


class FinishedRun(NamedTuple):
    """A run in which every job has a status."""

    out: Path
    statuses: list[JobStatus]
    reports: list[JobReport]
    document: dict[str, Any]
    interrupted: bool
    needs_refresh: bool
    """Whether a job failed only because its values differ from its golden."""


def prepare(suite: Suite, picks: Sequence[Pick], options: RunOptions) -> PreparedRun:
    kind, progress = EXECUTORS[options.executor], Progress(follow=options.follow)
    # The stored script keeps its guard, for whoever starts it by hand to reproduce a failure.
    renderer = Renderer(suite, options.script._replace(allow_host=False))
    tasks = []
    for pick in picks:
        on_host = suite.project.settings.container_only and not kind.is_contained(suite, pick.job)
        batch = kind.batch_script(renderer, pick.job)
        tasks.append(make_task(renderer, pick, options.out, on_host=on_host, batch_script=batch))
    for note in script_notes(suite, [task.job for task in tasks]):
        progress.tell(note)
    serial = any(task.on_host for task in tasks)
    executor = kind.create(suite, options.gpus, progress.tell, serial=serial)
    state = RunState(options.out, tasks, executor.name, suite)
    if not state.source and (refusal := _git_refusal(suite.project.root)):
        progress.tell(f"note: these results will not record their commit, because {refusal}")
    return PreparedRun(suite, options, tasks, executor, state, progress, renderer)


def _git_refusal(root: Path) -> str | None:
    """Why git cannot read the repository around `root`, as in a container with another user."""
    try:
        if checkout_top(root):
            git.prefix(root)
    except git.GitError as error:
        return error.message
    return None


def run_jobs(run: PreparedRun) -> FinishedRun | None:
    """Run the jobs and write the reports. None, with no report, if some go on without specgen."""
    suite, options, tasks, executor, state, progress, _ = run
    run.require_ready()
    judge = Judge(suite, lightweight=options.script.lightweight)
    with locked(options.out):
        preview = run.preview()
        print(preview_text(preview, painter(sys.stderr)), file=sys.stderr)
        engine = Engine(executor, state, judge, progress, options.policy)
        finished = engine.run(tasks, preview.earlier)
        statuses = state.statuses
        if len(statuses) < len(tasks):
            return None
        reports = [judge.report(task, status) for task, status in zip(tasks, statuses, strict=True)]
        write_reports(options.out, reports)
        Secrets().mask_files(options.out / name for name in (JUNIT_FILE, REPORT_FILE))
    if statuses:
        add_step_summary(summary_markdown(statuses, reports), progress.tell)
    document, differs = state.document(finished=finished), any(map(judge.needs_refresh, tasks))
    return FinishedRun(options.out, statuses, reports, document, not finished, differs)


def dry_run_fails(run: PreparedRun, preview: RunPreview, named: Sequence[str]) -> bool:
    """Tell whether a run would fail before any job is judged. `named` are the values of --job."""
    try:
        run.require_ready()
    except SpecgenError as error:
        run.progress.tell(f"a real run would stop: {error.one_line()}")
    skipped = skipped_ids(preview)
    if skipped and len(skipped) == len(run.tasks):
        run.progress.tell("every job would be skipped, so nothing would be tested")
        return True
    return _misses_named_job(run, skipped, named)


def run_fails(run: PreparedRun, named: Sequence[str], *, allow_all_skipped: bool) -> bool:
    """Tell whether a finished run fails, and say why if the statuses do not show that."""
    statuses, tell = run.state.statuses, run.progress.tell
    skipped = [status for status in statuses if status.status == "skipped"]
    # A job that exits with its `skip_exit_code` did run, and its project allows that.
    could_not_run = [status.id for status in skipped if status.exit_code is None]
    if allow_all_skipped:  # The workflow's last job fails if no part has tested anything.
        set_step_output("tested" if len(skipped) < len(statuses) else "skipped", "true", tell)
    if skipped and len(skipped) == len(statuses):
        tell("every job was skipped, so nothing was tested")
        if could_not_run or not allow_all_skipped:
            return True
    ran = {status.id for status in statuses if status.status != "skipped"}
    if mixed := mixed_platforms((task for task in run.tasks if task.job.id in ran), run.executor):
        tell(f"{mixed}; `specgen golden compare --platform NAME --results DIR` judges one")
        return True
    return _misses_named_job(run, could_not_run, named) or any(each.blocks for each in statuses)


def _misses_named_job(run: PreparedRun, could_not_run: Sequence[str], named: Sequence[str]) -> bool:
    """Tell whether --job names a job that cannot run, as on a CI runner that is too small."""
    ids = {word.strip() for words in named for word in words.split(",")}
    required = {task.job.id for task in run.tasks if not task.job.allow_failure}
    if missed := [key for key in could_not_run if key in ids & required]:
        run.progress.tell(f"--job asks for {listing(missed, 3)}, which could not run")
    return bool(missed)

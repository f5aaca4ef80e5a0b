"""A whole run, from picked jobs to the reports in its folder."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specgen.files import git
from specgen.files.secrets import Secrets
from specgen.golden.compare.jobs import JobReport
from specgen.output.github import add_step_summary
from specgen.output.terminal import painter
from specgen.plan.picking import Pick
from specgen.render.checkout import require_host_checkout, require_launched_on_checkout
from specgen.render.notes import script_notes
from specgen.render.script import Renderer, ScriptOptions
from specgen.results.folder import JUNIT_FILE, REPORT_FILE, JobStatus
from specgen.run.containers import runs_on_host
from specgen.run.dry_run import Intent, intent_text
from specgen.run.engine import Engine, RunPolicy
from specgen.run.executors import EXECUTORS
from specgen.run.executors.base import Executor
from specgen.run.judge import Judge
from specgen.run.progress import Progress
from specgen.run.report import summary_markdown, write_reports
from specgen.run.state import Ledger, Mode, locked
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


class Prepared(NamedTuple):
    """A run of which nothing has been started or written yet."""

    suite: Suite
    options: RunOptions
    tasks: list[Task]
    executor: Executor
    ledger: Ledger
    progress: Progress
    renderer: Renderer

    def intent(self) -> Intent:
        return Intent(self.tasks, self.executor, self.ledger.earlier(self.options.mode))

    def require_ready(self) -> None:
        runs_on_host(
            self.suite.project.settings,
            contained=not any(task.on_host for task in self.tasks),
            allow_host=self.options.script.allow_host,
            remedy=f"set {self.executor.container_settings} in specgen.yaml",
        )
        for task in self.tasks:
            if task.on_host:
                require_host_checkout(self.renderer, task.job)
            elif task.batch_script is None:
                require_launched_on_checkout(self.renderer, task.job, task.launcher)
        self.executor.require_ready()
        self.ledger.require_own_folder()


class Ended(NamedTuple):
    """A run in which every job has a status."""

    out: Path
    statuses: list[JobStatus]
    reports: list[JobReport]
    document: dict[str, Any]
    interrupted: bool
    needs_refresh: bool
    """Whether a job failed only because its values differ from its golden."""


def prepare(suite: Suite, picks: Sequence[Pick], options: RunOptions) -> Prepared:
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
    ledger = Ledger(options.out, tasks, executor.name, suite)
    if not ledger.source and (refusal := _git_refusal(suite.project.root)):
        progress.tell(f"note: these results will not record their commit, because {refusal}")
    return Prepared(suite, options, tasks, executor, ledger, progress, renderer)


def _git_refusal(root: Path) -> str | None:
    """Why git cannot read the repository around `root`, as in a container with another user."""
    try:
        if git.enclosing(root):
            git.prefix(root)
    except git.GitError as error:
        return error.message
    return None


def run_jobs(run: Prepared) -> Ended | None:
    """None if jobs go on without specgen: a report that left them out would look like a pass."""
    suite, options, tasks, executor, ledger, progress, _ = run
    run.require_ready()
    judge = Judge(suite, lightweight=options.script.lightweight)
    with locked(options.out):
        intent = run.intent()
        print(intent_text(intent, painter(sys.stderr)), file=sys.stderr)
        engine = Engine(executor, ledger, judge, progress, options.policy)
        finished = engine.run(tasks, intent.earlier)
        statuses = ledger.statuses
        if len(statuses) < len(tasks):
            return None
        reports = [judge.report(task, status) for task, status in zip(tasks, statuses, strict=True)]
        write_reports(options.out, reports)
        Secrets().mask_files(options.out / name for name in (JUNIT_FILE, REPORT_FILE))
    if statuses:
        add_step_summary(summary_markdown(statuses, reports), progress.tell)
    document, differs = ledger.document(finished=finished), any(map(judge.needs_refresh, tasks))
    return Ended(options.out, statuses, reports, document, not finished, differs)

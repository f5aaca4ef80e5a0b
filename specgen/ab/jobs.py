"""A selection of jobs as the two sides of a comparison. Each side renders its own recipes."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from specgen.ab.base_code import Checkouts
from specgen.ab.command import Run, RunFailed
from specgen.ab.metrics import BenchmarkOutput
from specgen.core.diagnostics import SpecgenError
from specgen.golden.compare.jobs import job_output, run_length
from specgen.plan.picking import estimate
from specgen.project.project import open_project
from specgen.recipes.job import Job
from specgen.render.checkout import require_container
from specgen.render.container import launcher_words
from specgen.render.script import Renderer, ScriptOptions
from specgen.results.folder import RUNNING_FILE
from specgen.run.executors.local import LocalExecutor
from specgen.run.executors.machine import Gpus, core_count
from specgen.run.process import POLL_SECONDS, deferred_signals
from specgen.run.task import AttemptOutcome, Task, make_task
from specgen.suite.suite import Suite

_SAFE_PATH = re.compile(r"[\w/.@+-]+")


class Jobs:
    """The jobs to compare. It checks at once that they can run, which costs no GPU time."""

    def __init__(
        self,
        suite: Suite,
        jobs: Sequence[Job],
        overrides: Mapping[str, str],
        gpus: Gpus,
        *,
        allow_host: bool,
    ) -> None:
        self.root = suite.project.root
        self._settings, self._overrides = suite.project.settings, overrides
        self._gpus, self._allow_host = gpus, allow_host
        self.head = {job.id: self._prepare(suite, job, None, {}) for job in jobs}
        launchers = filter(None, (launcher_words(suite, job) for job in jobs))
        self.may_share_code = any("PWD" not in " ".join(words) for words in launchers)
        """Whether a container might hold the same code for both sides."""

    def base(self, root: Path, checkouts: Checkouts) -> dict[str, Run]:
        """The runs of those of head's jobs that the checkout at `root` has too."""
        suite = Suite(open_project(root), self._overrides)
        jobs = suite.select({"job": list(self.head)}, include_disabled=True)
        paths = checkouts.environment()
        return {job.id: self._prepare(suite, job, checkouts, paths) for job in jobs}

    def _prepare(
        self, suite: Suite, job: Job, checkouts: Checkouts | None, paths: Mapping[str, str]
    ) -> Run:
        """Return a job's run. Only the base has `checkouts`, and search `paths` of its own."""
        side = "base" if checkouts else "head"
        root, launcher = suite.project.root, launcher_words(suite, job)
        if checkouts:
            _require_own_mount(launcher, self.root)
        # A base from before `container_only` was set has the same scripts.
        needs_container = self._settings.container_only or suite.project.settings.container_only
        if on_host := needs_container and not launcher:
            require_container(allow_host=self._allow_host, keys="`launcher`")
        renderer = Renderer(suite, ScriptOptions(allow_host=on_host))
        executor = LocalExecutor(root, self._gpus, core_count(), one_at_a_time=True)
        pick = estimate(suite, job, "", {})

        def task_in(folder: Path) -> Task:
            task = make_task(renderer, pick, folder.parent, on_host=on_host)
            script = task.script if launcher else _in_own_checkout(task.script, suite)
            script = checkouts.moved(script) if checkouts else script
            return task._replace(script=script, env={**paths, **task.env, "SPECGEN_AB_SIDE": side})

        if obstacle := executor.obstacle(task_in(Path(job.id))):
            hint = "`ab` runs on this machine; select jobs that fit it"
            raise SpecgenError(f"job {job.id} {obstacle.partition(', and only')[0]}", hint=hint)
        return lambda folder: _run(executor, suite, task_in(folder))


def _require_own_mount(launcher: Sequence[str], head: Path) -> None:
    if any(str(head) in word for word in launcher):
        message = f"`launcher` names {head}, so it would run head's code"
        raise SpecgenError(message, hint="mount $PWD instead")
    is_docker = any(os.path.basename(word) in ("docker", "podman", "nerdctl") for word in launcher)
    if is_docker and not any(re.search(r"PWD|(^|=)\.[/:,]", word) for word in launcher):
        message = "`launcher` does not mount the checkout, so both sides would run the image's code"
        raise SpecgenError(message, hint="mount $PWD")


def _in_own_checkout(script: str, suite: Suite) -> str:
    """Replace the harness's fixed folder, in which both sides would run the same code."""
    root, fixed = str(suite.project.root), suite.harness.fixed_checkout
    if not fixed:
        return script
    moved, count = re.subn(re.escape(fixed) + r"(?![\w.-])", lambda _: root, script)
    if count and not _SAFE_PATH.fullmatch(root):
        message = f"{root!r} cannot stand for {fixed} in a script that does not quote it"
        raise SpecgenError(message, hint="use a path without spaces or shell characters")
    return moved


def _run(executor: LocalExecutor, suite: Suite, task: Task) -> BenchmarkOutput:
    task.output.mkdir(parents=True)
    if home := task.env.get("HOME"):
        Path(home).mkdir()
    outcome = _await(executor, task)
    (task.folder / RUNNING_FILE).unlink(missing_ok=True)
    if outcome.status != "passed":
        raise RunFailed(outcome.reason, task.log)
    results = job_output(suite, task.job, task.output)._replace(shown="$OUTPUT_PATH")
    last_step = None if task.lightweight else run_length(suite, task.job)
    return BenchmarkOutput((task.log,), cache(results.read), outcome.seconds or 0.0, last_step)


def _await(executor: LocalExecutor, task: Task) -> AttemptOutcome:
    with deferred_signals() as received:
        executor.start(task, {})
        while not (ended := executor.poll()):
            if received:
                executor.cancel(at_once=len(received) > 1)
            time.sleep(POLL_SECONDS)
        task.mask_secrets()
    if received:
        raise KeyboardInterrupt
    return ended[0][1]

"""Runs jobs side by side on this machine, each on GPUs of its own."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.wording import plural
from specgen.files.write import write_file
from specgen.plan.packing import pack
from specgen.plan.runners import Runner
from specgen.recipes.job import Job
from specgen.render.container import launcher_words, start_command
from specgen.render.script import Renderer
from specgen.results.folder import OWN_FOLDER, RUNNING_FILE, SCRIPT_FILE, write_record
from specgen.run.executors.base import Tell
from specgen.run.executors.machine import Gpus, core_count, find_gpus, free_port
from specgen.run.executors.ports import PortRanges
from specgen.run.process import Ending, MaskedLog, Process, end_marked, new_mark
from specgen.run.task import NOT_RUN, AttemptOutcome, Task, job_outcome, timeout_outcome
from specgen.suite.suite import Suite


class _Started(NamedTuple):
    task: Task
    process: Process
    devices: list[str]
    port: int
    log: MaskedLog


class LocalExecutor:
    name = "local"
    uses_this_machine = True
    survives_hangup = False
    container_settings = "`launcher`"

    def __init__(self, root: Path, gpus: Gpus, cores: int, *, one_at_a_time: bool) -> None:
        self._root, self._gpus, self._cores, self._serial = root, gpus, cores, one_at_a_time
        self._free = list(gpus.ids)
        self._free_cores = cores
        self._started: dict[str, _Started] = {}
        self._cancelled: set[str] = set()
        self._ports = PortRanges()

    @classmethod
    def create(cls, suite: Suite, gpus: int | None, tell: Tell, *, serial: bool) -> LocalExecutor:
        return cls(suite.project.root, find_gpus(gpus), core_count(), one_at_a_time=serial)

    @staticmethod
    def batch_script(renderer: Renderer, job: Job) -> None:
        return None

    @staticmethod
    def is_contained(suite: Suite, job: Job) -> bool:
        return bool(launcher_words(suite, job))

    def require_ready(self) -> None:
        """Do nothing, because it needs only bash."""

    def describe(self) -> str:
        gpus = f"{plural(len(self._gpus.ids), 'GPU')} ({self._gpus.source})"
        whole = f"{gpus} and {plural(self._cores, 'core')}"
        return f"{whole}, one at a time" if self._serial else whole

    def order(self, tasks: list[Task]) -> list[Task]:
        """Return the tasks in the order of `specgen plan --gpus N`."""
        by_id = {task.job.id: task for task in tasks}
        slots = pack([task.pick for task in tasks], Runner("local", len(self._gpus.ids)))
        return [by_id[slot.pick.job.id] for slot in slots]

    def obstacle(self, task: Task) -> str | None:
        if task.job.nodes > 1:
            return f"needs {task.job.nodes} nodes, and only --executor slurm has more than one"
        if task.pick.gpus > len(self._gpus.ids):
            return f"needs {plural(task.pick.gpus, 'GPU')}, and this run has {len(self._gpus.ids)}"
        return None

    def has_room(self, task: Task) -> bool:
        if (self._serial and self._started) or not self._ports.has_room(task):
            return False
        return task.pick.gpus <= len(self._free) and self._cores_for(task) <= self._free_cores

    def _cores_for(self, task: Task) -> int:
        return 0 if task.pick.gpus else min(task.ranks, self._cores)

    def start(self, task: Task, record: Mapping[str, Any]) -> None:
        devices, mark = self._free[: task.pick.gpus], new_mark()
        port = free_port({each.port for each in self._started.values()})
        command = ["bash", str(task.folder / SCRIPT_FILE)]
        is_masked = task.write_script(SCRIPT_FILE, task.script)
        if task.launcher:
            write_file(task.output / OWN_FOLDER / SCRIPT_FILE, task.script)
            command = ["bash", "-c", start_command(task.launcher, task.settings, contained=True)]
        write_record(task.folder / RUNNING_FILE, {**record, "mark": mark})
        log = MaskedLog(task.log, task.secrets)
        with tempfile.TemporaryFile(dir=task.folder) as unnamed:
            passed = [unnamed.fileno()] if is_masked and not task.launcher else []
            if passed:
                unnamed.write(task.script.encode(errors="backslashreplace"))
                unnamed.seek(0)
                command = ["bash", f"/dev/fd/{unnamed.fileno()}"]
            process = Process(
                command,
                cwd=self._root,
                env=self._environment(task, devices, port),
                stdout=log.pipe,
                stderr=subprocess.STDOUT,
                time_limit=task.job.time_limit,
                mark=mark,
                pass_fds=passed,
            )
        self._started[task.job.id] = _Started(task, process, devices, port, log)
        del self._free[: len(devices)]
        self._free_cores -= self._cores_for(task)

    def _environment(self, task: Task, devices: list[str], port: int) -> dict[str, str]:
        env = {
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            **task.env,
            "PWD": str(self._root),
            **dict.fromkeys(self._gpus.variables, ",".join(devices)),
            **self._ports.take(task),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "NUM_NODES": "1",
            "NODE_RANK": "0",
        }
        # Inside an allocation, Megatron-LM's harness would prefer this to NODE_RANK.
        env.pop("SLURM_NODEID", None)
        return env

    def adopt(self, task: Task, record: Mapping[str, Any], *, wanted: bool) -> bool:
        """Kill a job of an earlier run to free its GPUs. Its exit status could not be known."""
        mark = str(record.get("mark"))
        if re.fullmatch("[0-9a-f]{24}", mark):
            end_marked(mark)
        return False

    def poll(self) -> list[tuple[Task, AttemptOutcome]]:
        ended = []
        for task, process, devices, _, log in list(self._started.values()):
            if ending := process.poll():
                log.close()
                del self._started[task.job.id]
                self._ports.release(task)
                free = {*self._free, *devices}
                self._free = [device for device in self._gpus.ids if device in free]
                self._free_cores += self._cores_for(task)
                ended.append((task, self._outcome(task, ending)))
        return ended

    def _outcome(self, task: Task, ending: Ending) -> AttemptOutcome:
        seconds, code = round(ending.seconds, 3), ending.exit_code
        if ending.timed_out:
            return timeout_outcome(task, seconds)
        if task.job.id in self._cancelled:
            return AttemptOutcome("cancelled", "", seconds)
        if task.launcher and code == 0:
            if not (exits := task.recorded_exits()):
                return AttemptOutcome("failed", NOT_RUN, seconds, 0)
            code = exits[0][0]
        return job_outcome(task, code, seconds)

    def states(self) -> Mapping[str, str]:
        return {
            key: f"running on GPU {','.join(each.devices)}" if each.devices else "running"
            for key, each in self._started.items()
        }

    def cancel(self, *, at_once: bool) -> None:
        for key, each in self._started.items():
            if not each.process.exited:
                self._cancelled.add(key)
            if at_once:
                each.process.kill()
            else:
                each.process.terminate()

    def leave(self) -> None:
        self.cancel(at_once=False)
        for each in self._started.values():
            while each.process.poll() is None:
                each.process.pause()
            each.log.close()

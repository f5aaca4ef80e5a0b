"""What an executor must be able to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol

from specgen.recipes.job import Job
from specgen.render.script import Renderer
from specgen.run.task import AttemptOutcome, Task
from specgen.suite.suite import Suite

Tell = Callable[[str], None]


class Executor(Protocol):
    name: ClassVar[str]
    uses_this_machine: ClassVar[bool]
    """Whether jobs share this machine's GPUs, whatever platform they are meant for."""
    survives_hangup: ClassVar[bool]
    """Whether jobs go on without specgen, so that a later run can reattach to them."""
    container_settings: ClassVar[str]
    """The keys of specgen.yaml that would start a job in a container, for messages."""

    @classmethod
    def create(cls, suite: Suite, gpus: int | None, tell: Tell, *, serial: bool) -> Executor:
        """Make an executor. `gpus` is the value of --gpus. With `serial`, jobs take turns."""

    @staticmethod
    def batch_script(renderer: Renderer, job: Job) -> str | None:
        """What is submitted to a scheduler, if anything is."""

    @staticmethod
    def is_contained(suite: Suite, job: Job) -> bool:
        """Whether the job would start in a container."""

    def require_ready(self) -> None:
        """Raises if no job can be started from this machine."""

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

    def poll(self) -> list[tuple[Task, AttemptOutcome]]:
        """The attempts that ended since the last call."""

    def states(self) -> Mapping[str, str]:
        """By job id, what each started task is doing."""

    def cancel(self, *, at_once: bool) -> None:
        """End every started task. `poll` reports them as they go."""

    def leave(self) -> None:
        """End the jobs that cannot go on without specgen, which is about to exit."""

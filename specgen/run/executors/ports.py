"""Gives each running job that asks for one a range of ports of its own."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

from specgen.render.settings import PORT_POOL, PORT_VARIABLE, port_text
from specgen.run.task import Task


class PortRanges:
    def __init__(self) -> None:
        self._taken: dict[str, range] = {}

    def has_room(self, task: Task) -> bool:
        return not task.settings.ports or bool(self._free(task.settings.ports))

    def take(self, task: Task) -> dict[str, str]:
        """The job's variables. The choice is random, so that two runs seldom make the same one."""
        if not task.settings.ports:
            return {}
        ports = self._taken[task.job.id] = random.choice(self._free(task.settings.ports))
        return {PORT_VARIABLE: port_text(ports)}

    def restore(self, task: Task, variables: Mapping[str, Any]) -> None:
        """Note what `take` gave to the job in an earlier run."""
        first, _, end = str(variables.get(PORT_VARIABLE)).partition(",")
        if first.isdecimal() and end.isdecimal():
            self._taken[task.job.id] = range(int(first), int(end))

    def release(self, task: Task) -> None:
        self._taken.pop(task.job.id, None)

    def _free(self, count: int) -> list[range]:
        return [
            range(first, first + count)
            for first in range(PORT_POOL.start, PORT_POOL.stop - count + 1, count)
            if all(first + count <= t.start or t.stop <= first for t in self._taken.values())
        ]

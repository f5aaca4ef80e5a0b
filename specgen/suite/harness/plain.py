"""A job that starts its trainer itself, from its `entrypoint` or in its `script`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from specgen.core.values import Setting, World
from specgen.files.text import text_or_empty
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.recipe import Recipe
from specgen.suite.harness.base import Harness, Started
from specgen.suite.harness.megatron_lm.generation import Generation
from specgen.suite.job_files import JobFiles, plain_files

if TYPE_CHECKING:
    from specgen.shell.commands.command import Command
    from specgen.suite.script_commands import ScriptReader

_SELECTS_BY_FALSE = re.compile(r"""\.MODEL_ARGS\b[^']{0,400}!= *"?false\b""")


class Plain(Harness):
    def __init__(self, project: Project, recipes: Collection[Recipe]) -> None:
        super().__init__(project, recipes)
        self._reader: ScriptReader | None = None

    def job_files(self, job: Job) -> JobFiles:
        return plain_files(job, self.project)

    def start(self, job: Job, files: JobFiles, config: ModelConfig | None) -> Started:
        from specgen.suite.commands import job_commands

        commands = job_commands(job, files, config, self.arguments) if config else []
        if job.template("script") is None or (config and config.perf):
            return Started(commands, files.ranks)
        if self._reader is None:
            from specgen.suite.script_commands import ScriptReader

            self._reader = ScriptReader(self.project, self.recipes)
        return self._reader.start(job, files, config, commands)

    def start_alone(self, config: ModelConfig, world: World | None) -> list[Command]:
        """Return the commands of a config without a job, read as Megatron-LM reads configs."""
        from specgen.suite.commands import lone_commands

        def arguments(config: ModelConfig, block: str) -> dict[str, Setting]:
            args = Generation().arguments(config, block)
            kept = {flag: each for flag, each in args.items() if each.words != ("false",)}
            return kept if len(kept) < len(args) and self._drops_false() else args

        return lone_commands(config, world, arguments)

    def _drops_false(self) -> bool:
        """Whether the project has a launcher of its own, which leaves out flags that are false."""
        scripts = (self.project.root / path for path in self.project.glob("*.sh", "*/*.sh"))
        return any(_SELECTS_BY_FALSE.search(text_or_empty(each)) for each in scripts)

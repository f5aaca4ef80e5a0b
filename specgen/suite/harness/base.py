"""What the rest of specgen may ask about the way in which a project's jobs are started."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from specgen.core.diagnostics import Finding
from specgen.core.values import Setting, World
from specgen.files.nodes import is_null
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, argument, last_step
from specgen.recipes.recipe import Recipe
from specgen.suite.job_files import JobFiles

if TYPE_CHECKING:
    from specgen.shell.commands.command import Command
    from specgen.suite.harness.megatron_lm.comparer import Comparer


class Started(NamedTuple):
    """What a job starts."""

    commands: Sequence[Command]
    ranks: int | None
    """On each node, by the recipe's own words. None where they do not say."""
    findings: Sequence[Finding] = ()
    """About the job's script itself."""
    other_worlds: Sequence[World] = ()
    """Of the commands that no framework knows, such as a unit test under torchrun."""
    files: Mapping[str, str] = {}
    """The absolute path of each file that the script names, and its role. It need not exist."""
    programs: Sequence[Command] = ()
    """The Python commands that get no config, and that no framework knows."""


class Harness(ABC):
    reads_config: ClassVar[bool] = False
    """It opens a job's config itself, and takes no arguments from the job's script."""
    rewritten_flags: ClassVar[tuple[str, ...]] = ()
    """It changes these in the config's file as a job starts."""
    fixed_checkout: ClassVar[str | None] = None
    """The folder in which its scripts expect the project."""
    config_patterns: ClassVar[tuple[str, ...]] = ()
    golden_patterns: ClassVar[tuple[str, ...]] = ()
    """Where it keeps configs and goldens, besides the project's own patterns."""

    def __init__(self, project: Project, recipes: Collection[Recipe]) -> None:
        self.project, self.recipes = project, recipes

    @abstractmethod
    def job_files(self, job: Job) -> JobFiles: ...

    @abstractmethod
    def start(self, job: Job, files: JobFiles, config: ModelConfig | None) -> Started: ...

    @abstractmethod
    def start_alone(self, config: ModelConfig, world: World | None) -> list[Command]:
        """The commands of a config that no job runs."""

    def config_arguments(
        self, config: ModelConfig, block: str = "MODEL_ARGS"
    ) -> dict[str, Setting]:
        """Return the config's arguments as they reach the trainer."""
        return config.arguments(block)

    def arguments(
        self, job: Job, config: ModelConfig, block: str = "MODEL_ARGS"
    ) -> dict[str, Setting]:
        """The config's arguments under the recipe's overrides."""
        args = self.config_arguments(config, block)
        for flag, node in job.args.items():
            if is_null(node):
                args.pop(flag, None)
            else:
                args[flag] = argument(node)
        return args

    def merges_args(self, job: Job) -> bool:
        """Whether the job's `args` reach the trainer in a copy of its config."""
        return False

    def swept_script(self, job: Job, text: str, config: Callable[[], ModelConfig | None]) -> str:
        """The script of a job that has `args` or that `cover` chose, given the recipe's `text`."""
        return text

    def is_same_with(self, recipes: Collection[Recipe]) -> bool:
        """Whether other recipes, such as an older commit's, would make it behave the same."""
        return True

    def may_resize(self, path: str) -> bool:
        """Whether the config at `path` may set its jobs' GPU count. It is quick to ask."""
        return False

    @classmethod
    def last_step(cls, config: ModelConfig, args: Mapping[str, Setting]) -> int | None:
        """The last training step that the config runs with `args`, if they state it."""
        return last_step(args)

    def is_lightweight(self, job: Job) -> bool:
        """Whether the job is always cut short, and so never compared."""
        return False

    def why_not_disable(self, job: Job) -> str | None:
        """Why CI would fail if the job had a disabled scope."""
        return None

    def compares_only_runs(self, config: ModelConfig) -> bool:
        """Whether a test compares its two runs with each other, and reads no golden."""
        return False

    @property
    def comparer(self) -> Comparer | None:
        """Set where a job compares its own results, and fails if they differ."""
        return None

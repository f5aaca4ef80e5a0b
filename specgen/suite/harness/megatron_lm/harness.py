"""Megatron-LM's tests: a recipe's script names files, and shell drivers start the trainer.

Only the `KEY=value` words of the script are read. Following the drivers with the bash reader would
double the time of `validate`.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from specgen.core.diagnostics import Span, SpecgenError, Unchecked
from specgen.core.values import Setting, World
from specgen.files.text import text_or_empty
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, last_step
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.recipes.recipe import Recipe
from specgen.suite.harness.base import Harness, Started
from specgen.suite.harness.megatron_lm.comparer import Comparer
from specgen.suite.harness.megatron_lm.generation import LAUNCHER, Generation, detect_generation
from specgen.suite.job_files import JobFiles, plain_files, uses_model_args

if TYPE_CHECKING:
    from specgen.shell.commands.command import Command

DRIVER_GPUS = 8
SMOKE_SCOPE = "L0-smoke"
GITHUB_WORKFLOW = ".github/workflows/cicd-main.yml"
_CHECKOUT = "/opt/megatron-lm"
_CONFIG, _GOLDEN = "TRAINING_PARAMS_PATH", "GOLDEN_VALUES_PATH"
_WORD = re.compile(
    r"\b(TRAINING_PARAMS_PATH|CONFIG_PATH|GOLDEN_VALUES_PATH|TRAINING_SCRIPT_PATH|GPUS_PER_NODE)"
    r"""=["']?([^\s"';]+)"""
)
_COUNT = re.compile(r"(?:\$\{GPUS_PER_NODE:-)?([1-9][0-9]{0,5})\}?")
_NPROC = re.compile(r"--nproc.per.node[ =]+(\S+)")


class MegatronLM(Harness):
    reads_config = True
    rewritten_flags = ("--exit-interval",)
    fixed_checkout = _CHECKOUT
    config_patterns = ("tests/performance_tests/test_cases/{model}/{test_case}/model_config.yaml",)
    # Beside a config there are goldens under several naming schemes, of which jobs read one.
    golden_patterns = (
        "tests/functional_tests/test_cases/{model}/{test_case}/golden_values{any}.json",
        "tests/performance_tests/test_cases/{model}/{test_case}/baseline_values.json",
    )

    @cached_property
    def generation(self) -> Generation:
        return detect_generation(self.recipes, self.project.root)

    def is_same_with(self, recipes: Collection[Recipe]) -> bool:
        return detect_generation(recipes, self.project.root) == self.generation

    def job_files(self, job: Job) -> JobFiles:
        if not job.template("script"):
            return plain_files(job, self.project)
        files = _through_driver(job, self.generation)
        if files.golden and self._has_own_golden(job):
            stated = job.text("golden")
            own = posixpath.normpath(stated) if stated else job.own_path(files.golden)
            return files._replace(golden=own)
        return files

    def _has_own_golden(self, job: Job) -> bool:
        return (job.covered and _names(job, _GOLDEN)) or self.merges_args(job)

    def merges_args(self, job: Job) -> bool:
        return bool(job.args) and _names(job, _CONFIG) and not uses_model_args(job)

    def arguments(
        self, job: Job, config: ModelConfig, block: str = "MODEL_ARGS"
    ) -> dict[str, Setting]:
        if not self.merges_args(job):
            return super().arguments(job, config, block)
        from specgen.suite.harness.megatron_lm.merged_config import merged

        return self.config_arguments(merged(config, job.args), block)

    def swept_script(self, job: Job, text: str, config: Callable[[], ModelConfig | None]) -> str:
        from specgen.suite.harness.megatron_lm.merged_config import with_path, write_config

        golden = self.job_files(job).golden
        if golden and self._has_own_golden(job):
            text = with_path(text, _GOLDEN, f"./{golden}", job.origin("golden"))
        if self.merges_args(job) and (base := config()):
            path, lines = write_config(base, job)
            text = lines + with_path(text, _CONFIG, path)
        return text

    def start(self, job: Job, files: JobFiles, config: ModelConfig | None) -> Started:
        from specgen.suite.commands import job_commands

        named = {f"{self.project.root}/{path}": "script" for path in named_scripts(job)}
        if config is None:
            return Started((), files.ranks, _unread_flags(job), files=named)
        commands = job_commands(job, files, config, self.arguments, resizes=True)
        return Started(self._with_defaults(commands), files.ranks, files=named)

    def start_alone(self, config: ModelConfig, world: World | None) -> list[Command]:
        from specgen.suite.commands import lone_commands

        return self._with_defaults(lone_commands(config, world, self.config_arguments))

    def _with_defaults(self, commands: list[Command]) -> list[Command]:
        return [
            each._replace(config=config._replace(env={**self._environment, **config.env}))
            for each in commands
            if (config := each.config)
        ]

    @cached_property
    def _environment(self) -> dict[str, Setting]:
        """The defaults that the checkout's test launcher exports, such as NCCL_ALGO."""
        lines = text_or_empty(self.project.root / LAUNCHER).splitlines()
        return {
            match[1]: Setting((match[2],), Span(LAUNCHER, number))
            for number, line in enumerate(lines, 1)
            if (match := re.fullmatch(r'export (\w+)="?\$\{\1:-([^$}]+)\}"?', line))
        }

    def config_arguments(
        self, config: ModelConfig, block: str = "MODEL_ARGS"
    ) -> dict[str, Setting]:
        return self.generation.arguments(config, block)

    def may_resize(self, path: str) -> bool:
        if path not in self._resizing:
            try:
                self._resizing[path] = "GPUS_PER_NODE" in self.project.read_text(path)
            except SpecgenError:
                return False
        return self._resizing[path]

    @cached_property
    def _resizing(self) -> dict[str, bool]:
        return {}

    @classmethod
    def last_step(cls, config: ModelConfig, args: Mapping[str, Setting]) -> int | None:
        """Return the last step. In pretraining, --exit-interval counts only for a release."""
        overwritten = config.mode == "pretraining" and config.test_type != "release"
        return last_step(args, to_the_end=overwritten)

    def is_lightweight(self, job: Job) -> bool:
        return job.scope == SMOKE_SCOPE

    def why_not_disable(self, job: Job) -> str | None:
        workflow = text_or_empty(self.project.root / GITHUB_WORKFLOW)
        listed = re.search(rf"{re.escape(job.recipe)} .*\.products\[\]\.test_case\[\]", workflow)
        if listed and job.environment == "dev" and job.text("tag") in (None, "latest"):
            return (
                "GitHub starts this unit test whatever its scope, and fails if it is disabled; "
                "mark its tests with `pytest.mark.flaky_in_dev` instead"
            )
        return None

    def compares_only_runs(self, config: ModelConfig) -> bool:
        """Tell whether it is a resume test of Megatron Core 0.10 or older, which has no golden."""
        return config.resumes and not self.generation.nested

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.project.root, self.generation)


def _names(job: Job, key: str) -> bool:
    """Whether the job's script gives the driver a file of the checkout under `key`."""
    script = job.template("script")
    word = _words(script.text).get(key) if script else None
    return bool(word and _in_checkout(_filled(word, job)))


def _unread_flags(job: Job) -> list[Unchecked]:
    from specgen.frameworks.aspects import ALL_RULES

    script = job.template("script")
    reason = "flags in a recipe's script are not read; put them in a model config"
    stated = script and "-parallel-size" in script.text
    return [Unchecked(ALL_RULES, job.recipe, reason)] if stated else []


def _through_driver(job: Job, generation: Generation) -> JobFiles:
    """Read a job's files from its `KEY=value` words. It starts 8 ranks by default."""
    script = job.template("script")
    assert script is not None
    words = {key: _filled(value, job) for key, value in _words(script.text).items()}
    config = _in_checkout(words.get("TRAINING_PARAMS_PATH") or words.get("CONFIG_PATH"))
    golden = _in_checkout(words.get("GOLDEN_VALUES_PATH"))
    if config and "TRAINING_PARAMS_PATH" not in words:
        golden = posixpath.join(posixpath.dirname(config), "baseline_values.json")
    written = words.get("TRAINING_SCRIPT_PATH")
    entry, asked = _in_checkout(written) or written, job.spec.get("gpus")
    stated = _COUNT.fullmatch(words.get("GPUS_PER_NODE") or "")
    # Before torchrun, Slurm started one task for each GPU.
    if (stated and int(stated[1]) == asked) or (asked and config and not generation.nested):
        return JobFiles(config, golden, entry, asked, asked, "", job.origin("gpus"))
    if stated:
        count = int(stated[1])
        return JobFiles(config, golden, entry, count, count, "the script sets that", script.span)
    if "TRAINING_PARAMS_PATH" in words and "GPUS_PER_NODE" not in words:
        origin = "" if asked == DRIVER_GPUS else "the launcher's default, as GPUS_PER_NODE is unset"
        return JobFiles(config, golden, entry, DRIVER_GPUS, DRIVER_GPUS, origin, job.origin("gpus"))
    return JobFiles(config, golden, entry, DRIVER_GPUS if asked is None else asked, None)


def named_scripts(job: Job) -> list[str]:
    """The shell and Python files of the checkout that the job's script names."""
    script = job.template("script")
    paths = (
        _in_checkout(_filled(word, job)) for word in _script_names(script.text if script else "")
    )
    return list(filter(None, paths))


def script_code(template: str) -> str:
    """Return a script without its comments."""
    return "\n".join(line for line in template.split("\n") if not line.lstrip().startswith("#"))


@lru_cache(maxsize=1024)
def _script_names(template: str) -> list[str]:
    words = re.split(r"""[\s"'=;]+""", script_code(template))
    return [word for word in words if word.endswith((".sh", ".py"))]


@lru_cache(maxsize=1024)
def _words(template: str) -> dict[str, str]:
    code = script_code(template)
    words = dict(_WORD.findall(code))
    if "GPUS_PER_NODE" not in words and (direct := _NPROC.search(code)):
        words["GPUS_PER_NODE"] = direct[1]
    return words


def _filled(template: str, job: Job) -> str | None:
    try:
        return fill(template, job.spec)
    except PlaceholderError:
        return None


def _in_checkout(path: str | None) -> str | None:
    """Make a path relative to the checkout. None if it is outside, or has a variable."""
    relative = (path or "").removeprefix(_CHECKOUT + "/")
    if not relative or relative[0] == "/" or "$" in relative:
        return None
    return posixpath.normpath(relative)

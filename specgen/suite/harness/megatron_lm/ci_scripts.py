"""What Megatron-LM's launchers and test scripts require of a job, as their source states it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.core.wording import listing
from specgen.files.text import text_or_empty
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.recipe import SCRIPTS
from specgen.suite.harness.megatron_lm.harness import MegatronLM, named_scripts, script_code
from specgen.suite.harness.rules import MISSING_KEY

MISSING_VARIABLE = define(
    "missing-variable",
    "error",
    """Megatron-LM's test script requires a variable that the recipe does not set.

    The job fails as it starts. The names are read from the script that the recipe calls: those in
    `MANDATORY_VARS`, and those in a line such as `: "${NAME:?}"`. A variable that a CI launcher
    exports counts as set.

        ARGUMENTS=("DATA_PATH=/mnt/artifacts" ...)    # and no DATA_CACHE_PATH

    Add `NAME=value` to the recipe's arguments.
    """,
    subject="Test cases",
)
NULL_PATH = define(
    "null-path",
    "warning",
    """A config builds a path from a variable that the recipe sets to `null`.

    Megatron-LM's recipes write `null` for a required variable that their tests do not use. The
    trainer gets a path that starts with `null/`, and fails if it opens it.

        "DATA_PATH=null"    # and the config has --vocab-file: ${DATA_PATH}/vocab.json

    Give the variable a folder, or move the test to a recipe that does.
    """,
    subject="Test cases",
)
_FOLDER = "tests/test_utils/python_scripts"
_GITLAB = f"{_FOLDER}/launch_jet_workload.py"
GITHUB_LAUNCHER = f"{_FOLDER}/launch_nemo_run_workload.py"
_REQUIRED = re.compile(r'^(?:MANDATORY_VARS=\(([^()]*)\)|: "\$\{(\w+):\?)', re.MULTILINE)
_SET = re.compile(r"\b([A-Z]\w*)(?==|:=)|\bexport ([A-Z]\w*)")


class CiScripts:
    def __init__(self, harness: MegatronLM) -> None:
        self._harness, self._project = harness, harness.project
        self._required: dict[str, dict[str, Span]] = {}

    def check_job(self, job: Job, config: ModelConfig | None) -> Iterator[Diagnostic]:
        yield from self._check_variables(job)
        if config and (script := job.template("script")):
            for name in _names_set_to_null(script.text) - config.env.keys():
                yield from self._check_paths(job, config, name)
        # In the other modes, a test without it is reported for comparing nothing.
        lacks = config and config.mode == "pretraining" and "TEST_TYPE" not in config.root.values
        opened = f"tests/functional_tests/test_cases/{job.model}/{job.test_case}/model_config.yaml"
        if config and lacks and config.path == opened and self._reads_test_type:
            message = "the config has no `TEST_TYPE`, on which the GitLab launcher crashes"
            hint = "add `TEST_TYPE: regular`"
            yield MISSING_KEY.at(Span(config.path), message, hint=hint, facts=["TEST_TYPE"])

    def _check_variables(self, job: Job) -> Iterator[Diagnostic]:
        for path in named_scripts(job):
            if path.endswith(".sh") and (required := self._required_by(path)):
                texts = (each.text for key in SCRIPTS if (each := job.template(key)))
                given = _names_set("\n".join(texts))
                names = [name for name in required if name not in given]
                if names := [name for name in names if not self._is_supplied(name, job)]:
                    yield MISSING_VARIABLE.at(
                        job.origin("script"),
                        f"the script does not set {listing(names)}, which {path} requires",
                        Note("required here", required[names[0]]),
                        facts=names,
                    )

    def _check_paths(self, job: Job, config: ModelConfig, name: str) -> Iterator[Diagnostic]:
        blocks = (self._harness.arguments(job, config, block) for block in config.blocks)
        for settings in (config.env, *blocks):
            for flag, setting in settings.items():
                if re.search(rf"(?<![\w/}}])\$\{{?{name}\}}?/", " ".join(setting.words)):
                    message = f"{flag} gets a path below `null`: the recipe sets {name}=null"
                    note = Note("the recipe's script", job.origin("script"))
                    yield NULL_PATH.at(setting.span, message, note, facts=[flag, name])

    def _is_supplied(self, name: str, job: Job) -> bool:
        """Tell whether a launcher or a placeholder sets the variable."""
        return f'"{name}":' in self._launchers or f"{name}=" in str(dict(job.spec))

    def _required_by(self, path: str) -> dict[str, Span]:
        """Return the variables that a script requires, and has not set itself by then."""
        if path not in self._required:
            source = self.source(path)
            required: dict[str, Span] = {}
            for match in _REQUIRED.finditer(source):
                before = source[: match.start()]
                span, own = Span(path, before.count("\n") + 1), _names_set(before)
                names = re.findall(r"\w+", script_code(match[1] or match[2] or ""))
                required |= {name: span for name in names if name not in own}
            self._required[path] = required
        return self._required[path]

    @cached_property
    def _launchers(self) -> str:
        return self.source(_GITLAB) + self.source(GITHUB_LAUNCHER)

    @cached_property
    def _reads_test_type(self) -> bool:
        """Whether the launcher reads TEST_TYPE. Without a launcher, the recipes' age tells."""
        if '["TEST_TYPE"]' in self.source(_GITLAB):
            return True
        generation = self._harness.generation
        return self.is_copy and generation.nested and generation.quotes

    @cached_property
    def is_copy(self) -> bool:
        return not (self._project.root / _FOLDER).is_dir()

    def source(self, path: str) -> str:
        return text_or_empty(self._project.root / path)


@lru_cache(maxsize=256)
def _names_set_to_null(text: str) -> set[str]:
    """Return the variables that a script sets to `null`, and to nothing else."""
    pairs = re.findall(r"""\b([A-Z]\w*)=["']?([^\s"']*)""", script_code(text))
    return {name for name, value in pairs if value == "null"} - {
        name for name, value in pairs if value != "null"
    }


@lru_cache(maxsize=256)
def _names_set(text: str) -> set[str]:
    return {assigned or exported for assigned, exported in _SET.findall(script_code(text))}

"""What the comparer in a Megatron-LM checkout can read."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.files.text import read_text
from specgen.suite.harness.megatron_lm.generation import Generation

_FOLDER = "tests/functional_tests/python_test_utils"
_DRIVER = "tests/functional_tests/shell_test_utils/run_ci_test.sh"
_FILES = {
    "common": "common.py",
    "pretraining": "test_pretraining_regular_pipeline.py",
    "inference": "test_inference_regular_pipeline.py",
    "rl": "test_grpo_training_loop.py",
}


class Comparer:
    """Its source tells, or else the generation of the recipes."""

    def __init__(self, root: Path, generation: Generation) -> None:
        self.root, self.generation = root, generation
        self._texts: dict[str, str | None] = {}

    def source(self, mode: str) -> str | None:
        return self._read(f"{_FOLDER}/{_FILES[mode]}") if mode in _FILES else None

    def driver_names(self, variable: str) -> bool:
        """Whether the script that repeats and compares the runs mentions the variable."""
        return variable in re.findall(r"\w+", self._read(_DRIVER) or "")

    def fingerprint(self) -> tuple[object, ...]:
        """Changes with anything that its answers rest on."""
        return (*self.generation, *(self.source(mode) for mode in _FILES))

    @property
    def reads_list_form(self) -> bool:
        source = self.source("common")
        return "GoldenValueMetric" not in source if source else not self.generation.nested

    @property
    def takes_listed_metrics(self) -> bool:
        source = self.source("pretraining")
        return '"METRICS"' in source if source else self.generation.quotes

    def _read(self, path: str) -> str | None:
        if path not in self._texts:
            self._texts[path] = None
            with suppress(SpecgenError):
                self._texts[path] = read_text(self.root / path, path)
        return self._texts[path]

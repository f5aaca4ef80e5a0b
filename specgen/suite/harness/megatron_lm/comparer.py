"""What the comparer in a Megatron-LM checkout can read."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from specgen.files.text import text_or_empty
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
    """Answers from the comparer's source, or else from the generation of the recipes."""

    def __init__(self, root: Path, generation: Generation) -> None:
        self.generation = generation
        self._read = cache(lambda path: text_or_empty(root / path) or None)

    def source(self, mode: str) -> str | None:
        return self._read(f"{_FOLDER}/{_FILES[mode]}") if mode in _FILES else None

    def driver_names(self, variable: str) -> bool:
        """Whether the script that repeats and compares the runs mentions the variable."""
        return variable in re.findall(r"\w+", self._read(_DRIVER) or "")

    def fingerprint(self) -> tuple[object, ...]:
        """Return a value that changes with anything that its answers depend on."""
        return (*self.generation, *(self.source(mode) for mode in _FILES))

    @property
    def reads_list_form(self) -> bool:
        source = self.source("common")
        return "GoldenValueMetric" not in source if source else not self.generation.nested

    @property
    def takes_listed_metrics(self) -> bool:
        source = self.source("pretraining")
        return '"METRICS"' in source if source else self.generation.quotes

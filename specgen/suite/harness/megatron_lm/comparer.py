"""What the comparer in a Megatron-LM checkout can read."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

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


class Comparer(NamedTuple):
    """Its source tells, or else the generation of the recipes."""

    root: Path
    generation: Generation

    def source(self, mode: str) -> str | None:
        return _read(self.root / _FOLDER / _FILES[mode]) if mode in _FILES else None

    def driver_names(self, variable: str) -> bool:
        """Whether the script that repeats and compares the runs mentions the variable."""
        return variable in re.findall(r"\w+", _read(self.root / _DRIVER) or "")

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


@cache
def _read(path: Path) -> str | None:
    try:
        return read_text(path, path.name)
    except SpecgenError:
        return None

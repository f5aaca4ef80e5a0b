"""Remembers, by content, the goldens without a fault. Parsing them is a third of `validate`."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, SpecgenError
from specgen.files import cache
from specgen.files.text import read_bytes
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.suite.harness.base import Harness

_CODE = ("core", "files", "golden", "golden/compare", "recipes", "results", "suite/harness")


class GoldenChecker:
    def __init__(self, project: Project, harness: Harness) -> None:
        self._project, self._harness = project, harness

    def check(self, path: str, config: ModelConfig | None, last: int | None) -> list[Diagnostic]:
        content, key = None, ""
        with suppress(SpecgenError):  # The check reports it.
            content = read_bytes(self._project.root / path, path, limits.DATA_BYTES)
            parts = (path, cache.digest(content), last, self._comparer)
            key = cache.digest(repr(parts) + (config.document.text if config else ""))
        if key in self._sound.known:
            return []
        from specgen.golden.lint import check_golden

        found = check_golden(self._project, path, config, last, self._harness, content)
        if key and not found:
            self._sound.add(key, None)
        return found

    @cached_property
    def _comparer(self) -> str:
        comparer = self._harness.comparer
        return cache.digest(repr(comparer.fingerprint())) if comparer else ""

    @cached_property
    def _sound(self) -> cache.Memo:
        code = cache.code_version(*(Path(__file__).parents[1] / folder for folder in _CODE))
        return cache.Memo(f"goldens {code} {self._project.root} {self._project.settings.root.data}")

"""Remembers the findings of each golden by its content. Parsing them is a third of `validate`."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, Note, Span, SpecgenError
from specgen.files import cache
from specgen.files.text import read_bytes
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.suite.harness.base import Harness

_CODE = ("core", "files", "golden", "golden/compare", "recipes", "results", "results/readers")
_CODE_OF_HARNESS = ("suite/harness", "suite/harness/megatron_lm")


class GoldenChecker:
    def __init__(self, project: Project, harness: Harness) -> None:
        self._project, self._harness = project, harness

    def check(self, path: str, config: ModelConfig | None, last: int | None) -> list[Diagnostic]:
        content, key = None, ""
        with suppress(SpecgenError):  # The check reports it.
            content = read_bytes(self._project.root / path, path, limits.DATA_BYTES)
            parts = (path, cache.digest(content), last, self._comparer, config and config.path)
            key = cache.digest(repr(parts) + (config.document.text if config else ""))
        if key in self._memo.known:
            return list(map(_restored, self._memo.known[key]))
        from specgen.golden.lint import check_golden

        found = check_golden(self._project, path, config, last, self._harness, content)
        if key:
            self._memo.add(key, found)
        return found

    @cached_property
    def _comparer(self) -> str:
        comparer = self._harness.comparer
        return cache.digest(repr(comparer.fingerprint())) if comparer else ""

    @cached_property
    def _memo(self) -> cache.Memo:
        package = Path(__file__).parents[1]
        code = cache.code_version(*(package / each for each in (*_CODE, *_CODE_OF_HARNESS)))
        return cache.Memo(f"goldens {code} {self._project.root} {self._project.settings.root.data}")


def _restored(record: Any) -> Diagnostic:
    """Rebuild a finding that JSON has turned into lists."""
    found = Diagnostic(*record)
    notes = (Note(text, span and Span(*span), implied) for text, span, implied in found.related)
    return found._replace(
        span=Span(*found.span), related=tuple(notes), jobs=(), facts=tuple(found.facts)
    )

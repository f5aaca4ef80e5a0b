"""The goldens that can be deleted without a loss."""

from __future__ import annotations

from specgen.core.diagnostics import SpecgenError
from specgen.golden.compare.jobs import explain
from specgen.results.values import NoResults, read_golden
from specgen.suite.inventory import orphan_goldens
from specgen.suite.suite import Suite


def prunable(suite: Suite) -> tuple[list[str], list[str]]:
    """The orphans that are goldens or empty, and why each of the others cannot be read as one."""
    _refuse_lost_rows(suite)
    orphans, kept = [], []
    for path in orphan_goldens(suite):
        try:
            read_golden(suite.project.root / path, path)
        except NoResults:
            pass
        except SpecgenError as error:
            error.hint = None
            kept.append(explain(error))
            continue
        orphans.append(path)
    return orphans, kept


def _refuse_lost_rows(suite: Suite) -> None:
    """A forgotten dash drops a row, whose goldens then look unused."""
    for recipe in suite.recipes.values():
        for _, first, key, second in recipe.document.repeats:
            if first.data != second.data:
                message = f"`{key.text}` is written twice, so jobs may be missing"
                raise SpecgenError(message, key.span, hint="fix that first", rule="duplicate-key")

"""The mistakes after which a recipe still expands, but not to the jobs that were meant."""

from __future__ import annotations

from itertools import chain

from specgen.core.diagnostics import Diagnostic
from specgen.suite.suite import Suite
from specgen.validate.rules.recipes import check_recipe, check_vocabularies

_RULES = ("unknown-key", "missing-comma", "unknown-platform", "unknown-environment")


def mistakes_that_hide_jobs(suite: Suite) -> dict[str, Diagnostic]:
    """The first of each recipe that has any."""
    mistakes = {}
    for path, recipe in suite.recipes.items():
        unknown = (check_vocabularies(job, suite.project.settings) for job in recipe.jobs)
        found = (each for each in chain(check_recipe(recipe), *unknown) if each.rule in _RULES)
        if first := next(chain((fault for _, fault in recipe.faults), found), None):
            mistakes[path] = first
    return mistakes

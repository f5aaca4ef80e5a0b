"""Compares the values and scripts of two jobs."""

from __future__ import annotations

from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.recipes.job import Job
from specgen.recipes.recipe import SCRIPTS
from specgen.suite.suite import Suite


def same_recipe(past: Suite, old: Job, present: Suite, new: Job) -> bool:
    """Whether the recipes say the same of both jobs, however they are laid out."""
    return _same(dict(old.spec), dict(new.spec)) and all(
        template(old, key) == template(new, key)
        or script(past, old, key) == script(present, new, key)
        for key in SCRIPTS
    )


def template(job: Job, key: str) -> str | None:
    node = job.template(key)
    return None if node is None else node.text


def script(suite: Suite, job: Job, key: str) -> str | None:
    """Return a job's script, with its placeholders filled where they can be."""
    try:
        return suite.script(job, key)
    except SpecgenError:
        return template(job, key)


def differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The keys that one mapping lacks or gives another value."""
    return [
        key
        for key in old | new
        if key not in old or key not in new or not _same(old[key], new[key])
    ]


def _same(old: Any, new: Any) -> bool:
    """Compare like `==`, but tell `1` from `true`: one passes a value, the other a bare flag."""
    if isinstance(old, dict) and isinstance(new, dict):
        return repr(old) == repr(new) or not differing(old, new)
    return repr(old) == repr(new)

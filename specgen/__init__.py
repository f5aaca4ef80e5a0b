"""The compiler and linter of distributed-training test suites.

The Python API is what `__all__` lists. Every other module and name is internal.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from specgen.core.diagnostics import SpecgenError

__all__ = ["SpecgenError", "__version__", "check", "list_jobs"]
__version__ = "0.3.0"


def list_jobs(
    folder: str | os.PathLike[str] = ".", **filters: str | Iterable[str]
) -> list[dict[str, Any]]:
    """The `jobs` of `specgen expand --format json`, for the project around `folder`.

    The filters are scope, environment, platform, model, tag, cadence, test_case, job and flag. A
    value that no job has raises, since tests that are parametrized with no job would pass unseen.
    """
    from specgen.project.project import find_project
    from specgen.recipes.selection import FILTERS
    from specgen.suite.report import job_record
    from specgen.suite.suite import Suite

    if unknown := filters.keys() - set(FILTERS):
        raise TypeError(f"list_jobs() got an unexpected keyword argument {min(unknown)!r}")
    selection = {
        key: [value] if isinstance(value, str) else list(value) for key, value in filters.items()
    }
    suite = Suite(find_project(folder))
    if not suite.has_recipes:
        raise suite.project.no_recipes()
    if typos := suite.unmatched(selection):
        raise SpecgenError("; ".join(typos))
    return [job_record(suite, job) for job in suite.select(selection, include_disabled=True)]


def check(
    folder: str | os.PathLike[str] = ".",
    *,
    paths: Iterable[str | os.PathLike[str]] = (),
    megatron: str | None = None,
) -> dict[str, Any]:
    """What `specgen -C FOLDER validate PATHS --format json` prints."""
    from specgen.project.project import find_project
    from specgen.validate.engine import Options, validate_paths, validate_project
    from specgen.validate.report.json_sarif_github import as_json

    project, options = find_project(folder), Options(megatron)
    given = [paths] if isinstance(paths, str) else paths
    named = [project.relative(os.path.join(folder, path)) for path in given]
    report = (
        validate_paths(project, named, options) if named else validate_project(project, options)
    )
    return {"version": 1, **as_json(report)}

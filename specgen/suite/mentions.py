"""The part of `dependencies` that only a run needs: files that a job names and no check reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from specgen.core.diagnostics import SpecgenError
from specgen.recipes.job import Job
from specgen.recipes.recipe import SCRIPTS
from specgen.suite.dependencies import Change, Use
from specgen.suite.inventory import is_config, is_golden
from specgen.suite.suite import Suite

NAMED = "file"
# The folder before a path, as in "$ROOT/data/a.json" or "$(pwd)/data/a.json", is the project's.
_PATH = re.compile(r"""(?:(?:\$\w+|[})])["']?/)?([\w./@+-]{1,255})""")


def mentions(suite: Suite, change: Change) -> Iterator[Use]:
    """The changed files whose paths stand in a job's scripts, arguments or config."""
    top = f"{suite.harness.fixed_checkout}/"

    @cache
    def named(text: str) -> set[str]:
        words = {word.removeprefix(top) for word in _PATH.findall(text)}
        return {path for word in words if "." in word for path in change.reaching(word)}

    cases = [path for path in change.paths if is_config(suite, path) or is_golden(suite, path)]
    for job in suite.jobs:
        found = {path for text in _texts(suite, job) for path in named(text)}
        found.update(path for path in cases if _may_read(suite, job, path))
        yield from (Use(path, job, NAMED) for path in sorted(found))


def _texts(suite: Suite, job: Job) -> list[str]:
    texts = [str(node.data) for node in job.args.values()]
    for key in SCRIPTS:
        with suppress(SpecgenError):
            texts.append(suite.script(job, key) or "")
    with suppress(SpecgenError):
        if config := suite.config(job):
            texts.append(re.sub(r"(?m)^\s*#.*", "", config.document.text))
    return texts


def _may_read(suite: Suite, job: Job, path: str) -> bool:
    """A script can compute the paths of its test case's files, where specgen sees none."""
    if job.test_case not in path.split("/"):
        return False
    files = suite.wiring(job)
    return (files.config if is_config(suite, path) else files.golden) is None

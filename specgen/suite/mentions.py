"""Finds the files that a job names and no check reads. Only `plan` needs them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from specgen.core.diagnostics import SpecgenError
from specgen.files.text import text_or_empty
from specgen.recipes.job import Job
from specgen.recipes.recipe import SCRIPTS
from specgen.suite.dependencies import Change, Use
from specgen.suite.inventory import is_config, is_golden
from specgen.suite.suite import Suite

NAMED = "file"
# The folder before a path, as in "$ROOT/data/a.json" or "$(pwd)/data/a.json", is the project's.
_PATH = re.compile(r"""(?:(?:\$\w+|[})])["']?/)?([\w./@+-]{1,255})""")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")


def mentions(suite: Suite, change: Change) -> Iterator[Use]:
    """The changed files whose paths stand in a job's scripts, arguments or config.

    The shell files that those name count as its scripts too.
    """
    top = f"{checkout}/" if (checkout := suite.harness.fixed_checkout) else ""

    @cache
    def paths_in(text: str, folder: str) -> set[str]:
        """Find the paths in a text, from both the project's top and the script's `folder`."""
        words = {word.removeprefix(top) for word in _PATH.findall(text) if "." in word}
        return {os.path.normpath(os.path.join(each, w)) for each in {"", folder} for w in words}

    @cache
    def paths_in_file(path: str) -> set[str]:
        # A path from the root is that of an image, and not of this checkout.
        if path.endswith((".sh", ".bash")) and not os.path.isabs(path):
            text = text_or_empty(suite.project.root / path)
            return paths_in(_COMMENT.sub("", text), os.path.dirname(path))
        return set()

    @cache
    def named(text: str) -> set[str]:
        found: set[str] = set()
        new = paths_in(text, "")
        while new:
            found |= new
            new = {each for path in new for each in paths_in_file(path)} - found
        return {changed for path in found for changed in change.reaching(path)}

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
    if config := suite.readable_config(job):
        texts.append(_COMMENT.sub("", config.document.text))
    return texts


def _may_read(suite: Suite, job: Job, path: str) -> bool:
    """Tell whether the job's script may compute the path of this file of its test case."""
    if job.test_case not in path.split("/"):
        return False
    files = suite.files(job)
    return (files.config if is_config(suite, path) else files.golden) is None

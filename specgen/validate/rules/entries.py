"""Whether the script that a job runs is still there."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Finding, Span, Unchecked
from specgen.core.registry import define
from specgen.core.wording import listing
from specgen.files.reads import ENTRY
from specgen.recipes.job import Job
from specgen.suite.harness.base import Started
from specgen.suite.suite import Suite

MISSING_ENTRY = define(
    "missing-entry",
    "error",
    """The script that a job runs was moved or deleted.

    The job fails as it starts. This is reported only for a path that git tracks or once tracked,
    because any other may be a file of the job's image.

        entrypoint: pretrain_bert.py    # now examples/bert/pretrain_bert.py

    Correct the path, or restore the file.
    """,
    subject="Test cases",
)


def absent_entries(suite: Suite, job: Job, started: Started) -> Iterator[str]:
    """The project's scripts that the job runs, and that are not on disk."""
    root, script = str(suite.project.root), job.template("script")
    paths = [path for path, role in started.files.items() if role == ENTRY]
    if (entry := suite.files(job).entry) and entry.endswith(".py") and "$" not in entry:
        paths.append(os.path.join(root, entry))
    for path in paths:
        if not os.path.exists(path) and path.startswith(root + "/") and "\0" not in path:
            # The script may write the file first, or run it only if it is there.
            guard = rf"(>|-[efrsx] )\s*\S*{re.escape(posixpath.basename(path))}"
            if not (script and re.search(guard, script.text)):
                yield os.path.relpath(path, root)


def check_entries(suite: Suite, absent: Sequence[tuple[Job, str]]) -> Iterator[Finding]:
    if not absent:
        return
    from specgen.files import git

    root = suite.project.root
    paths = sorted({path for _, path in absent if not path.startswith("../")})
    try:
        gone = git.ever_tracked(root, paths) if paths else set()
        shallow = len(gone) < len(paths) and git.is_shallow(root)
        names = (f"*{posixpath.basename(path)}" for path in gone)
        others = git.tracked_files(root, *names) if gone else []
    except git.GitError:
        return  # Without git, nothing says that the file belongs to the project.
    for job, path in absent:
        if path in gone:
            name = posixpath.basename(path)
            moved = [each for each in others if posixpath.basename(each) == name and each != path]
            yield MISSING_ENTRY.at(
                _place(suite, job, name),
                f"the entry script {path} does not exist",
                hint=f"did you mean {listing(moved, 3)}?" if moved else None,
                jobs=[job.id],
                facts=[path],
            )
        elif shallow:
            reason = f"{path} is not here, and a shallow clone cannot tell whether it once was"
            yield Unchecked(MISSING_ENTRY.id, job.recipe, reason)


def _place(suite: Suite, job: Job, name: str) -> Span:
    script = job.template("script")
    if script is None:
        return job.origin("entrypoint")
    if name in script.text:
        lines = suite.recipes[job.recipe].document.text.split("\n")
        for number, line in enumerate(lines[script.span.line - 1 :], script.span.line):
            if name in line:
                return Span(job.recipe, number, line.index(name) + 1)
    return script.span

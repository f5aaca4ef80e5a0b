"""Whether the generated GitHub workflows still match specgen.yaml."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from specgen.core.diagnostics import Finding, Span, Unchecked
from specgen.core.registry import define
from specgen.files.text import text_or_empty
from specgen.suite.suite import Suite

FOLDER = ".github/workflows"
STALE_WORKFLOW = define(
    "stale-workflow",
    "error",
    """A workflow that `specgen ci github` wrote no longer matches the `ci` settings.

    Most of those settings are written into the workflow, so a later edit has no effect on CI. The
    workflow records a checksum of them. An edit of the workflow itself is not reported.

        ci: {run_options: [--retries=1]}

    Generate the workflow again, with the command in its second line.
    """,
    subject="Files",
)


def check_workflows(suite: Suite) -> Iterator[Finding]:
    root = suite.project.root
    top = next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)
    for file in sorted(Path(top, FOLDER).glob("*.y*ml")):
        if "specgen ci github" in (text := text_or_empty(file)):
            yield from _check(suite, suite.project.relative(file), text)


def _check(suite: Suite, path: str, text: str) -> Iterator[Finding]:
    from specgen.ci.settings import read_ci_settings, shell_line, workflow_names
    from specgen.ci.stamp import MARK, checksum, read_stamp

    settings, stamp = read_ci_settings(suite), read_stamp(text)
    if MARK not in text or shell_line([*settings.program, "ci", "github", "--matrix"]) not in text:
        return  # It is the user's own, or belongs to another project of the repository.
    if stamp is None:
        if settings.gate and "WAITING" not in text:
            message = "this workflow is older than `ci.gate`, and passes while jobs wait for it"
            yield STALE_WORKFLOW.at(Span(path), message, hint="generate it again")
        else:
            reason = "this workflow does not record its settings; generate it again"
            yield Unchecked(STALE_WORKFLOW.id, path, reason)
        return
    names = workflow_names(suite)
    if names and stamp.name not in (*names, settings.name):
        message = f"`ci.workflows` no longer has the workflow {stamp.name}"
        yield STALE_WORKFLOW.at(Span(path), message, hint="delete it, or generate it again")
    elif stamp.checksum != checksum(read_ci_settings(suite, stamp.name)):
        message = "the `ci` settings have changed since this workflow was generated"
        yield STALE_WORKFLOW.at(Span(path), message, hint=f"write it again with: {stamp.command}")

"""The rule that a commit which moves a test's numbers also refreshes its golden."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from specgen.core.diagnostics import Diagnostic, Note, SpecgenError
from specgen.core.registry import define
from specgen.core.wording import listing
from specgen.files import git
from specgen.files.text import decode
from specgen.files.yaml import parse_yaml
from specgen.recipes.model_config import ModelConfig, parse_model_config
from specgen.suite.dependencies import Change
from specgen.suite.suite import Suite

STALE_GOLDEN = define(
    "stale-golden",
    "warning",
    """A commit changes an argument that moves a test's numbers, and leaves its golden as it is.

The test is likely to fail the next time it runs, which for a nightly test is after the merge.
Only the hook reports this, and `specgen diff` lists the same goldens. They know the arguments of
the optimizer, the batch, the model's shape, the precision and the seed. Where the match must be
exact, the parallel sizes count too. Other arguments, variables and code are not looked at.

    -  --lr: 0.0001
    +  --lr: 0.0002

Run the job, in CI or with `specgen run`, and commit the result of `specgen golden update`.
""",
    subject="Golden values",
)


def stale_goldens(
    suite: Suite, change: Change, commit: str, past: Suite | None
) -> Iterator[Diagnostic]:
    """Report stale goldens. `past`, the suite at `commit`, is needed if a recipe has changed."""
    root, old_jobs = suite.project.root, {job.id: job for job in (past or suite).jobs}

    @cache
    def old_config(path: str) -> ModelConfig:
        real = os.path.relpath(os.path.realpath(root / path), os.path.realpath(root))
        return parse_model_config(parse_yaml(decode(git.show(root, commit, real), path), path))

    for job in suite.jobs:
        with suppress(SpecgenError):  # The config is new, or was unreadable.
            old, path = old_jobs.get(job.id), suite.files(job).config
            if not (old and path) or job.disabled:
                continue
            if not change.reaching(path) and old.spec == job.spec:
                continue
            from specgen.diff.stale import stale_golden

            before = past.arguments(old) if past else suite.harness.arguments(job, old_config(path))
            if stale := stale_golden(suite, job, before, change):
                message = f"{listing(stale.changes, 3)} is likely to move the numbers of this test"
                hint = "run the job, and commit the result of `specgen golden update`"
                note = Note(f"the golden {stale.golden} is not changed")
                yield STALE_GOLDEN.at(stale.span, message, note, hint=hint, jobs=[job.id])

"""The goldens that can be deleted without a loss."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, SpecgenError
from specgen.core.wording import nearest
from specgen.files import git
from specgen.golden.compare.jobs import golden_read
from specgen.project.project import checkout_top
from specgen.recipes.job import Job
from specgen.results.values import NoResults, read_golden
from specgen.suite.inventory import all_goldens, case_of_golden, orphan_goldens
from specgen.suite.suite import Suite


def prunable(suite: Suite, mistakes: Mapping[str, Diagnostic]) -> tuple[list[str], list[str]]:
    """The orphans that can go, and for each of the others, why it is kept.

    `mistakes` holds the recipes that may not expand to the jobs that were meant.
    """
    _refuse_lost_rows(suite)
    unread = orphan_goldens(suite)
    if not unread:
        return [], []
    kept = dict(_perhaps_meant(suite, unread, mistakes)) | dict(_unsafe_to_delete(suite, unread))
    root = suite.project.root
    staying = (path for path in all_goldens(suite) if path in kept or path not in unread)
    links = {os.path.realpath(root / path): path for path in staying if (root / path).is_symlink()}
    for path in unread:
        if link := links.get(os.path.realpath(root / path)):
            kept.setdefault(path, f"{link} is a link to it: {path}")
    return [path for path in unread if path not in kept], [kept[path] for path in sorted(kept)]


def _unsafe_to_delete(suite: Suite, orphans: Sequence[str]) -> Iterator[tuple[str, str]]:
    root, edited = suite.project.root, _uncommitted(suite.project.root, orphans)
    scripts = "\n".join({suite.script(j) or "" for j in suite.jobs if j.id not in suite.faults})
    for path in orphans:
        if not (root / path).parent.resolve().is_relative_to(root.resolve()):
            yield path, f"it is outside the project: {path}"
        elif path in edited:
            yield path, f"it is new or edited, and git could not bring it back: {path}"
        elif path in scripts:
            yield path, f"a job's script names it: {path}"
        elif reason := _why_no_golden(root, path):
            yield path, reason


def _uncommitted(root: Path, orphans: Sequence[str]) -> set[str]:
    """Return the files that git could not bring back. A new test may not have its row yet."""
    if not checkout_top(root):
        return set()
    try:
        new = set(orphans).difference(git.tracked_files(root))
        return {*git.changed_files(root, "HEAD"), *(new - git.committed_content(root, sorted(new)))}
    except git.GitError:  # There is no commit yet, or git refuses the repository.
        return set(orphans)


def _why_no_golden(root: Path, path: str) -> str | None:
    try:
        read_golden(root / path, path)
    except NoResults:
        pass
    except SpecgenError as error:
        error.hint = None
        return f"it may not be a golden: {error.one_line()}"
    return None


def _perhaps_meant(
    suite: Suite, orphans: Sequence[str], mistakes: Mapping[str, Diagnostic]
) -> Iterator[tuple[str, str]]:
    """The goldens that look unused only because of a mistake in a recipe."""
    cases = {path: case_of_golden(suite, path) for path in orphans}
    for recipe, mistake in mistakes.items():
        for path, case in cases.items():
            if case in suite.recipes[recipe].document.text:
                cause = f"{mistake.span}: {mistake.message}"
                yield path, f"a mistake may hide its job: {path} ({cause})"
    for job in (job for job in suite.jobs if not job.disabled):
        name, golden = job.test_case or "default", golden_read(suite, job)
        if golden and not suite.project.exists(golden):
            meant, lacks = {name, ""}, golden
        elif job.test_case and _lacks_config(suite, job):
            # The name of the test case may be what is misspelled.
            meant, lacks = {nearest(name, cases.values()) or ""}, "a model config"
        else:
            continue
        for path in (path for path, case in cases.items() if case in meant):
            yield path, f"it may be meant for {job.id}, which lacks {lacks}: {path}"


def _lacks_config(suite: Suite, job: Job) -> bool:
    if config := suite.files(job).config:
        return not suite.project.exists(config)
    return "model_config" not in job.spec and not suite.harness.reads_config


def _refuse_lost_rows(suite: Suite) -> None:
    """Refuse a repeated key. A forgotten dash drops a row, whose goldens then look unused."""
    for recipe in suite.recipes.values():
        for _, first, key, second in recipe.document.repeats:
            if first.data != second.data:
                message = f"`{key.text}` is written twice, so jobs may be missing"
                raise SpecgenError(message, key.span, hint="fix that first", rule="duplicate-key")

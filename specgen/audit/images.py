"""Finds the goldens that were recorded before their container image last changed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.files import git
from specgen.golden.compare.needs import reads_golden
from specgen.recipes.job import Job
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.suite.suite import Suite

_USUAL_FILES = ("docker/Dockerfile", "Dockerfile")


class OldGolden(NamedTuple):
    platform: str
    path: str
    jobs: list[str]
    image_file: str
    commit: git.Commit
    """The last one that changed the image."""


def older_than_image(suite: Suite, running: Sequence[Job]) -> tuple[list[OldGolden], list[str]]:
    """Return the old goldens of the jobs, by platform, and what could not be checked."""
    by_image: dict[str | None, dict[tuple[str, str], list[str]]] = {}
    for job, golden in _compared(suite, running):
        goldens = by_image.setdefault(_image_file(suite, job), {})
        goldens.setdefault((job.platform or "", golden), []).append(job.id)
    found, gaps = [], []
    for image_file, goldens in by_image.items():
        try:
            if image_file is None:
                raise SpecgenError("`image_file` in specgen.yaml names no file that exists")
            commit, unchanged = _older_files(suite, image_file)
        except SpecgenError as error:
            count = plural(len(goldens), "golden")
            gaps.append(f"whether the image changed after {count} is not known: {error.message}")
            continue
        found += [
            OldGolden(platform, path, jobs, image_file, commit)
            for (platform, path), jobs in goldens.items()
            if os.path.realpath(suite.project.root / path) in unchanged
        ]
    return sorted(found), gaps


def _compared(suite: Suite, jobs: Sequence[Job]) -> Iterator[tuple[Job, str]]:
    for job in jobs:
        with suppress(SpecgenError):  # The audit names an unreadable config elsewhere.
            golden = suite.files(job).golden
            if golden and reads_golden(suite, job):
                yield job, golden


def _image_file(suite: Suite, job: Job) -> str | None:
    for template in suite.project.settings.root.texts("image_file") or _USUAL_FILES:
        with suppress(PlaceholderError):
            if suite.project.exists(path := fill(template, job.spec)):
                return path
    return None


def _older_files(suite: Suite, image_file: str) -> tuple[git.Commit, set[str]]:
    """Return the image's last change, and the files whose content is from before it.

    Going by content, a golden that was only moved or copied since is still old.
    """
    root = suite.project.root
    head, top = git.resolve(root, "HEAD"), git.top(root)
    commit, edits = next(git.history(root, head, f":(literal){image_file}"), (None, []))
    if commit is None or (not commit.parent and git.is_shallow(root)):
        raise SpecgenError(git.DEEPEN if commit else f"{image_file} is not committed")
    if not any(edit.old for edit in edits):
        return commit, set()  # The file was added, and has not changed since.
    before = {entry.blob for entry in git.entries(root, commit.parent)}
    edited = {os.path.realpath(root / path) for path in git.changed_files(root, head)}
    files = {str(top / entry.path) for entry in git.entries(root, head) if entry.blob in before}
    return commit, files - edited

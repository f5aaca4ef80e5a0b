"""Edits that are not written yet: what they do to the jobs, their diff, and writing them."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from difflib import unified_diff

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.edit.outline import Outline
from specgen.files.nodes import elements
from specgen.files.text import decode, read_bytes
from specgen.files.write import write_file
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.suite.suite import Suite

_BY_HAND = "nothing was changed; make this edit by hand"


class Draft:
    """Edits that are not written yet. A file keeps its encoding and its line ends."""

    def __init__(self, project: Project, overrides: Mapping[str, str]) -> None:
        self._project, self._overrides = project, overrides
        self._read: dict[str, bytes] = {}
        self._new: dict[str, bytes] = {}

    @property
    def paths(self) -> list[str]:
        return [path for path, data in self._new.items() if data != self._read.get(path)]

    def open(self, path: str) -> Outline:
        self._project.read_yaml(path)  # It gives the clear errors, and keeps to the limits.
        data = self._read.setdefault(path, read_bytes(self._project.root / path, path))
        text = decode(data, path).removesuffix("\n") + "\n"
        if _encoded(text, data) != data:
            message = "the file mixes line ends, or has an encoding that an edit would change"
            raise SpecgenError(message, Span(path), hint=_BY_HAND, rule="unsafe-edit")
        return Outline(path, text)

    def put(self, outline: Outline, path: str | None = None) -> None:
        """Keep an edited file, under its own path or as a new file."""
        self._new[path or outline.path] = _encoded(outline.text, self._read[outline.path])

    def discard(self, path: str) -> None:
        self._new.pop(path, None)

    def project(self) -> Project:
        """The project as it would be."""
        root = self._project.root
        files = {os.path.realpath(root / path): data for path, data in self._new.items()}
        return self._project._replace(in_memory=files)

    def suite(self, recipes: list[str] | None = None) -> Suite:
        suite = Suite(self.project(), self._overrides, recipes)
        for path in suite.broken.keys() & self._new.keys():
            message = f"the edit would break the recipe: {suite.broken[path][0].message}"
            raise SpecgenError(message, Span(path), hint=_BY_HAND, rule="unsafe-edit")
        return suite

    def diff(self) -> Iterator[str]:
        for path in self.paths:
            old, new = (decode(each.get(path, b""), path) for each in (self._read, self._new))
            name = f"a/{path}" if path in self._read else os.devnull
            yield from unified_diff(_lines(old), _lines(new), name, f"b/{path}", lineterm="")

    def write(self) -> None:
        """Write new files first, so that no recipe names a config that is not there.

        If one cannot be written, all stay as they were.
        """
        root = self._project.root
        for path in self.paths:
            now = read_bytes(root / path, path) if os.path.lexists(root / path) else None
            if now != self._read.get(path):
                raise SpecgenError(f"{path} changed during the edit, so nothing was written")
            if now is not None and not (root / path).stat().st_mode & 0o222:
                raise SpecgenError(f"{path} is read-only, so nothing was written")
        with ExitStack() as undo:
            for path in sorted(self.paths, key=self._read.__contains__):
                undo.callback(self._restore, path)
                write_file(root / path, self._new[path], follow_link=True)
            undo.pop_all()

    def _restore(self, path: str) -> None:
        file = self._project.root / path
        with suppress(OSError, SpecgenError):
            if path not in self._read:
                file.unlink(missing_ok=True)
                file.parent.rmdir()
            elif file.read_bytes() != self._read[path]:
                write_file(file, self._read[path], follow_link=True)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _encoded(text: str, like: bytes) -> bytes:
    encoding = json.detect_encoding(like)
    old = like.decode(encoding)
    text = text if old.endswith("\n") else text.removesuffix("\n")
    return text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(encoding)


def definition(job: Job, **changed: str) -> str:
    """Everything that the recipe states for a job, wherever it is written."""
    values = {key: node.data for key, node in job.sources.items()} | changed
    values["cadence"] = [each.data for each in elements(job.sources.get("cadence"))]
    return repr((job.recipe, sorted(values.items()), list(job.args)))


def expect_jobs(expected: Iterable[tuple[str, Job]], jobs: Iterable[Job]) -> None:
    """Raise unless `jobs` have just the expected definitions. Each of those comes with its job."""
    sides = list(expected), [(definition(job), job) for job in jobs]
    wanted, found = (Counter(text for text, _ in side) for side in sides)
    if wrong := [job for side in sides for text, job in side if wanted[text] != found[text]]:
        message = f"the edit would also change {listing(dict.fromkeys(j.id for j in wrong), 3)}"
        # Only a job from before the edit has its place in the file on disk.
        span = next((job.span for _, job in sides[0] if job is wrong[0]), Span(wrong[0].recipe))
        raise SpecgenError(message, span, hint=_BY_HAND, rule="unsafe-edit")


def _plain_id(job: Job) -> str:
    """Return the job's id without the number that a repeated job gets."""
    return job.id.partition("+")[0]


def job_key(job: Job) -> str:
    """What identifies a job while its entry is split. Two with one id may differ in cadence."""
    return " ".join((_plain_id(job), *job.spec["cadence"]))


def repeats(jobs: Iterable[Job], suite: Suite) -> dict[str, int]:
    """By the id of each of `jobs`, how often it is in the suite."""
    counts = Counter(
        (_plain_id(job), when) for job in suite.jobs for when in {*job.spec["cadence"]}
    )
    return {
        job.id: max((counts[_plain_id(job), when] for when in job.spec["cadence"]), default=1)
        for job in jobs
    }


def repeat_refusal(job: Job, place: Span) -> SpecgenError:
    message = f"after the edit, the job {_plain_id(job)} would be there twice"
    return SpecgenError(message, place, hint=_BY_HAND, rule="unsafe-edit")

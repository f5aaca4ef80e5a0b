"""What a run of `validate` found."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Span, Unchecked
from specgen.frameworks.aspects import Examined
from specgen.frameworks.megatron.releases import ChosenRelease


class Report(NamedTuple):
    root: Path
    """The folder that its paths are relative to."""
    diagnostics: list[Diagnostic]
    variants: list[Diagnostic]
    """The same findings, with one for each way in which a mistake reads. A baseline holds these."""
    unchecked: list[Unchecked]
    launches: list[Examined]
    whole: bool
    """Whether the whole project was checked."""
    release: ChosenRelease
    source: Path | None
    """The folder of the Megatron source that was read."""
    checked_megatron: bool
    files: int
    jobs: int
    ignored: int
    """Findings silenced by a comment."""
    baselined: int
    fixable_in_baseline: list[Diagnostic]
    stale: int
    """Baseline entries that match nothing. Counted only when the whole project is checked."""

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]

    @property
    def sources(self) -> list[str]:
        """The packages and scripts that were read besides Megatron, the most used first."""
        used = Counter(sorted(name for launch in self.launches for name in launch.sources))
        return [name for name, _ in used.most_common()]

    def seen_from(self, folder: Path) -> Report:
        """Make the places of its findings relative to `folder`."""
        if folder == self.root:
            return self
        return self._replace(
            root=folder,
            diagnostics=[moved(each, self.root, folder) for each in self.diagnostics],
            unchecked=[
                each._replace(path=_path(each.path, self.root, folder)) for each in self.unchecked
            ],
            launches=[
                each._replace(path=_path(each.path, self.root, folder)) for each in self.launches
            ],
        )


def joined(reports: Sequence[Report]) -> Report:
    """Join the reports of several projects, seen from one folder.

    It names the release of the most checked one.
    """
    return max(reports, key=lambda each: each.files)._replace(
        diagnostics=[found for each in reports for found in each.diagnostics],
        unchecked=[found for each in reports for found in each.unchecked],
        launches=[launch for each in reports for launch in each.launches],
        files=sum(each.files for each in reports),
        jobs=sum(each.jobs for each in reports),
        ignored=sum(each.ignored for each in reports),
        baselined=sum(each.baselined for each in reports),
        stale=sum(each.stale for each in reports),
    )


def moved(diagnostic: Diagnostic, root: Path, folder: Path) -> Diagnostic:
    """Make its paths relative to `folder` in place of `root`."""

    def place(span: Span) -> Span:
        return span._replace(path=_path(span.path, root, folder))

    notes = (note._replace(span=note.span and place(note.span)) for note in diagnostic.related)
    return diagnostic._replace(span=place(diagnostic.span), related=tuple(notes))


def _path(path: str, root: Path, folder: Path) -> str:
    """A preset, or an option such as --set, is no file."""
    return os.path.relpath(root / path, folder) if os.path.lexists(root / path) else path

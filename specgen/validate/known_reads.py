"""Remembers from one commit to the next which files each check reads.

Finding that out takes as long as the checks, and most commits edit a file that none of them reads.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from specgen.files import cache, reads
from specgen.files.reads import Reads, recording

_PACKAGE = Path(__file__).parents[1]


class KnownReads:
    """The files that each check reads. They stay the same until one of them changes."""

    def __init__(self, inputs: str, made_from: Iterable[str], own: Collection[str]) -> None:
        """Load the record, which is valid while `inputs` and the files in `made_from` last.

        `own` has the files that are given to `watch`. Like all paths here, they are absolute.
        """
        code = cache.code_version(*sorted(p.parent for p in _PACKAGE.rglob("__init__.py")))
        self._name, self._own = f"reads {inputs}", own
        self._version = cache.digest(repr((code, [(p, _stamp(p)) for p in sorted(made_from)])))
        self._checks: dict[str, dict[str, str]] = {}
        """For each check, its files and their roles."""
        self.shared = Reads()
        """What any check has read without a role."""
        self._learned = False
        for version, stamps, checks, paths, patterns in cache.records(self._name)[-1:]:
            if version == self._version:
                changed = {path for path, stamp in stamps.items() if _stamp(path) != stamp}
                if changed.isdisjoint(paths):
                    self._checks = {k: v for k, v in checks.items() if changed.isdisjoint(v)}
                    self.shared.paths, self.shared.patterns = set(paths), set(patterns)

    def watch(self, key: str, files: Iterable[str], check: Callable[[], object]) -> None:
        """Tell the present recording what `check` reads, and run it only if that is not known."""
        if key not in self._checks:
            with recording() as found:
                check()
            own = self._checks[key] = dict.fromkeys(files, "file") | found.roles
            self._learned = True
            self.shared.patterns |= found.patterns
            for path in found.paths:
                if path not in self._own and path not in own:
                    self.shared.paths.add(path)
                    reads.note(path)
        for path, role in self._checks[key].items():
            reads.note(path, role)

    def save(self) -> None:
        if self._learned:
            paths, patterns = list(self.shared.paths), list(self.shared.patterns)
            stamps = {path: _stamp(path) for path in set(paths).union(*self._checks.values())}
            cache.clear(self._name)
            cache.add_record(self._name, (self._version, stamps, self._checks, paths, patterns))


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"

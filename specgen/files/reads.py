"""Records the files that some work reads or looks for. Its result can depend on no others.

`files.text` and `Project` report here, so a new check that uses them needs nothing more.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

ENTRY = "entry script"
"""The role of a file that a job runs."""


class Reads:
    """The files and globs that were read. Paths are absolute, and need not exist."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.patterns: set[str] = set()
        self.roles: dict[str, str] = {}


_recording: list[Reads] = []


@contextmanager
def recording() -> Iterator[Reads]:
    """Record what is read in the block. Only the innermost recording gets a file."""
    _recording.append(Reads())
    try:
        yield _recording[-1]
    finally:
        _recording.pop()


def note(path: str | os.PathLike[str], role: str | None = None) -> None:
    """Record a file. Without a role, every job depends on it, as it may be read only once.

    Give a role, such as "script", only where this call is made again for each job that uses the
    file. A change of the file then affects only those jobs.
    """
    if _recording:
        name = os.path.abspath(path)
        _recording[-1].paths.add(name)
        if role:
            _recording[-1].roles[name] = role


def is_recording() -> bool:
    return bool(_recording)


def note_pattern(pattern: str) -> None:
    """Record that the result depends on which files match this glob."""
    if _recording:
        _recording[-1].patterns.add(pattern)


def is_file(path: str | os.PathLike[str]) -> bool:
    note(path)
    return os.path.isfile(path)

"""Keeps what was worked out from a project's Python source, until one of its files changes."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import specgen.python
from specgen.files import cache
from specgen.python.files import Files


def reader_version(*folders: Path) -> str:
    """Return a text that changes with the Python reader, and with the code in `folders`."""
    reader = Path(specgen.python.__file__).parent
    return cache.code_version(*folders, reader, reader / "stand_ins")


class Answers:
    """Each is kept with the digests of the files that had been read when it was given."""

    def __init__(self, name: str, files: Files) -> None:
        self._name, self._files = name, files
        self._answers: dict[str, tuple[str, str]] = {}
        self._file_sets: dict[str, dict[str, str]] = {}
        self._latest = -1, ""
        for key, file_set, value in cache.records(self._name):
            if key is None and all(files.digest(path) == was for path, was in value.items()):
                self._file_sets[file_set] = value
            elif key is not None and file_set in self._file_sets:
                self._answers[key] = file_set, value

    def get(self, question: object, work: Callable[[], Any]) -> Any:
        key, digests = cache.digest(repr(question)), self._files.digests
        if key not in self._answers:
            text = cache.as_json(work())
            if self._latest[0] != len(digests):  # Files are only ever added.
                self._latest = len(digests), cache.digest(repr(digests))
            file_set = self._latest[1]
            if file_set not in self._file_sets:
                self._file_sets[file_set] = dict(digests)
                cache.add_record(self._name, [None, file_set, digests])
            cache.add_record(self._name, [key, file_set, text])
            self._answers[key] = file_set, text
        file_set, text = self._answers[key]
        digests.update(self._file_sets[file_set])  # Later answers may build on this one.
        return json.loads(text)

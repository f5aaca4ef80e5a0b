"""Keeps what was worked out from a project's Python source, until one of its files changes."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import islice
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
    """Caches answers, each with the digests of the files that had been read for it.

    Those can be hundreds. So a set of files is stored as what it adds to an earlier set, and is
    compared with the disk only when an answer that depends on it is wanted.
    """

    def __init__(self, name: str, files: Files) -> None:
        self._name, self._files = name, files
        self._answers: dict[str, list[tuple[str, str]]] = {}
        self._file_sets: dict[str, tuple[str, dict[str, str]]] = {}
        """By its id, the id of the set that it extends, and the digests that it adds."""
        self._current = {"": True}
        self._latest = 0, ""
        for key, file_set, value in cache.records(self._name):
            if key is None:
                self._file_sets[file_set] = value
            else:
                self._answers.setdefault(key, []).append((file_set, value))

    def get(self, question: object, work: Callable[[], Any]) -> Any:
        key = cache.digest(repr(question))
        for file_set, text in reversed(self._answers.setdefault(key, [])):
            if self._adopt(file_set):
                return json.loads(text)
        text = cache.as_json(work())
        file_set = self._files_read()
        cache.add_record(self._name, [key, file_set, text])
        self._answers[key].append((file_set, text))
        return json.loads(text)

    def _adopt(self, file_set: str) -> bool:
        """Say whether the files are unchanged. They then count as read, for later answers."""
        chain = []
        while file_set not in self._current and file_set in self._file_sets:
            chain.append(file_set)
            file_set = self._file_sets[file_set][0]
        holds = self._current.get(file_set, False)
        for each in reversed(chain):
            added = self._file_sets[each][1]
            holds = holds and all(self._files.digest(path) == was for path, was in added.items())
            self._current[each] = holds
            self._files.digests.update(added if holds else {})
        return holds

    def _files_read(self) -> str:
        """Store the set of the files read so far, and return its id."""
        count, earlier = self._latest
        digests = self._files.digests
        if count != len(digests):  # Files are only ever added.
            value = earlier, dict(islice(digests.items(), count, None))
            file_set = cache.digest(repr(value))
            if file_set not in self._file_sets:
                cache.add_record(self._name, [None, file_set, value])
            self._file_sets[file_set], self._current[file_set] = value, True
            self._latest = len(digests), file_set
        return self._latest[1]

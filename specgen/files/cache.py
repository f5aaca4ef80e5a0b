"""Records that save work in later runs. They are JSON, and losing them only costs time.

A record is one appended line with its checksum, so that processes can share a file and a damaged
line is passed over.
"""

from __future__ import annotations

import json
import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from specgen.core import limits

_SUFFIX = ".records"
as_json = json.JSONEncoder(separators=(",", ":")).encode


def digest(data: str | bytes) -> str:
    data = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return sha256(data).hexdigest()[:32]


@cache
def code_version(*folders: Path) -> str:
    """Return a checksum that changes with Python and with the code in these folders."""
    files = sorted(path for folder in folders for path in folder.glob("*.py"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]
    return digest(repr((sys.version, stamps)))


def _path(name: str) -> Path:
    return _path_in(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), name)


@cache
def _path_in(base: str, name: str) -> Path:
    if not os.path.isabs(base):
        raise OSError("there is no home folder")
    return Path(base, "specgen", digest(name) + _SUFFIX)


def records(name: str) -> list[Any]:
    found = []
    with suppress(OSError):
        path = _path(name)
        if not path.is_file() or path.stat().st_size > limits.CACHE_FILE_BYTES:
            path.unlink()
        for line in path.read_bytes().splitlines():
            if line[:8] == b"%08x" % zlib.crc32(line[8:]):
                with suppress(ValueError, RecursionError):
                    found.append(json.loads(line[8:]))
    return found


def clear(name: str) -> None:
    with suppress(OSError):
        _path(name).unlink()


def add_record(name: str, record: object) -> None:
    data = as_json(record).encode()
    with suppress(OSError), open(_prepared(_path(name)), "ab", buffering=0) as stream:
        stream.write(b"\n%08x%s" % (zlib.crc32(data), data))


class Memo:
    """Results by a key that is made of all that they depend on."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.known: dict[str, Any] = dict(records(name))

    def add(self, key: str, value: object) -> None:
        self.known[key] = value
        add_record(self._name, [key, value])


@cache
def _prepared(path: Path) -> str:
    """Return the path to append to. Before a new file is added, remove the expired ones."""
    if not path.exists():
        _make_room(path.parent)
    return str(path)


@cache
def _make_room(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    oldest = time.time() - limits.CACHE_DAYS * 24 * 3600
    for path in folder.glob("*" + _SUFFIX):
        if path.stat().st_mtime < oldest:
            path.unlink(missing_ok=True)

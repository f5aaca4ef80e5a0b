"""Keeps a folder of rendered scripts current, and leaves alone what people wrote or edited.

Each script ends in a checksum of its name and text. Those of specgen 0.1 have none, so nothing
shows whether one was edited: before it is replaced or pruned, it is moved to NAME.orig, unless git
has it.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from specgen.core import limits
from specgen.files import git
from specgen.files.write import write_file
from specgen.render.script import MARK

_STAMP = b"# specgen checksum: "


class Staleness(Enum):
    MISSING = "missing"
    OUT_OF_DATE = "out of date"
    NOT_EXECUTABLE = "not executable"
    LEFT_OVER = "left over"


class _Author(Enum):
    SPECGEN = auto()
    EARLIER_SPECGEN = auto()
    PERSON = auto()


class Written(NamedTuple):
    left_over: list[Path]
    refused: list[Path]
    """A person wrote or edited them, so they stay as they are."""
    backups: list[Path]


def stale_files(out: Path, scripts: Mapping[str, str]) -> dict[str, Staleness]:
    """Return how each file is stale, by name. One that lacks only its checksum is not."""
    stale = {}
    for name, text in scripts.items():
        path, content = out / name, _encoded(text)
        if not path.is_file():
            stale[name] = Staleness.MISSING
        elif _read(path) not in (content, _stamped(name, content)):
            stale[name] = Staleness.OUT_OF_DATE
        elif not os.access(path, os.X_OK):
            stale[name] = Staleness.NOT_EXECUTABLE
    suffixes = {Path(name).suffix for name in scripts}
    for path in sorted(out.iterdir()) if out.is_dir() else ():
        other = path.suffix in suffixes and path.name not in scripts and path.is_file()
        if other and _author(path, None) is not _Author.PERSON:
            stale[path.name] = Staleness.LEFT_OVER
    return stale


def write_scripts(out: Path, scripts: Mapping[str, str], *, prune: bool) -> Written:
    """Write what changed. `prune` deletes the left-over scripts."""
    written, stale = Written([], [], []), stale_files(out, scripts)
    in_git = cache(lambda: _committed(out, list(stale)))
    for name, state in stale.items():
        path = out / name
        if state is Staleness.LEFT_OVER:
            written.left_over.append(path)
            if not prune:
                continue
        if state in (Staleness.OUT_OF_DATE, Staleness.LEFT_OVER):
            author = _author(path, scripts.get(name))
            if author is _Author.PERSON:
                written.refused.append(path)
                continue
            if author is _Author.EARLIER_SPECGEN and name not in in_git():
                written.backups.append(path.rename(_backup_path(path)))
        if state is Staleness.LEFT_OVER:
            path.unlink(missing_ok=True)
        else:
            write_file(path, _stamped(name, _encoded(scripts[name])), executable=True)
    return written


def _committed(out: Path, names: list[str]) -> set[str]:
    try:
        return git.committed_content(out, names)
    except git.GitError:
        return set()


def _author(path: Path, new_text: str | None) -> _Author:
    # git may have changed the line ends, which is no edit.
    content = _read(path).replace(b"\r\n", b"\n")
    if _STAMP in content:
        intact = content == _stamped(path.name, content.rpartition(_STAMP)[0])
        return _Author.SPECGEN if intact else _Author.PERSON
    marked = f"\n# {MARK} ".encode() in content[:4096]
    if new_text is None:
        # A copy under another name is a person's.
        marked = marked and os.fsencode(f"\n# Job: {path.stem}\n") in content
    elif MARK not in new_text:
        marked = True  # The project's own template leaves no mark.
    return _Author.EARLIER_SPECGEN if marked else _Author.PERSON


def _stamped(name: str, content: bytes) -> bytes:
    content = content if content.endswith(b"\n") else content + b"\n"
    checksum = hashlib.sha256(os.fsencode(name) + content.replace(b"\r\n", b"\n")).hexdigest()
    return content + _STAMP + checksum[:16].encode() + b"\n"


def _backup_path(path: Path) -> Path:
    names = (f"{path}.orig{number or ''}" for number in count())
    return Path(next(name for name in names if not os.path.lexists(name)))


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _read(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(limits.DATA_BYTES)

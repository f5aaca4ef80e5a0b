"""Reads job logs, which can be of any size and hold any bytes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from specgen.core import limits
from specgen.core.wording import printable, strip_ansi

_CHUNK_BYTES = 2**20
_OWN_LINE = "specgen: results are in "


def last_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - limits.LOG_TAIL_BYTES))
            return stream.read(limits.LOG_TAIL_BYTES)
    except OSError:
        return b""


def tail(path: Path, count: int) -> list[str]:
    return [line for line in _shown(last_bytes(path)) if line][-count:]


def first_found(path: Path, texts: Sequence[str]) -> str | None:
    """One of `texts` that the log holds, anywhere."""
    if not texts:
        return None
    wanted = {text: text.encode(errors="replace") for text in texts}
    overlap, window = max(map(len, wanted.values())), b""
    with suppress(OSError), path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            window = window[-overlap:] + chunk
            if found := next((text for text, raw in wanted.items() if raw in window), None):
                return found
    return None


def _shown(data: bytes) -> list[str]:
    """Lines as a terminal would leave them, but without colours or anything that controls it."""
    lines = []
    for raw in data.decode(errors="replace").removesuffix("\n").split("\n"):
        line = strip_ansi(raw.rstrip("\r").rpartition("\r")[2]).rstrip()
        if not line.startswith(_OWN_LINE):
            longest = limits.LOG_LINE_CHARACTERS
            cut = line[:longest] + "..." if len(line) > longest else line
            lines.append(printable(cut.expandtabs()))
    return lines


class Follower:
    """Hands out the whole lines that a log has gained."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def read(self) -> list[str]:
        data = self._chunk()
        whole = data[: data.rfind(b"\n") + 1] or (data if len(data) == _CHUNK_BYTES else b"")
        self._offset += len(whole)
        return _shown(whole) if whole else []

    def rest(self) -> Iterator[list[str]]:
        """All that is left of a log that has ended, with a last line that has no line end."""
        while len(self._chunk()) == _CHUNK_BYTES:
            yield self.read()
        if data := self._chunk():
            yield _shown(data)

    def _chunk(self) -> bytes:
        try:
            with self._path.open("rb") as stream:
                stream.seek(self._offset)
                return stream.read(_CHUNK_BYTES)
        except OSError:
            return b""

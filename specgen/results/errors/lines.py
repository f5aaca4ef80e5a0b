"""Streams a log, and hands out only the lines that may belong to an error."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from specgen.core import limits
from specgen.core.wording import strip_ansi
from specgen.results.errors.forms import MARKS, MARKS_AT_END, STEP, STEP_MARKS

_CHUNK_BYTES = 2**20
_LAST_LINES_BYTES = 1000
_MARKS_PER_CHUNK = 200
BUFFER_BYTES = 16 * 2**10
"""Python writes buffered steps when it exits, so this much output can follow a fatal error."""

_PREFIX = re.compile(
    r"\[rank(?P<rank>\d{1,7})\]: ?"
    r"|\[(?:default|\d+,)(?P<local>\d{1,7})\](?:<std\w+>)?:"
    r"|(?P<process>\((?:[^()]* )?pid=\d+[^()]*\)|\(raylet[^()]*\)| *\d+:|[a-z][\w.-]*\d:) "
    r"|\d{4}-\d\d-\d\dT[\d:.]+Z (?:\d\d[OE][ +])?|##\[error\]"
    r"|(?:ERROR|CRITICAL) [\d-]+ [\d:]+ \[?[\w./]+:\d+\] |E   +"
)


class Line(NamedTuple):
    text: str
    """Without colours, and without what launchers and CI put before it."""
    offset: int
    process: str
    """Tells apart the processes that share a log. Empty if the line does not say."""
    rank: int | None
    local_rank: int | None
    """The rank on its node, which torchrun puts before the lines that it copies."""


def parse_line(raw: bytes, offset: int) -> Line:
    shown = raw.rstrip(b"\r\n").rpartition(b"\r")[2][: limits.LOG_LINE_CHARACTERS]
    text = strip_ansi(shown.decode(errors="replace")).rstrip().removeprefix("\ufeff")
    text = text.replace("\xa0", " ")  # As in a log that is copied from a web page.
    if text.endswith("x across cluster]"):  # Ray counts the lines that it leaves out.
        text = text.rpartition(" [repeated ")[0]
    process, rank, local = "", None, None
    while prefix := _PREFIX.match(text + " "):
        text = text[prefix.end() :]
        if prefix["rank"]:
            rank = int(prefix["rank"])
        elif prefix["local"]:
            local = int(prefix["local"])
        process += prefix["process"] or prefix["local"] or ""
    return Line(text, offset, process, rank, local)


class LogLines:
    """Iterates over the lines near a mark. The reader sets `wanted` to get more of what follows."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, os.path.getsize(path)
        self.wanted = 0
        self.last_step = -1
        """The offset of the last training step. Steps before the first error are not looked for."""
        self._marked = False

    def __iter__(self) -> Iterator[Line]:
        with self.path.open("rb") as stream:
            end = max(0, self.size - limits.LOG_TAIL_BYTES)
            while (start := stream.tell()) < self.size:
                last = start >= end
                chunk = stream.read(self.size - start if last else min(_CHUNK_BYTES, end - start))
                if not chunk:
                    return
                yield from self._lines(chunk + stream.readline(_CHUNK_BYTES), start, last=last)

    def _lines(self, chunk: bytes, start: int, *, last: bool) -> Iterator[Line]:
        marks = _places(chunk, (*MARKS, *MARKS_AT_END) if last else MARKS, 0)
        self._marked = self._marked or bool(marks)
        if (self._marked or last) and (step := _last_step(chunk)) >= 0:
            self.last_step = start + step
            if marks and marks[0] < step - BUFFER_BYTES:
                marks = _places(chunk, (*MARKS, *MARKS_AT_END), step - BUFFER_BYTES)
        if last:
            marks = sorted([*marks, max(0, len(chunk) - _LAST_LINES_BYTES)])
        position = 0
        for mark in [-1, *marks]:
            if mark >= position:  # The line before an error may say that it is ignored.
                before = chunk.rfind(b"\n", 0, max(0, chunk.rfind(b"\n", 0, mark))) + 1
                position = max(position, before)
            to_end = last and mark >= len(chunk) - _LAST_LINES_BYTES
            while position < len(chunk) and (position <= mark or self.wanted > 0 or to_end):
                after = chunk.find(b"\n", position) + 1 or len(chunk)
                self.wanted -= 1
                yield parse_line(chunk[position:after], start + position)
                position = after


def _places(chunk: bytes, marks: Sequence[bytes], start: int) -> list[int]:
    def each(mark: bytes) -> Iterator[int]:
        place = chunk.find(mark, start)
        while place >= 0:
            yield place
            place = chunk.find(mark, place + len(mark))

    most = None if len(chunk) <= limits.LOG_TAIL_BYTES else _MARKS_PER_CHUNK
    return sorted(place for mark in marks for place in islice(each(mark), most))


def _last_step(chunk: bytes) -> int:
    """Return where the last line that reports a step is, or -1."""
    found = -1
    for mark in STEP_MARKS:
        place = len(chunk)
        for _ in range(_MARKS_PER_CHUNK):
            if (place := chunk.rfind(mark, max(found, 0), place)) < 0:
                break
            line = chunk[max(chunk.rfind(b"\n", 0, place) + 1, place - 200) : place + 200]
            if STEP.match(chunk, place, place + 200) and not re.search(b"rror|xception", line):
                found = place
    return found


def line_number(path: Path, offset: int) -> int:
    count = 1
    with path.open("rb") as stream:
        while offset > 0 and (chunk := stream.read(min(offset, _CHUNK_BYTES))):
            count, offset = count + chunk.count(b"\n"), offset - len(chunk)
    return count

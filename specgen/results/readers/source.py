"""A results file, read piece by piece so that its size does not matter."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import strip_ansi
from specgen.files.text import decode, read_bytes

TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_BLOCK = 2**17
_JOB_FOOTER = re.compile(r"specgen: results are in .*")


def _plain(text: str) -> str:
    """Remove colours, a web page's no-break spaces, and the zeros that a dead node leaves."""
    return strip_ansi(text).replace("\xa0", " ").rstrip("\0")


def _as_text(stream: BinaryIO, errors: str) -> io.TextIOWrapper:
    # Three bytes show only a byte-order mark. With more, a zero in a log would look like UTF-16.
    encoding = json.detect_encoding(stream.read(3))
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors)


class ResultsSource:
    def __init__(self, path: Path, shown: str) -> None:
        self.path, self.shown, self.suffix = path, shown, path.suffix.lower()
        self.is_table = self.suffix in TABLE_SUFFIXES
        """Whether its name says that it is data, and not a log."""
        self._limit = limits.DATA_BYTES if self.is_table else limits.LOG_BYTES
        self.unended = 0
        """The number of a line without a line end, once it is read. It may have been cut off."""

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which tell a file that is not text."""
        with self._open() as stream:
            return stream.read(64)

    @cached_property
    def head(self) -> str:
        """The first lines, from which a reader tells its format."""
        return "".join(islice(self._blocks("replace", whole_lines=self.is_table), 2))

    @property
    def size(self) -> int:
        with self._open() as stream:
            return stream.seek(0, io.SEEK_END)

    def text(self) -> str:
        """Return the whole text, for JSON, which cannot be read in pieces."""
        with self._open() as stream:
            return decode(stream.read(), self.shown)

    def output(self, limit: int, *, only_the_end: bool = False) -> str:
        """What a command printed, without colours. A byte that is not text loses no metric."""
        if only_the_end:
            with self.path.open("rb") as stream:
                stream.seek(max(0, stream.seek(0, io.SEEK_END) - limit))
                data = stream.read(limit)
        else:
            data = read_bytes(self.path, self.shown, limit)
        return _JOB_FOOTER.sub("", _plain(_as_text(io.BytesIO(data), "replace").read()))

    def table_lines(self) -> Iterator[str]:
        """Every line with its end. Unlike a log, a table must be clean text."""
        passed = 0
        try:
            for block in self._blocks("strict", whole_lines=True):
                passed = self._count_lines(block, passed)
                if "<<<<<<< " in block:
                    self.text()  # It raises for merge-conflict markers, and gives their line.
                yield from io.StringIO(block)
        except UnicodeDecodeError:
            self.text()  # It raises too, and gives the line.

    def log_lines(self, *markers: str) -> Iterator[tuple[int, str]]:
        """The number and text, without colours, of each line that has one of the `markers`."""
        passed = 0
        for block in map(_plain, self._blocks("replace")):
            first, passed = passed + 1, self._count_lines(block, passed)
            if present := [marker for marker in markers or [""] if marker in block]:
                for number, line in enumerate(block.split("\n"), first):
                    if line and any(map(line.__contains__, present)):
                        yield number, line

    def _count_lines(self, block: str, passed: int) -> int:
        passed += block.count("\n")
        if not block.endswith("\n"):
            self.unended = passed + 1
        return passed

    def _blocks(self, errors: str, *, whole_lines: bool = False) -> Iterator[str]:
        """Yield the text in blocks of lines. With `whole_lines`, no line is split, however long."""
        longest = -1 if whole_lines else limits.LINE_CHARACTERS
        with self._open() as stream, _as_text(stream, errors) as text:
            while block := text.read(_BLOCK):
                yield block + text.readline(longest)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            if self.path.is_file() and self.path.stat().st_size <= self._limit:
                with self.path.open("rb") as stream:
                    yield stream
            else:
                yield io.BytesIO(self._piped)
        except OSError as error:
            message = f"cannot read the file: {error.strerror}"
            raise SpecgenError(message, Span(self.shown)) from None

    @cached_property
    def _piped(self) -> bytes:
        """The content of a pipe, which can be read only once. Raises for a missing or huge file."""
        return read_bytes(self.path, self.shown, self._limit)

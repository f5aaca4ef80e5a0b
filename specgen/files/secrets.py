"""Masks the values of variables that look like tokens, keys or passwords."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_SURE = re.compile(r"PASS(WORD|WD|PHRASE)|SECRET|(API|ACCESS|PRIVATE)_?KEY|TOKEN$|_(PASS|PWD|PAT)$")
_PERHAPS = re.compile(r"(^|_)(TOKEN|KEY|AUTH|CREDENTIALS?)(_|$)")
"""Also the names of settings, such as INPUT_KEY, so the value must look random too."""
_NO_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK)$|(^|_)(BOS|EOS|PAD|UNK|PER|MAX)_TOKEN$")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]{6,})@")
_ASSIGNED = re.compile(
    rb"(?:TOKEN|KEY|PASSWORD|SECRET)[A-Z0-9_]{0,40}=['\"]?([\w.+/=@:~-]{6,4000})"
)
_NAME_START = re.compile(rb"[A-Z0-9_]*\Z")
_BLOCK, _OVERLAP = 2**22, 2**14


def _secret_parts(name: str, value: str) -> Iterator[str]:
    yield from _URL_PASSWORD.findall(value)
    name = name.upper()
    # A number or a word such as `false` is a setting, and masking it would spoil the metrics.
    if (
        _NO_SECRET.search(name)
        or value.startswith("$")
        or (os.path.isabs(value) and os.path.exists(value))
    ):
        return
    # A traced script prints a value with a quote in pieces, and a log labels each line.
    for part in {value, *re.split(r"['\n]", value)}:
        random = len(part) >= 12 and re.search("[0-9]", part) and re.search("[A-Za-z]", part)
        setting = len(part) < 6 or (re.fullmatch("[0-9.]{1,11}", part) and "PASS" not in name)
        if (_SURE.search(name) and not setting) or (_PERHAPS.search(name) and random):
            yield part


class Secrets:
    """Masks secret values. A mask is as long as its value, so a file can be changed in place."""

    def __init__(self, variables: Iterable[tuple[str, str]] = ()) -> None:
        self._values: set[bytes] = set()
        for name, value in (*os.environ.items(), *variables):
            self._learn(name, value)

    def _learn(self, name: str, value: str) -> None:
        self._values.update(map(os.fsencode, _secret_parts(name, value)))

    def masked(self, text: str) -> str:
        return self._masked(text.encode(errors="surrogatepass")).decode(errors="replace")

    def _masked(self, data: bytes) -> bytes:
        for value in sorted(self._values, key=len, reverse=True):
            data = data.replace(value, b"*" * len(value))
        return data

    def scrubbed(self, data: bytes) -> bytes:
        """Also masks a value that `data` itself assigns, as in `+ export HF_TOKEN=...`."""
        self._learn_assigned(data)
        return self._masked(data)

    def _learn_assigned(self, data: bytes) -> None:
        for found in _ASSIGNED.finditer(data):
            start = _NAME_START.search(data[max(found.start() - 80, 0) : found.start()])
            name = (start[0] if start else b"") + found[0].partition(b"=")[0]
            self._learn(name.decode(), found[1].decode())

    def mask_files(self, paths: Iterable[Path], start: int = 0) -> None:
        """Scrubs the files in place. Their bytes before `start` have been scrubbed already."""
        for path in paths:
            if path.is_file() and not path.is_symlink():
                with suppress(FileNotFoundError), path.open("r+b") as stream:
                    self._mask(stream, max(start - _OVERLAP, 0))

    def _mask(self, stream: BinaryIO, start: int) -> None:
        for _, block in _blocks(stream, start):
            self._learn_assigned(block)
        for offset, block in _blocks(stream, start) if self._values else ():
            if (masked := self._masked(block)) != block:
                stream.seek(offset)
                stream.write(masked)

    def copy(self, pipe: int, log: BinaryIO) -> None:
        """Scrubs a pipe's content on its way to `log`, and closes both."""
        held = b""
        # If the disk is full, the writer learns it from the closed pipe.
        with suppress(OSError), open(pipe, "rb", 0) as source, log:
            while chunk := source.read(_BLOCK):
                held += chunk
                # The rest of the line may be the start of a secret.
                end = max(held.rfind(b"\n") + 1, held.rfind(b"\r") + 1, len(held) - _OVERLAP)
                self._learn_assigned(held if len(held) - end == _OVERLAP else held[:end])
                held = self._masked(held)
                log.write(held[:end])
                log.flush()
                held = held[end:]
            log.write(self.scrubbed(held))


def _blocks(stream: BinaryIO, start: int) -> Iterator[tuple[int, bytes]]:
    for offset in range(start, stream.seek(0, os.SEEK_END), _BLOCK):
        stream.seek(offset)
        yield offset, stream.read(_BLOCK + _OVERLAP)

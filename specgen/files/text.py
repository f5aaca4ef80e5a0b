"""Reads a text file however it was saved, or names the reason why it cannot."""

from __future__ import annotations

import json
import os
import re
import stat
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import reads


def read_bytes(path: Path | str, shown: str, limit: int = limits.TEXT_BYTES) -> bytes:
    """The content of `path`, which messages call `shown`."""
    reads.note(path)
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise SpecgenError("this is a folder, not a file", Span(shown))
        if status.st_size <= limit:
            with open(path, "rb") as stream:
                # A pipe or device reports no size, so only the read can bound it.
                data = stream.read() if status.st_size else stream.read(limit + 1)
            if len(data) <= limit:
                return data
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            reason = f"it is a link to {os.readlink(path)}, which does not exist"
        raise SpecgenError(f"cannot read the file: {reason}", Span(shown)) from None
    message = f"the file is larger than the limit of {limit // 2**20} MB"
    raise SpecgenError(message, Span(shown), rule="over-limit")


def read_text(path: Path | str, shown: str, limit: int = limits.TEXT_BYTES) -> str:
    """The text of `path`, with `\\n` line ends."""
    return decode(read_bytes(path, shown, limit), shown)


def text_or_empty(path: Path) -> str:
    """Return the text of a file, or an empty text if it is missing or cannot be read."""
    try:
        return read_text(path, path.name)
    except SpecgenError:
        return ""


def decode(data: bytes, shown: str) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        refuse_archive(data, shown)
        line = data.count(b"\n", 0, error.start) + 1
        message = f"the file is not UTF-8 or UTF-16 text (byte 0x{data[error.start]:02x})"
        raise SpecgenError(message, Span(shown, line), hint="save it as UTF-8") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    refuse_pointer(data, shown)
    if "<<<<<<< " in text and "\n>>>>>>> " in text and (mark := re.search("(?m)^<{7} ", text)):
        span = Span(shown, text.count("\n", 0, mark.start()) + 1)
        raise SpecgenError("the file has merge-conflict markers", span, hint="finish the merge")
    return text


def refuse_pointer(start: bytes, shown: str) -> None:
    if start.startswith(b"version https://git-lfs.github.com/spec/"):
        message = "this is a Git LFS pointer, not the file itself"
        raise SpecgenError(message, Span(shown), hint="run `git lfs pull`")


def refuse_archive(start: bytes, shown: str) -> None:
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        message = "the file is packed with gzip or zip"
        raise SpecgenError(message, Span(shown), hint="unpack it, or export a spreadsheet as CSV")

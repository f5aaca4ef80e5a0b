"""The one way specgen writes a file: whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path

from specgen.core.diagnostics import SpecgenError


def write_file(
    path: Path, content: str | bytes, *, executable: bool = False, follow_link: bool = False
) -> None:
    """Replace `path` atomically, creating its folder. An existing file keeps its permissions.

    A link is replaced, so that nothing leaves an output folder, unless `follow_link` is set.
    """
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise SpecgenError(f"cannot write {path}: it is a device or a pipe, not a file")
    path = Path(os.path.realpath(path)) if follow_link else path
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    scratch = path.with_name(f".specgen-{os.urandom(6).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            with open(handle, "wb") as stream:
                stream.write(data)
            mode = (path if path.is_file() else scratch).stat().st_mode & 0o777
            scratch.chmod(mode | (mode & 0o444) >> 2 if executable else mode)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SpecgenError(f"cannot write {path}: {error.strerror or error}") from None


def replace_own(path: Path, text: str, *, mark: str) -> None:
    """Write a file that the project commits. One without `mark` is not specgen's, and stays."""
    # However the file was saved: in UTF-16, every other byte is 0.
    present = path.read_bytes().replace(b"\0", b"") if path.is_file() else b""
    if present.strip() and mark.encode() not in present:
        message = f"specgen would replace {path}, which it did not write"
        raise SpecgenError(message, hint="move or delete that file")
    write_file(path, text, follow_link=True)

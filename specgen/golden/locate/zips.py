"""Unpacks zips of results into a scratch folder."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import refuse_pointer

if TYPE_CHECKING:
    from zipfile import ZipInfo


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


class Zips(ExitStack):
    """Unpacks zips, within limits for all of them together. Closing it deletes the files."""

    def __init__(self) -> None:
        super().__init__()
        self._origins: dict[Path, Path] = {}
        self._bytes = self._files = 0

    def origin(self, path: Path) -> Path:
        """A path as the user knows it: an unpacked file is shown inside its zip."""
        for folder in (path, *path.parents) if self._origins else ():
            if folder in self._origins:
                return self._origins[folder] / path.relative_to(folder)
        return path

    def unpack(self, path: Path) -> Path:
        """Unpack a zip into a folder of the same name, because that can name a CI artifact."""
        import tempfile
        import zipfile
        import zlib

        span = Span(str(self.origin(path)))
        try:
            with zipfile.ZipFile(path) as archive:
                self._admit(archive.infolist(), span)
                scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="specgen-"))
                folder = Path(scratch, path.stem.lstrip(".") or "results")
                folder.mkdir()
                # This makes plain files only, never links, and none larger than the zip states.
                archive.extractall(folder, archive.infolist())
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
            message = f"the zip is damaged: {_damage(path, span.path, error)}"
            raise SpecgenError(message, span, hint="download it again") from None
        except OSError as error:
            raise SpecgenError(f"cannot unpack the zip: {error.strerror}", span) from None
        self._origins[folder] = self.origin(path)
        return folder

    def _admit(self, members: list[ZipInfo], span: Span) -> None:
        import zipfile

        for member in members:
            # Some Windows tools write their own separator.
            name = member.filename = member.filename.replace("\\", "/")
            if not name or name.startswith("/") or ".." in name.split("/"):
                raise SpecgenError(f"the zip holds a path that leads out of it: {name}", span)
            if name.count("/") > limits.ZIP_DEPTH:
                message = f"the zip has folders deeper than the limit of {limits.ZIP_DEPTH}"
                raise SpecgenError(message, span, rule="over-limit")
            encrypted = member.flag_bits & 1
            # Python unpacks the other methods without a bound on memory.
            if encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                message = "the zip has a password, or is packed with another method than deflate"
                raise SpecgenError(message, span, hint="unpack it yourself")
        size = self._bytes + sum(member.file_size for member in members)
        files = self._files + len(members)
        if size > limits.ZIP_BYTES or files > limits.ZIP_FILES:
            most = f"{limits.ZIP_BYTES // 2**30} GB or {limits.ZIP_FILES:,} files"
            message = f"the zips hold more than the limit of {most}"
            raise SpecgenError(message, span, hint="unpack them yourself", rule="over-limit")
        self._bytes, self._files = size, files


def _damage(path: Path, shown: str, error: Exception) -> str:
    """Say how a download went wrong. zipfile says only "not a zip file"."""
    import zipfile

    if zipfile.is_zipfile(path):
        return str(error) or "it is cut off"
    with path.open("rb") as stream:
        start = stream.read(60)
    refuse_pointer(start, shown)
    if start.startswith(b"PK"):
        return "it is cut off"
    return f"it starts with {repr(start[:30])[1:]}, unlike a zip" if start else "it is empty"

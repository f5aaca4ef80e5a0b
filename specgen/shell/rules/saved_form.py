"""Scripts that are saved in a form that bash cannot run."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.registry import define
from specgen.shell.bash.sources import ShellFiles

SCRIPT_ENCODING = define(
    "script-encoding",
    "error",
    """A launch script has Windows line ends or a byte-order mark, or is saved as UTF-16.

bash takes a carriage return for a part of the line's last word, so a backslash before it continues
nothing. A byte-order mark breaks the first line, and bash refuses UTF-16:

    torchrun pretrain_gpt.py \\^M

Save the file as UTF-8 with Unix line ends, for example with `dos2unix`. It is a warning if the
launch may still start, or if git's `core.autocrlf` takes the carriage returns out of commits.""",
    subject="Launch scripts",
)
_CODE_LINE = re.compile(rb"(?m)^(?:#!.*|[^#\n]*)\r$")
_CONTINUED = re.compile(rb"(?m)^[^#\n]*\\\r$")


def badly_saved(files: ShellFiles) -> Iterator[Diagnostic]:
    """Check each shell file that was read. specgen itself reads them as if they were clean."""
    configs = {files.shown(path) for path, role in files.named.items() if "config" in role}
    for path, data in files.contents.items():
        if path in configs or path.endswith(".py"):
            continue
        submitted = b"\n#SBATCH" in data  # sbatch refuses such a file.
        hint = f"run dos2unix {path}"
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
            message = "the file is saved as UTF-16, which bash cannot read"
            yield SCRIPT_ENCODING.at(Span(path), message, hint="save it as UTF-8")
        elif b"\r\n" in data and (found := _CONTINUED.search(data) or _CODE_LINE.search(data)):
            stops = (submitted or found.re is _CONTINUED) and not _git_converts(files.root)
            yield SCRIPT_ENCODING.at(
                Span(path, data.count(b"\n", 0, found.start()) + 1),
                "the file has Windows line ends, and bash reads the carriage return as text",
                hint=hint,
                severity=None if stops else "warning",
            )
        elif data.startswith(codecs.BOM_UTF8):
            message = "the file starts with a byte-order mark, which bash reads as a command"

            yield SCRIPT_ENCODING.at(
                Span(path), message, hint=hint, severity=None if submitted else "warning"
            )


def _git_converts(root: str) -> bool:
    from specgen.files import git

    try:
        return git.run(Path(root), "config", "core.autocrlf").strip() in (b"true", b"input")
    except git.GitError:
        return False

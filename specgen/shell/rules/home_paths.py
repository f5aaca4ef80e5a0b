"""Paths that tie a script or a recipe to one person's machine."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.registry import define

HARD_CODED_PATH = define(
    "hard-coded-path",
    "warning",
    """A path lies in one user's home folder.

Only that user, or a container that runs as root, can use it:

    LOG_DIR=/root/.cache/nightly_log

Start it with `$HOME`, or take it from a variable. Comments are not checked. Nor is `/root` in a
project that uses slime, whose image keeps everything there.""",
    subject="Launch scripts",
)

_HOME = re.compile(r"(?<![\w./~*})\]>])(?:/root|/home/\w[\w.-]*)(?![\w.${-])")
_COMMENT = re.compile(r"(?:^|\s)#")
_MOUNTS = re.compile(r"(?i)mount|--volume| -v ")
_AFTER_EXPANSION = re.compile(r"(?:\$\w+|[})])[\"']$")


def check_paths(path: str, text: str, *, runs_as_root: bool = False) -> list[Diagnostic]:
    """Warn once for each line that names `/root` or `/home/<name>`."""
    if "/root" not in text and "/home/" not in text:
        return []
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        if "/root" not in line and "/home/" not in line:
            continue
        for home in _HOME.finditer(_COMMENT.split(line, 1)[0]):
            if runs_as_root and home[0] == "/root":
                continue
            if line[: home.start()].endswith(":") and _MOUNTS.search(line):
                continue  # a folder inside the container
            if not _AFTER_EXPANSION.search(line, max(0, home.start() - 80), home.start()):
                message = f"{home[0]} is one user's home folder"
                span = Span(path, number, home.start() + 1)
                found.append(HARD_CODED_PATH.at(span, message, hint="use $HOME, or a variable"))
                break
    return found

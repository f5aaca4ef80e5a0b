"""A script sources a file of the project that is not there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.registry import define
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import chars

MISSING_SOURCE = define(
    "missing-source",
    "warning",
    """A launch script sources a file of the project that does not exist.

bash goes on without the file's settings, or stops under `set -e`:

    source "$SCRIPT_DIR/scripts/models/qwen3-4B.sh"   # in scripts/run.sh

Correct the path. A file that the script tests for or writes is not reported. If the script expects
the project at another place, as inside an image, list that under `checkout_paths`.""",
    subject="Launch scripts",
)


def missing_sources(files: ShellFiles, missing: Mapping[Span, str]) -> Iterator[Diagnostic]:
    """Report sourced files that do not exist. `missing` has the path of each, by its `source`."""
    for span, path in missing.items():
        folder, name = os.path.split(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        inside = (folder + os.sep).startswith(files.root + os.sep)
        # An empty folder is a submodule that is not checked out. Other endings are local settings.
        if not inside or not name.endswith((".sh", ".bash")) or not os.listdir(folder):
            continue
        if "||" not in files.line(span) and chars(files.read(files.script)).count(name) <= 1:
            yield MISSING_SOURCE.at(span, f"{files.shown(path)} does not exist")

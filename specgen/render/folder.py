"""Keeps a folder of rendered scripts current."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from specgen.files.write import write_file
from specgen.render.script import MARK


def stale_files(out: Path, scripts: Mapping[str, str]) -> dict[str, str]:
    """File name to "missing", "out of date", "not executable" or "left over"."""
    stale = {}
    for name, text in scripts.items():
        path = out / name
        if not path.is_file():
            stale[name] = "missing"
        elif path.read_bytes() != text.encode("utf-8", "backslashreplace"):
            stale[name] = "out of date"
        elif not os.access(path, os.X_OK):
            stale[name] = "not executable"
    suffixes = {Path(name).suffix for name in scripts}
    for path in sorted(out.iterdir()) if out.is_dir() else ():
        if path.suffix in suffixes and path.name not in scripts and _is_generated(path):
            stale[path.name] = "left over"
    return stale


def write_scripts(out: Path, scripts: Mapping[str, str], *, prune: bool) -> list[str]:
    """Write what changed. Returns the left-over scripts, which `prune` deletes."""
    left_over = []
    for name, state in stale_files(out, scripts).items():
        if state != "left over":
            write_file(out / name, scripts[name], executable=True)
            continue
        left_over.append(name)
        if prune:
            (out / name).unlink()
    return left_over


def _is_generated(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return f"\n# {MARK} ".encode() in stream.read(4096)

"""Finds the folder that holds a Python package which a project runs on."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files import reads
from specgen.files.text import read_text
from specgen.project.project import Project

OFF = "none"


class Located(NamedTuple):
    root: Path
    stated: bool
    """Whether the user named it."""


def locate_source(project: Project, package: str, file: str, asked: str | None) -> Located | None:
    """Find the folder whose `package` holds `file`: the checkout, or one of its submodules.

    For Megatron, `asked` (--megatron-source) and specgen.yaml come first.
    """
    if package == "megatron" and (stated := asked or project.settings.root.text("megatron_source")):
        return None if stated.lower() in (OFF, "false") else _stated(project, stated, asked)
    found = (each for each in _candidates(project.root) if reads.is_file(each / package / file))
    return next((Located(each, stated=False) for each in found), None)


def _stated(project: Project, stated: str, asked: str | None) -> Located:
    root = Path(os.path.abspath(stated if asked else project.root / stated))
    if not (root / "megatron").is_dir():
        hint = f"name the folder that holds `megatron`, or give `{OFF}` to read no source"
        span = None if asked else project.settings.root.values["megatron_source"].span
        raise SpecgenError(f"{stated} holds no `megatron` package", span, hint=hint)
    return Located(root, stated=True)


def _candidates(root: Path) -> Iterator[Path]:
    above = [root, *root.parents]
    top = next((each for each in above if (each / ".git").exists()), root)
    yield from above[: above.index(top) + 1]
    for submodule in _submodules(top):
        yield submodule
        yield from _submodules(submodule)


def _submodules(folder: Path) -> list[Path]:
    with suppress(SpecgenError):
        text = read_text(folder / ".gitmodules", ".gitmodules")
        return [folder / path for path in re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', text)]
    return []

"""Writes a refresh, without losing an edit and without leaving the project."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from specgen.core.diagnostics import SpecgenError
from specgen.files.write import write_file
from specgen.project.project import Project

if TYPE_CHECKING:
    from specgen.golden.update.plan import Refresh

_EDITED = "it has changed since the update was worked out; run the command again"


def checksum(path: Path) -> bytes | None:
    if not os.path.isfile(path):
        return None
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.digest()


def require_inside(project: Project, path: str) -> None:
    """Refuse a golden outside the project, unless `golden` in specgen.yaml puts it there."""
    stated = os.path.normpath(os.path.dirname(project.settings.golden.partition("{")[0]))
    homes = [project.root, *([project.root / stated] if stated.startswith(("/", "..")) else [])]
    target = Path(os.path.realpath(project.root / path))
    if not any(target.is_relative_to(os.path.realpath(home)) for home in homes):
        hint = "to keep goldens there, name that folder under `golden` in specgen.yaml"
        raise SpecgenError(f"the golden is outside the project, at {target}", hint=hint)


def write_refresh(project: Project, refresh: Refresh) -> Refresh:
    """Write the goldens. One that was edited since the plan was made is refused."""
    edited = {
        each.path
        for each in refresh.proposals
        if each.writes and checksum(project.root / each.path) != each.replaces
    }
    proposals = [
        each._replace(action="refused", reason=_EDITED) if each.path in edited else each
        for each in refresh.proposals
    ]
    refresh = refresh._replace(proposals=proposals)
    # In the order of the proposals, as the last one for a file holds all of its parts.
    for each in proposals:
        if each.writes and each.new:
            write_file(project.root / each.path, each.new.text, follow_link=True)
    return refresh._replace(written=list(refresh.files))

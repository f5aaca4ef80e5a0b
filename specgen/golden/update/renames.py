"""Pairs the goldens that are new with those that are gone."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping

from specgen.project.project import Project


def movable_patterns(project: Project, goldens: Iterable[str]) -> set[str]:
    """Return globs for the files whose moves can show that a golden has moved."""
    return {"*" + os.path.splitext(path)[1] for path in (*goldens, project.settings.model_config)}


def pair_goldens(
    new: Collection[str], gone: Collection[str], moves: Mapping[str, str]
) -> dict[str, str]:
    """New path to old path. `moves` gives the same for any files whose content shows a move.

    A golden follows its test case's config first. It is often recorded anew when the test is
    renamed, and its content can be closer to another test's golden than to its own past.
    """
    pairs: dict[str, str] = {}
    unpaired = set(gone)
    changes = {_changed_part(to, old) for to, old in moves.items() if to not in new}
    guesses = [
        (path, re.sub(rf"(?<![^\W_]){re.escape(now)}(?![^\W_])", before.replace("\\", r"\\"), path))
        for path in new
        for now, before in sorted(changes)
        if now and now in path
    ]
    for path, old in (*guesses, *moves.items()):
        if path in new and path not in pairs and old in unpaired:
            pairs[path] = old
            unpaired.remove(old)
    return pairs


def _changed_part(new: str, old: str) -> tuple[str, str]:
    """Both paths without the folders and the file name that they share."""
    now, before = (os.path.splitext(path)[0].split("/") for path in (new, old))
    for end in (0, -1):
        while len(now) > 1 and len(before) > 1 and now[end] == before[end]:
            del now[end], before[end]
    return "/".join(now), "/".join(before)

"""Finds the project around a folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.files import reads
from specgen.files.nodes import Document
from specgen.files.text import decode, read_text
from specgen.files.yaml import parse_yaml
from specgen.project.settings import FILE_NAMES, Settings, detect_preset, load_settings


class Project(NamedTuple):
    root: Path
    settings: Settings
    found: bool
    """False where nothing marks a project, and `root` is just the working folder."""
    in_memory: Mapping[str, bytes] = {}
    """Files that `read_yaml` and `exists` see although they are not on disk, by real path."""

    def relative(self, path: str | Path) -> str:
        """A path given on the command line, as output shows it: relative to the project."""
        shown = os.path.relpath(path, self.root)
        if shown.startswith(".."):
            shown = os.path.relpath(os.path.realpath(path), self.root)
        return os.path.abspath(path) if shown.startswith("../..") else shown

    def read_yaml(self, path: str) -> Document:
        return parse_yaml(self.read_text(path), path)

    def read_text(self, path: str) -> str:
        if (content := self._from_memory(path)) is not None:
            return decode(content, path)
        return read_text(os.path.join(self.root, path), path)

    def _from_memory(self, path: str) -> bytes | None:
        if not self.in_memory or "\0" in path:
            return None
        whole = os.path.join(self.root, path)
        return self.in_memory.get(whole if whole in self.in_memory else os.path.realpath(whole))

    def exists(self, path: str) -> bool:
        if self._from_memory(path) is not None:
            return True
        return reads.is_file(path if path.startswith("/") else f"{self.root}/{path}")

    def no_recipes(self) -> SpecgenError:
        if self.found and not self.settings.recipes:
            return SpecgenError(
                "the project has no recipes", hint="list them under `recipes` in specgen.yaml"
            )
        if self.found:
            return SpecgenError(
                f"no recipe matches {listing(self.settings.recipes)}",
                hint="set `recipes` in specgen.yaml; "
                "`specgen validate FOLDER` checks configs and scripts without recipes",
            )
        return SpecgenError(
            "this is not a specgen project, or a checkout that specgen knows",
            hint="run `specgen init` to start one, or pass -C DIR; "
            "`specgen validate .` checks the scripts in any folder",
        )

    def glob(self, *patterns: str) -> list[str]:
        """The files that match, sorted, relative to the project. `**` spans folders.

        A broken link is listed too, so that reading it gives an error.
        """
        from glob import escape, iglob

        for pattern in patterns:
            reads.note_pattern(os.path.normpath(os.path.join(escape(str(self.root)), pattern)))
        found = (p for each in patterns for p in iglob(each, root_dir=self.root, recursive=True))
        return sorted({os.path.normpath(path) for path in found if self._is_listed(path)})

    def _is_listed(self, path: str) -> bool:
        return self.exists(path) or self._is_broken_link(path)

    def _is_broken_link(self, path: str) -> bool:
        return os.path.islink(self.root / path) and not os.path.exists(self.root / path)

    def recipe_files(self) -> list[str]:
        """List the recipes, and each broken link in the place of a folder of recipes."""
        from glob import iglob

        patterns = self.settings.recipes
        folders = set(filter(None, map(os.path.dirname, patterns)))
        found = (p for each in folders for p in iglob(each, root_dir=self.root, recursive=True))
        links = (p for p in found if not os.path.splitext(p)[1] and self._is_broken_link(p))
        return sorted({*self.glob(*patterns), *map(os.path.normpath, links)})


def checkout_top(folder: Path) -> Path | None:
    """The nearest folder upwards that has a `.git`, whether or not git accepts it."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def find_root(start: Path) -> Path | None:
    """The nearest folder upwards with a specgen.yaml, else a checkout that has a preset."""
    folders = [start.resolve(), *start.resolve().parents]
    configured = (f for f in folders if any(os.path.isfile(f / name) for name in FILE_NAMES))
    return next(configured, None) or next((f for f in folders if detect_preset(f)), None)


def find_project(folder: str | os.PathLike[str]) -> Project:
    start = Path(folder)
    root = find_root(start)
    return open_project(root) if root else open_project(start.resolve())._replace(found=False)


def open_project(root: Path) -> Project:
    """The project whose top folder is `root`."""
    return Project(root, load_settings(root, detect_preset(root)), found=True)

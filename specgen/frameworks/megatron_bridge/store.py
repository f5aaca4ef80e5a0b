"""Megatron-Bridge's source, with what was read from it kept in a cache."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specgen.files import cache, reads
from specgen.frameworks.answers import reader_version
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.megatron_bridge.fields import FieldNames
from specgen.python.files import Files, Unreadable
from specgen.python.imports import imports

if TYPE_CHECKING:
    from specgen.frameworks.megatron_bridge.follow import RecipeFollower

Work = Callable[["RecipeFollower"], tuple[Any, list[str]]]
_CONFIG = "training/config.py"


class BridgeSource:
    def __init__(self, root: Path, search: list[str], core: Path | None) -> None:
        """`search` are the folders of modules, from `root`. The first holds Megatron-Bridge."""
        self.files = Files(root, search=search)
        self.names = FieldNames(
            [root / search[0] / n for n in ("megatron/bridge", "../scripts")], core
        )
        here = Path(__file__).parent
        code = reader_version(here)
        self._version = f"{code} {(here / 'core.yaml').stat().st_mtime_ns} {root} {search} {core}"
        self._answers: dict[str, list[Any]] = {}
        self._imports: dict[str, dict[str, str]] = {}

    @cached_property
    def _follower(self) -> RecipeFollower:
        from specgen.frameworks.megatron_bridge.follow import RecipeFollower

        return RecipeFollower(self.files, self.names)

    def answer(self, question: object, work: Work, *, by_name: bool = False) -> Any:
        """Return the JSON that `work` gives, beside the files of the recipe that it read.

        A recipe that is looked up `by_name` may turn up in any file, so its answer lasts only
        while none changes. The hook is still told only of the recipe's own files.
        """
        name = f"bridge {self._version} {question!r}"
        with reads.recording():  # Files that were read for other recipes do not count.
            if name not in self._answers:
                self._answers[name] = self._recalled(name) or self._worked_out(name, work, by_name)
        digests, _, answer = self._answers[name]
        for path in digests if reads.is_recording() else ():
            reads.note(self.files.root / path, "source of a recipe")
        return answer

    def _recalled(self, name: str) -> list[Any] | None:
        for record in cache.records(name)[-1:]:
            digests = record[0] | record[1]
            if list(map(self.files.digest, digests)) == list(digests.values()):
                return list(record)
        return None

    def _worked_out(self, name: str, work: Work, by_name: bool) -> list[Any]:
        answer, paths = work(self._follower)
        read = self.files.digests
        own = {path: was for path, was in read.items() if "recipes/" not in path}
        own |= self._imported(paths)
        others = {path: was for path, was in read.items() if by_name and path not in own}
        cache.clear(name)
        cache.add_record(name, record := [own, others, answer])
        return record

    def _imported(self, paths: list[str]) -> dict[str, str]:
        """Return the digests of these files, and of the recipes' files that they import.

        The reader follows each module once for all recipes, so it cannot tell who needs which.
        """
        digests = {path: self.files.digest(path) for path in paths}
        pending = list(paths)
        for path in pending:
            if path not in self._imports:
                self._imports[path] = self._looked_for(path)
            new = {key: was for key, was in self._imports[path].items() if key not in digests}
            digests |= new
            pending += (key for key, was in new.items() if was)
        return digests

    def _looked_for(self, path: str) -> dict[str, str]:
        """Return the digest of each place where the file's imports of recipes are looked for."""
        files = Files(self.files.root, search=self.files.search)
        with suppress(Unreadable):
            for module, names, _ in imports(files, path):
                if "recipes" in module and "__init__" in (files.module_path(module) or "__init__"):
                    for name in names:
                        files.module_path(f"{module}.{name}")
        return files.digests


@per_context
def bridge_source(context: Context) -> BridgeSource | None:
    """Return the source of the checkout itself, or else that of an installed Megatron-Bridge."""
    project = context.project
    with reads.recording():
        own = project.exists(f"src/megatron/bridge/{_CONFIG}")
        located = None if own else context.source("megatron/bridge", _CONFIG)
        core = context.source("megatron", "core/transformer/transformer_config.py")
    if not (own or located):
        return None
    folder = project.relative(located.root) if located else "src"
    scripts = (posixpath.normpath(f"{folder}/../scripts/{n}") for n in ("training", "common"))
    search = list(dict.fromkeys([folder, *scripts, "src", ""]))
    return BridgeSource(project.root, search, core and core.root / "megatron")

"""Makes the base run its own code, where a path or an installed package leads to the head's."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specgen.files import git

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_WHERE_IMPORTED = """
import importlib.util, sys
del sys.path[0]
for name in sys.argv[1:]:
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    for place in (spec.submodule_search_locations or [spec.origin]) if spec else ():
        print(place)
"""
_PROBE_SECONDS = 30


class Checkouts(NamedTuple):
    """The top folders of the head's working tree and of the base's worktree."""

    head: Path
    base: Path

    def moved(self, text: str) -> str:
        """Turns each path into the head to the base, unless the base lacks it, as it does data."""

        def counterpart(found: re.Match[str]) -> str:
            path = f"{self.base}{found[1]}"
            return path if os.path.exists(path) else found[0]

        # A shell's $PWD can lead through a link.
        shell, inside = os.environ.get("PWD", ""), os.path.relpath(Path.cwd(), self.head)
        linked = os.path.normpath(os.path.join(shell, os.path.relpath(".", inside)))
        names = {str(self.head), *([linked] if os.path.realpath(linked) == str(self.head) else [])}
        tops = "|".join(map(re.escape, sorted(names)))
        return re.sub(rf"(?<![\w./])(?:{tops})((?:/[\w.@+-]*)*)(?![\w.@+-])", counterpart, text)

    def head_program(self, command: str) -> str | None:
        """The program that `command` would start from the head, because the base has none there."""
        first = next(iter(self.moved(command).split()), "")
        is_python = os.path.basename(first).startswith(("python", "torchrun", "pytest"))
        return first if Path(first).is_relative_to(self.head) and not is_python else None

    def environment(self) -> dict[str, str]:
        """Return the search paths for the base. Call it once the base is built."""
        moved = {name: self.moved(os.environ[name]) for name in _SEARCH_PATHS if name in os.environ}
        if installed := list(dict.fromkeys(self._editable(moved))):
            paths = filter(None, [moved.get("PYTHONPATH"), *installed])
            moved["PYTHONPATH"] = os.pathsep.join(paths)
        return moved

    def _editable(self, moved: dict[str, str]) -> Iterator[str]:
        """The base's folders for the packages that `pip install -e` has tied to the head."""
        files = (path.split("/") for path in git.tracked_files(self.base, "*.py"))
        names = {part.removesuffix(".py") for parts in files for part in parts[:2]}
        command = ["python3", "-c", _WHERE_IMPORTED, *filter(str.isidentifier, sorted(names))]
        with suppress(OSError, subprocess.TimeoutExpired):  # Then the benchmark is no Python.
            env = os.environ | moved
            found = subprocess.run(command, env=env, capture_output=True, timeout=_PROBE_SECONDS)
            for place in map(os.path.realpath, os.fsdecode(found.stdout).splitlines()):
                if self.moved(place) != place:
                    yield os.path.dirname(self.moved(place))

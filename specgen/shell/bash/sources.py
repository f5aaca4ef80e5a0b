"""Finds and parses the files that a script names."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import reads
from specgen.files.text import decode, read_bytes
from specgen.shell.bash.budget import Budget
from specgen.shell.bash.parser import parse
from specgen.shell.bash.state import WORKING_FOLDER
from specgen.shell.bash.syntax import Block
from specgen.shell.bash.words import Text, chars, known, place, why_unknown

_PROJECT_FILES = ("pyproject.toml", "setup.py")


def _decoded(data: bytes, shown: str) -> str:
    """Decode a script. bash takes bytes, so a comment in a legacy encoding is no error."""
    try:
        return decode(data, shown)
    except SpecgenError:
        return decode(data.decode(errors="replace").encode(), shown)


class ShellFiles:
    def __init__(
        self, root: Path, script: str, shown: Callable[[str], str], aliases: Sequence[str] = ()
    ) -> None:
        """`aliases` are other places of `root`, such as the one inside an image."""
        self.root, self._aliases = str(root), [each.rstrip("/") + "/" for each in aliases]
        self.script = os.path.normpath(root / script)
        self.shown = shown
        self.budget = Budget(script)
        inner = (each for each in Path(self.script).parents[1:] if root in each.parents)
        tops = (str(each) for each in inner if any((each / n).is_file() for n in _PROJECT_FILES))
        self._folders: tuple[str, ...] = (str(root), os.path.dirname(self.script), *tops)
        self.named: dict[str, str] = {}
        """Each path at which a file was looked for, and what the file would be to the script."""
        self.absent: dict[Span, list[str]] = {}
        """For each script that is started and was not found, where it was looked for."""
        self.contents: dict[str, bytes] = {}
        """The files that were read, as they are saved, by their shown paths."""
        self._texts: dict[str, Text] = {}
        self._lines: dict[str, list[str]] = {}
        self._parsed: dict[Text, Block] = {}

    def hold(self, script: Text, source: str) -> None:
        """Follow `script`, which stands inside the file, whose whole text is `source`."""
        self._texts[self.script] = script
        self._lines[self.shown(self.script)] = source.split("\n")
        self._folders = self._folders[:1]

    def locate(self, path: Text, folder: Text | None = None, role: str = "file") -> str | None:
        """Return the file that `path` names."""
        candidates = self.candidates(path, folder)
        for name in candidates:
            self.named[name] = role
            reads.note(name, role)
            if os.path.isfile(name):
                return name
        is_pattern = not set("*?[").isdisjoint(chars(path))
        if candidates and role == reads.ENTRY and not is_pattern:
            self.absent[place(path[-1:])] = candidates
        return None

    def candidates(self, path: Text, folder: Text | None = None) -> list[str]:
        """List where on this machine `path` may be, for a command that runs in `folder`.

        The folder that a script is started in is unknown. It is usually the top of the project, the
        script's own, or the top of another project that is kept inside, so all are tried.
        """
        if folder and not chars(path).startswith("/") and not path[0].unknown:
            path = (*folder, *known("/", path[0].span), *path)
        path = tuple(piece for piece in path if piece.text)
        if not path or why_unknown(path[1:]):
            return []
        first, rest = path[0], chars(path[1:])
        if first.unknown == WORKING_FOLDER:
            candidates = [start + rest for start in self._folders]
        elif first.absent == "HOME":
            candidates = [os.path.expanduser("~") + rest]
        elif first.unknown:
            return []
        else:
            candidates = [os.path.join(start, first.text + rest) for start in self._folders]
        return list(map(self.here, candidates))

    def here(self, path: str) -> str:
        """Return the path on this machine."""
        alias = next(filter(path.startswith, self._aliases), None)
        if alias and not path.startswith(self.root + "/"):
            path = os.path.join(self.root, path[len(alias) :].lstrip("/"))
        return os.path.normpath(path)

    def read(self, path: str) -> Text:
        if path not in self._texts:
            shown = self.shown(path)
            self.contents[shown] = data = read_bytes(Path(path), shown)
            self._texts[path] = known(_decoded(data, shown), Span(shown))
        return self._texts[path]

    def line(self, span: Span) -> str:
        """Return the line at `span`, of a file that was read."""
        if span.path not in self._lines:
            texts = (chars(text) for text in self._texts.values() if text[0].span.path == span.path)
            self._lines[span.path] = next(texts, "").split("\n")
        return "".join(self._lines[span.path][span.line - 1 : span.line])

    def parse(self, text: Text) -> Block:
        if text not in self._parsed:
            short = len(text) == 1 and len(text[0].text) < limits.STEPS // 20
            self._parsed[text] = _parsed_once(text) if short else parse(text, self.budget)
            self.budget.spend(len(text[0].text) // 10 if short else 0)
        return self._parsed[text]


@lru_cache(maxsize=64)
def _parsed_once(text: Text) -> Block:
    """Parse a short file only once, since hundreds of scripts may source it."""
    return parse(text, Budget(text[0].span.path))

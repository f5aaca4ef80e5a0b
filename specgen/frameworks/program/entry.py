"""Finds the file that a command runs, and the folders that it imports from."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from specgen.files import reads
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import fits_pin
from specgen.shell.bash.state import WORKING_FOLDER
from specgen.shell.bash.words import HOLE, Text, chars, known
from specgen.shell.commands.command import Command


class EntryFile(NamedTuple):
    """Paths are relative to the project, or absolute."""

    path: str
    module: str
    search: tuple[str, ...]
    """The folders of the project that it imports from, before those of `Context.folders`."""

    @property
    def source(self) -> str:
        """The script, or the top package of a module."""
        above = self.module.count(".")
        return f"{Path(self.path).parents[above - 1]}/" if above else self.path


def find_entry(command: Command, context: Context) -> EntryFile | str:
    """Return the entry, or else why it is not at hand."""
    project, name = context.project, command.entry
    shown = name.replace(HOLE, "...")[-80:]
    starts = _working_folders(command, context)
    own = [each for start in starts[:1] for each in _python_path(command, start)]
    if name.endswith(".py"):
        word = command.entry_word or known(name, command.span)
        paths = [path for start in starts if (path := _file(command, word, start))]
        found = [(path, os.path.dirname(path)) for path in dict.fromkeys(paths)]
        module = os.path.basename(name)[:-3]
    elif all(part.isidentifier() for part in name.split(".")):
        found = [(path, top) for top in (*starts, *own) if (path := _module(top, name))]
        found = [*dict.fromkeys(found)] or _installed(name, context)
        module = name
    else:
        return f"{shown} is not a Python file or module that specgen can find"
    if len(found) > 1 and len({os.path.realpath(path) for path, _ in found}) > 1:
        first, second = (project.relative(path) for path, _ in found[:2])
        return f"it may run {first} or {second}, depending on the working folder"
    if not found:
        is_file = name.endswith(".py")
        return f"{shown} was not found" if is_file else f"the source of {shown} is not at hand"
    path, top = found[0]
    if path.endswith("__main__.py") and not name.endswith((".py", "__main__")):
        module += ".__main__"
    return EntryFile(project.relative(path), module, _search(context, top, *own))


@per_context
def _search(context: Context, top: str, *own: str) -> tuple[str, ...]:
    """Return the folders to import from: its own, and those above it that are no package."""
    project = context.project
    above = [each for each in _upwards(top, project.root) if not _is_package(each)]
    return tuple(dict.fromkeys(map(project.relative, (top, *own, *above))))


def _working_folders(command: Command, context: Context) -> list[str]:
    """Return where the command may be started: the script's folder, or one above it."""
    root = context.project.root
    script = command.script.files.script if command.script else str(root / "job")
    starts = [*_upwards(os.path.dirname(script), root)] or [os.path.dirname(script), str(root)]
    if not (working := dict(command.env).get("PWD")):
        return starts
    folders = (_path(command, working, start) for start in starts)
    return [each for each in dict.fromkeys(folders) if each and os.path.isdir(each)]


def _upwards(folder: str, root: Path) -> list[str]:
    """Return the folder and those above it, as far as they are in `root`."""
    top, found = str(root), [os.path.normpath(folder)]
    if not os.path.join(found[0], "").startswith(os.path.join(top, "")):
        return []
    while len(found[-1]) > len(top):
        found.append(os.path.dirname(found[-1]))
    return found


def _path(command: Command, word: Text, start: str) -> str | None:
    texts = [start if each.unknown == WORKING_FOLDER else each.text for each in word]
    if HOLE in (text := "".join(texts)):
        return None
    path = os.path.join(start, text)
    return command.script.files.here(path) if command.script else os.path.normpath(path)


def _file(command: Command, word: Text, start: str) -> str | None:
    path = _path(command, word, start)
    return path if path and _is_file(path) else None


def _is_file(path: str) -> bool:
    reads.note(path, reads.ENTRY)
    return os.path.isfile(path)


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def _python_path(command: Command, start: str) -> list[str]:
    word = dict(command.env).get("PYTHONPATH", ())
    text = "".join(start if each.unknown == WORKING_FOLDER else chars((each,)) for each in word)
    folders = (_path(command, known(each, command.span), start) for each in text.split(":") if each)
    return [each for each in folders if each and os.path.isdir(each)]


def _module(folder: str, name: str) -> str | None:
    stem = os.path.join(folder, *name.split("."))
    return next(filter(_is_file, (stem + "/__main__.py", stem + ".py")), None)


def _installed(name: str, context: Context) -> list[tuple[str, str]]:
    for folder in context.folders:
        path = _module(str(folder.root), name)
        if path and fits_pin(context.project, folder, name.partition(".")[0]):
            return [(path, str(folder.root))]
    return []

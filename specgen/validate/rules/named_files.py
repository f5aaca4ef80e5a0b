"""Files and modules of the project that a launch names, and that are somewhere else."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from specgen.core.diagnostics import Diagnostic
from specgen.core.registry import define
from specgen.core.wording import listing, nearest
from specgen.files import reads
from specgen.files.text import read_bytes
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import Text, chars, place

MISSING_FILE = define(
    "missing-file",
    "warning",
    """An argument of a launch names a file or a module of the project by a wrong path.

This often follows a move or a rename:

    --hostfile examples/multi-node-deepspeed/host.txt    # now examples/multi-node/deepspeed/
    --rollout-function-path slime_plugin.buffer.generate   # the package is slime_plugins

Correct the path. It is reported only if the project has the file in another folder, or the module
under almost that name.""",
    subject="Launch scripts",
)
_FILE = re.compile(r"(?:\./)?(\w[\w.-]*(?:/\w[\w.-]*)+\.(?:json|ya?ml|toml|txt|py|jinja2?))")
_DOTTED = re.compile(r"[a-z]\w+(?:\.[A-Za-z_]\w*){2,12}")
_OUTPUT = re.compile(r"(?i)(?<![a-z])(?:out|save|log|dump|result|export|write|to\b|o\b)")


def misplaced_files(files: ShellFiles, lines: Iterable[tuple[Text, ...]]) -> Iterator[Diagnostic]:
    """A file is left alone if the script names it twice, as it may write or test for it first."""
    root, script = Path(files.root), chars(files.read(files.script))
    pairs = (pair for words in lines for pair in pairwise(words))
    for before, word in dict.fromkeys(pairs):
        key, _, value = chars(word).rpartition("=")
        key = key or chars(before)
        if "=" not in chars(word) and not key.startswith("-"):
            continue
        meant: list[str] = []
        if path := _FILE.fullmatch(value):
            if not _OUTPUT.search(key) and script.count(os.path.basename(value)) <= 1:
                meant = _moved(root, Path(files.script), Path(path[1]))
        elif _DOTTED.fullmatch(value):
            meant = _renamed(root, value.split("."))
        if meant and place(word[-1:]) not in files.absent:
            hint = f"did you mean {listing(meant, 3)}?"
            yield MISSING_FILE.at(place(word[-1:]), f"{value} does not exist", hint=hint)


def _moved(root: Path, script: Path, path: Path) -> list[str]:
    """List the files of that name, if the path begins in a folder above the script."""
    from specgen.files import git

    above = [each for each in script.parents if each.is_relative_to(root)]
    starts = [each / path.parts[0] for each in above if os.path.isdir(each / path.parts[0])]
    if not starts or any(reads.is_file(each / path) for each in above):
        return []
    with suppress(git.GitError):
        others = git.tracked_files(root, f"*/{path.name}")
        if not any(each.endswith(f"/{path}") for each in others):  # It may run in that folder.
            return [each for each in others if any(map((root / each).is_relative_to, starts))]
    return []


def _renamed(root: Path, names: list[str]) -> list[str]:
    """List the import path that reaches a module's file once one of its names is corrected."""
    at = next(
        (i for i in range(len(names)) if not os.path.isdir(root.joinpath(*names[: i + 1]))), 0
    )
    folder, attribute = root.joinpath(*names[:at]), names[-1]
    if at == len(names) - 1 or reads.is_file(folder / f"{names[at]}.py"):
        return []
    like = nearest(names[at], {each.removesuffix(".py") for each in os.listdir(folder)}, 0.85)
    meant = [*names[:at], like or names[at], *names[at + 1 :]]
    module = "/".join(meant[:-1]) + ".py"
    if meant == names or not reads.is_file(root / module):
        return []
    return [".".join(meant)] if attribute.encode() in read_bytes(root / module, module) else []

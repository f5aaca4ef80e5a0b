"""Whether the data, tokenizer and checkpoint that a launch names are at hand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from specgen.core.diagnostics import Span
from specgen.frameworks.aspects import Aspect
from specgen.frameworks.framework import Launch
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import HOLE, Source, Text, chars, known, place

_READS = re.compile(
    r"(?i)(?:(?:data|args|vocab|merges?|train|val|model)[-_.](?:path|files?)|[-_.]load|checkpoint"
    r"|tokenizer[-_]model|prompt[-_]data|dataset|model_name(?:_or_path)?|-model|-config)$"
)
_NO_PATH = re.compile(r"(?i)[\d.]*|true|false|null|none")
_PART = re.compile(r"""[^\s,\[\]'"]+""")
_ELSEWHERE = "its data or checkpoints were not found here (run specgen where the job runs)"


class Input(NamedTuple):
    """A path that a launch names."""

    path: str
    """Where it would be on this machine."""
    written: str
    span: Span


def input_at(launch: Launch, text: Text) -> Input | None:
    """Resolve a path as the launch would. Returns None if a part of it is unknown."""
    command, project = launch.command, launch.context.project
    script = command.script
    files = script.files if script else ShellFiles(project.root, "specgen.yaml", project.relative)
    paths = files.candidates(text, dict(command.env).get("PWD")) if text else []
    if not paths or "\0" in paths[0]:
        return None
    path = next(filter(_is_here, paths), paths[0])
    return Input(path, files.shown(path) if HOLE in chars(text) else chars(text), place(text[-1:]))


def named_inputs(launch: Launch, flag: str) -> list[Input]:
    """List the paths after one of Megatron's flags, without the weights of a blend."""
    setting = launch.megatron.args.get(flag) if launch.megatron else None
    if setting is None:
        return []
    texts = [known(word, setting.span) for word in setting.words]
    if setting.unknown:  # Only the words themselves tell a path under $HOME from an unknown one.
        line = launch.command.line
        at = max((i for i, word in enumerate(line) if chars(word) == flag), default=len(line))
        texts = list(takewhile(lambda word: not chars(word).startswith("--"), line[at + 1 :]))
    paths = (input_at(launch, text) for text in texts if not _NO_PATH.fullmatch(chars(text)))
    return [each for each in paths if each]


def _is_here(path: str) -> bool:
    """Whether the path exists. Megatron names a data set by the prefix of its files."""
    return any(os.path.exists(path + ending) for ending in ("", ".idx", ".bin"))


def look_for_inputs(launch: Launch) -> None:
    """Claim the input files if all are here. One that is absent may be where the job runs."""
    if launch.command.is_file:
        return  # Its paths are in a form that only its framework reads.
    for text in _named(launch):
        if not (found := input_at(launch, text)) or not _is_here(found.path):
            launch.coverage.skip(Aspect.INPUT_FILES, _ELSEWHERE)
            return
    launch.coverage.claim(Aspect.INPUT_FILES)


def _named(launch: Launch) -> Iterator[Text]:
    """Yield the values of the flags and keys whose names say that the trainer reads them."""
    reads = False
    command = launch.command
    if config := command.config:  # Most of its many flags need not become words.
        args = {flag: each for flag, each in config.args.items() if _is_read(flag.split("=")[0])}
        command = command._replace(config=config._replace(args=args))
    for word in command.words:
        written, start = chars(word), 0
        name, equals, _ = written.partition("=")
        if equals or written.startswith("--"):
            reads, start = _is_read(name), len(name) + 1
        for part in _PART.finditer(written, start) if reads else ():
            if not _NO_PATH.fullmatch(part[0]):
                yield Source(word).cut(*part.span())


@lru_cache(maxsize=4_096)
def _is_read(name: str) -> bool:
    return bool(_READS.search(name[-40:]))

"""Whether the data, tokenizer and checkpoint that a launch names are at hand."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator

from specgen.frameworks.aspects import Aspect
from specgen.frameworks.framework import Launch
from specgen.shell.bash.words import HOLE, chars

_READS = re.compile(
    r"(?i)(?:(?:data|args|vocab|merges?|train|val|model)[-_.](?:path|files?)|[-_.]load|checkpoint"
    r"|tokenizer[-_]model|prompt[-_]data|dataset|model_name(?:_or_path)?|-model|-config)$"
)
_NO_PATH = re.compile(r"(?i)[\d.]*|true|false|null|none")
_ELSEWHERE = "its data or checkpoints were not found here (run specgen where the job runs)"


def look_for_inputs(launch: Launch) -> None:
    """Claim the input files if all are here. One that is absent may be where the job runs."""
    if launch.command.is_file:
        return  # Its paths are in a form that only its framework reads.
    root = launch.context.project.root
    for path in _named(launch):
        whole = os.path.join(root, os.path.expanduser(path))
        # Megatron names a data set by the prefix of its files.
        if HOLE in path or not (os.path.exists(whole) or glob.glob(glob.escape(whole) + ".*")):
            launch.coverage.skip(Aspect.INPUT_FILES, _ELSEWHERE)
            return
    launch.coverage.claim(Aspect.INPUT_FILES)


def _named(launch: Launch) -> Iterator[str]:
    """Yield the values of the flags and keys whose names say that the trainer reads them."""
    reads = False
    for word in map(chars, launch.command.words):
        name, equals, value = word.partition("=")
        if equals or word.startswith("--"):
            reads = bool(_READS.search(name[-40:]))
        else:
            value = word
        if reads:
            parts = re.split(r"""[\s,\[\]'"]+""", value)
            yield from (part for part in parts if not _NO_PATH.fullmatch(part))

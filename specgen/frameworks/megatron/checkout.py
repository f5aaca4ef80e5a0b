"""The flags that a checkout's own Python source defines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from specgen.core import limits
from specgen.frameworks.framework import Context, per_context

_SKIPPED = {"node_modules", "site-packages", "__pycache__", "unit_tests", "venv"}
_LITERAL = re.compile(rb"""["'](--[A-Za-z][\w-]*)["']""")
# Megatron builds flags from the fields of its config dataclasses.
_FIELD = re.compile(rb"\n    ([a-z]\w*): [^\n=]+= ")


@per_context
def defined_flags(context: Context, root: Path) -> frozenset[str]:
    """Read as text, never imported. It walks the tree, so call it only for an unknown flag."""
    found: set[bytes] = set()
    for _, path in zip(range(limits.CHECKOUT_FILES), _sources(root), strict=False):
        try:
            source = path.read_bytes()
        except OSError:
            continue
        if b"add_argument" in source:
            literals = _LITERAL.findall(source)
            found.update(literals)
            if b"BooleanOptionalAction" in source:
                found.update(b"--no-" + flag[2:] for flag in literals)
        if "config" in path.name and b"dataclass" in source:
            for field in _FIELD.findall(source):
                name = field.replace(b"_", b"-")
                found.update(prefix + name for prefix in (b"--", b"--no-", b"--disable-"))
    return frozenset(flag.decode() for flag in found)


def _sources(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED]
        yield from (Path(folder, name) for name in files if name.endswith(".py"))

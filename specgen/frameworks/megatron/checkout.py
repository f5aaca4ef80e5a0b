"""The flags that a checkout's own Python source defines."""

from __future__ import annotations

import re
from pathlib import Path

from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import python_files

_LITERAL = re.compile(rb"""["'](--[A-Za-z][\w-]*)["']""")
# Megatron builds flags from the fields of its config dataclasses.
_FIELD = re.compile(rb"\n    ([a-z]\w*): [^\n=]+= ")
_DEEPSPEED = (b"--deepspeed", b"--deepspeed_config", b"--deepscale", b"--deepscale_config")


@per_context
def defined_flags(context: Context, root: Path, fields: bool = True) -> frozenset[str]:
    """Read as text, never imported. It walks the tree, so call it only for an unknown flag."""
    found: set[bytes] = set()
    for file, source in python_files(root):
        if b"add_argument" in source:
            literals = _LITERAL.findall(source)
            found.update(literals)
            if b"BooleanOptionalAction" in source:
                found.update(b"--no-" + flag[2:] for flag in literals)
        if b"deepspeed.add_config_arguments" in source:
            found.update(_DEEPSPEED)
        if fields and "config" in file and b"dataclass" in source:
            for field in _FIELD.findall(source):
                name = field.replace(b"_", b"-")
                found.update(prefix + name for prefix in (b"--", b"--no-", b"--disable-"))
    return frozenset(flag.decode() for flag in found)

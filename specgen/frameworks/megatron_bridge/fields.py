"""Whether the fields that a recipe or a script sets exist."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path

from specgen.core.wording import nearest
from specgen.frameworks.megatron.flags import known_releases, spellings

_RECIPES = re.compile(r"/megatron/bridge/.*recipes/")
_CORE_CONFIGS = ("core/**/*config*.py", "training/config/*.py", "training/models/*.py")


class FieldNames:
    """Knows fields by name alone, as a model's class is chosen only when its config is fetched."""

    def __init__(self, own: list[Path], core: Path | None) -> None:
        """`own` are the folders of Bridge's code. `core` is Megatron-LM's package."""
        self._own, self.core = own, core
        self._unknown: dict[str, bool] = {}

    @cached_property
    def _source(self) -> str:
        paths = [path for folder in self._own for path in folder.rglob("*.py")]
        paths = [path for path in paths if not _RECIPES.search(path.as_posix())]
        paths += [p for pattern in _CORE_CONFIGS if self.core for p in self.core.glob(pattern)]
        return b"\n".join(p.read_bytes() for p in paths if os.path.isfile(p)).decode("latin-1")

    @cached_property
    def recipes(self) -> set[str]:
        """Whatever looks like the name of a recipe in the files of recipes."""
        paths = (p for p in self._own[0].rglob("*.py") if _RECIPES.search(p.as_posix()))
        texts = (path.read_bytes().decode("latin-1") for path in paths if os.path.isfile(path))
        return {name for text in texts for name in re.findall(r'(?:def |as |")(\w+)', text)}

    @cached_property
    def _flags(self) -> set[str]:
        """Megatron makes most of its flags from the fields of its configs."""
        names = (each[2:].replace("-", "_") for each in spellings(known_releases()[-1]))
        return {re.sub("^(?:no|disable)_", "", name) for name in names}

    @cached_property
    def _declared(self) -> set[str]:
        return {*self._flags, *re.findall(r"\n    (\w+): ", self._source)}

    def meant(self, name: str) -> str | None:
        return nearest(name, self._declared - {name}, 0.88)

    def is_unknown(self, name: str) -> bool:
        """Whether no code reads it. Without Megatron's source, it must also look like a typo."""
        if name not in self._unknown:
            word = rf"{re.escape(name)}\b(?<!\w{re.escape(name)})"
            is_read = name in self._flags or re.search(word, self._source)
            self._unknown[name] = not is_read and bool(self.core or self.meant(name))
        return self._unknown[name]

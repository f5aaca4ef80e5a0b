"""A config of which every key is known, with OmegaConf's interpolations."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType

from specgen.core import limits
from specgen.frameworks.config.config import Config
from specgen.frameworks.config.overrides import Override, Value

_INNERMOST = re.compile(r"\$\{([^${}]*)\}")
_NUMBERS = re.compile(r"\s*(\d{1,12})\s*,\s*(\d{1,12})\s*")


class Tree(Config):
    """Mappings have a value too, which is `{}`."""

    resolvers: Mapping[str, Callable[[int, int], int]] = MappingProxyType({})

    def __init__(self, values: Mapping[str, Value], unread: str) -> None:
        super().__init__({}, unread)
        self.values = dict(values)
        self._resolved: dict[str, Value] = {}

    def apply(self, override: Override) -> None:
        """Call this before any value is read."""
        old = self.values.get(override.key)
        if old and old.text == "{}" and not override.value.text.startswith("{"):
            for key in self.under(override.key):
                del self.values[key]
        super().apply(override)

    def under(self, section: str) -> list[str]:
        return self.starting(section + ".")

    def has(self, key: str) -> bool:
        return key in self.values and self.values[key].text != "null"

    def get(self, key: str) -> Value:
        return self._resolve(key, 0)

    def _resolve(self, key: str, depth: int) -> Value:
        if key not in self._resolved:
            value = self._written(key)
            if (bare := value.text.strip("'\"")) != value.text:
                value = value._replace(text=bare)
            if value.text == "???":
                value = value._replace(unknown=f"{key} is left for the caller to give")
            elif "${" in value.text and not value.unknown:
                reason = f"{key} is an interpolation that specgen does not resolve"
                self._resolved[key] = unresolved = value._replace(unknown=reason)
                followed = self._interpolated(value, depth) if depth < limits.NESTING else None
                value = followed or unresolved
            self._resolved[key] = value
        return self._resolved[key]

    def _interpolated(self, value: Value, depth: int) -> Value | None:
        """A reference gives the value that it names, so that a finding points there."""
        text = value.text
        for _ in range(limits.NESTING):
            if not (found := _INNERMOST.search(text)):
                return None if "${" in text else value._replace(text=text)
            result = self._evaluated(found[1].strip(), value, depth)
            if result is None or result.unknown or found[0] == value.text:
                return result
            text = text[: found.start()] + result.text[:300] + text[found.end() :]
        return None

    def _evaluated(self, expression: str, holder: Value, depth: int) -> Value | None:
        name, colon, arguments = expression.partition(":")
        if name in self.resolvers and (numbers := _NUMBERS.fullmatch(arguments)):
            result = self.resolvers[name](int(numbers[1]), int(numbers[2]))
            return holder._replace(text=str(result))
        if colon and name != "oc.select":
            return None
        key, _, default = (arguments if colon else name).partition(",")
        target = self._resolve(_absolute(key.strip(), holder.key), depth + 1)
        if target.span is None and not target.unknown:
            return holder._replace(text=default.strip().strip("'\"") or "null") if colon else None
        return None if target.text == "{}" else target


def _absolute(name: str, holder: str) -> str:
    """`.a` is beside the key that holds it, and `..a` one level up."""
    dots = len(name) - len(name.lstrip("."))
    return ".".join([*holder.split(".")[:-dots], name[dots:]]) if dots else name

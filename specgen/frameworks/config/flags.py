"""A framework's own `--flag value` arguments, read like any other config."""

from __future__ import annotations

from collections.abc import Mapping

from specgen.core.values import Setting
from specgen.frameworks.config.config import Config
from specgen.frameworks.config.overrides import Value


class FlagConfig(Config):
    """A key is a flag. One that stands alone reads `true`."""

    joiner = " "

    def __init__(
        self, args: Mapping[str, Setting], defaults: Mapping[str, str], unread: str
    ) -> None:
        super().__init__({flag: Value(text, flag) for flag, text in defaults.items()}, unread)
        for flag, (words, span, unknown, *_) in args.items():
            self.values[flag] = Value(" ".join(words) if words else "true", flag, span, unknown)

    def given(self, *flags: str) -> bool:
        """Whether any of them is on the command line, whatever its value."""
        return any(self.is_set(flag) for flag in flags) or any(map(self.on, flags))

    def differs(self, default: str, *flags: str) -> bool:
        """Whether any of them may have another value."""
        return any(
            each.unknown or each.text not in ("null", default) for each in map(self.get, flags)
        )

"""An entry script's parser as JSON. Following the code that builds it is most of a short run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from specgen.frameworks.megatron.source.entry import MegatronEntry
from specgen.python.objects import call
from specgen.python.reader import Reader
from specgen.python.stand_ins.argparse import NAMES, Option, Parser
from specgen.python.state import Run
from specgen.python.values import (
    SOMETHING,
    UNKNOWN,
    Builtin,
    Function,
    GaveUp,
    Member,
    Raised,
    Unknown,
)

_NAMED = {**NAMES, "something": SOMETHING, **{t.__name__: t for t in (int, float, str, bool)}}
_JSON = (int, float, str, bool, type(None))


class _Codec:
    """A value that is not JSON's own becomes a list, whose first item says what it is."""

    def __init__(self, reader: Reader, run: Run) -> None:
        self.reader, self.run = reader, run

    def _is_named(self, module: str, name: str, value: Any) -> bool:
        with suppress(GaveUp):
            return self.reader.find(self.run, module, name) is value
        return False

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON:
            return value
        if kind in (list, tuple):
            return [kind.__name__, *map(self.encode, value)]
        if kind is Member and self._is_named(value.cls.module, value.cls.name, value.cls):
            return ["member", value.cls.module, value.cls.name, value.name]
        if kind is Function and self._is_named(value.outer.module.name, value.name, value):
            return ["function", value.outer.module.name, value.name]
        return next(([name] for name, each in _NAMED.items() if each is value), ["unknown"])

    def decode(self, data: Any) -> Any:
        if type(data) is not list:
            return data
        kind, *rest = data
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(self.decode, rest))
        if kind in ("member", "function"):
            found = self.reader.find(self.run, *rest[:2])
            return found.members[rest[2]] if kind == "member" else found
        return _NAMED.get(kind, UNKNOWN)

    def conversions(self, option: Option) -> dict[str, Any]:
        """Return what the option's type makes of each choice's name, as no lambda can be stored."""
        found = {}
        for choice in option.choices or ():
            if type(choice) is Member:
                with suppress(Raised):
                    found[choice.name] = self.encode(call(self.run, option.type, [choice.name], {}))
        return found


def stored(reader: Reader, run: Run, entry: MegatronEntry) -> list[Any]:
    codec, parser = _Codec(reader, run), entry.parser
    options = {
        spelling: [codec.encode(list(option)), codec.conversions(option)]
        for spelling, option in parser.options.items()
    }
    own, given = (
        {key: codec.encode(value) for key, value in each.items()}
        for each in (parser.defaults, entry.defaults)
    )
    rest = entry._asdict() | {"parser": None, "defaults": given}
    return [options, own, sorted(parser.builders), rest]


class Listed(NamedTuple):
    """What the help says of an option, beyond what a `Flag` holds."""

    group: str
    members: list[str]
    """The names of its choices, where those are members of an enum."""
    default: str | None
    """The name of the member that is its default."""


def listed(data: list[Any]) -> dict[str, Listed]:
    """Read that for each spelling in what `stored` returned."""
    found = {}
    for spelling, ((_, *fields), conversions) in data[0].items():
        option = Option(*fields)
        is_member = type(option.default) is list and option.default[0] == "member"
        default = option.default[-1] if is_member else None
        found[spelling] = Listed(option.group, list(conversions), default)
    return found


class _Options(dict[str, Option]):
    """Stored options, each of which is restored when a launch first gives it."""

    def __init__(
        self, codec: _Codec, rows: dict[str, Any], base: Parser, whole: Callable[[], MegatronEntry]
    ) -> None:
        self._codec, self._rows, self._base, self._whole = codec, rows, base, whole

    def __missing__(self, flag: str) -> Option:
        if flag not in self._rows:
            return self.setdefault(flag, self._base.options[flag])
        data, conversions = self._rows[flag]
        option = Option(*self._codec.decode(data))

        def convert(run: Run, word: Any) -> Any:
            if word in conversions:
                return self._codec.decode(conversions[word])
            return call(run, self._whole().parser.options[flag].type, [word], {})

        self[flag] = (
            option._replace(type=Builtin(convert)) if type(option.type) is Unknown else option
        )
        return self[flag]


def restored(
    reader: Reader, run: Run, data: list[Any], base: Parser, whole: Callable[[], MegatronEntry]
) -> MegatronEntry:
    """Rebuild an entry from `data`, which holds what it adds to `base`. `whole` reads the parser
    from the source after all, for a value that needs its code."""
    codec, parser = _Codec(reader, run), Parser()
    options, own, builders, rest = data
    parser.options = _Options(codec, options, base, whole)
    parser.builders = base.builders.union(builders)
    own, given = (
        {sys.intern(key): codec.decode(value) for key, value in each.items()}
        for each in (own, rest["defaults"])
    )
    parser.defaults = base.defaults | own
    return MegatronEntry(**rest | {"parser": parser, "defaults": given})

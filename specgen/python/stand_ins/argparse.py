"""Stands for `argparse`: the options as the source adds them, and what they make of flags."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from specgen.python.objects import call
from specgen.python.operators import PLAIN, contains, how_known, items
from specgen.python.reader import Stop
from specgen.python.stand_ins import giving
from specgen.python.state import Run
from specgen.python.values import (
    MISSING,
    NOTHING,
    SCALARS,
    SOMETHING,
    UNKNOWN,
    Bound,
    Builtin,
    Class,
    Function,
    Member,
    Object,
    Raised,
    Symbol,
    Unknown,
)

SUPPRESS, NEGATABLE = Symbol("argparse.SUPPRESS"), Symbol("argparse.BooleanOptionalAction")
NAMES = {symbol.name: symbol for symbol in (SUPPRESS, NEGATABLE)}
_SWITCHES = {"store_true": True, "store_false": False}
_PLAIN_TYPES = (None, str, int, float)


class Option(NamedTuple):
    spellings: tuple[str, ...]
    dest: str
    action: Any
    type: Any
    nargs: Any
    choices: list[Any] | None
    default: Any
    const: Any
    group: str = ""
    """The title under which the help lists it."""

    def row(self, run: Run) -> list[Any]:
        """The rest of a `Flag` after its name. It lacks what only the source can work out."""
        plain = self.type in _PLAIN_TYPES
        listed = plain and how_known(run, self.choices) == PLAIN
        switch = self.action in (*_SWITCHES, "store_const", "append_const", "count", "const")
        known = self.action in ("store", "append", "extend") and type(self.nargs) in SCALARS
        name = self.type.name if type(self.type) is Function else "other"
        return [
            not switch,
            getattr(self.type, "__name__", None) if plain else name,
            None if switch else self.nargs if known else "*",
            self.choices if listed else None,
            self.default if type(self.default) in (int, float, str, bool) else None,
        ]


class Parser:
    """Stands for an `argparse.ArgumentParser`, and keeps what is added to it."""

    def __init__(self, base: Parser | None = None) -> None:
        self.options: dict[str, Option] = dict(base.options) if base else {}
        self.defaults: dict[str, Any] = dict(base.defaults) if base else {}
        self.builders: set[str] = set(base.builders) if base else set()
        """The functions that add options."""
        self.whole: bool = base.whole if base else True
        """False if code that cannot be followed may have added options too."""
        self._token: list[Any] = []
        self.reached = False
        """Whether the source got as far as parsing."""

    def without(self, base: Parser) -> Parser:
        """Return what was added to it since it was copied from `base`."""
        added = Parser()
        added.options = {k: v for k, v in self.options.items() if v is not base.options.get(k)}
        added.defaults = {
            k: v for k, v in self.defaults.items() if v is not base.defaults.get(k, MISSING)
        }
        added.builders = self.builders - base.builders
        return added

    @cached_property
    def special_defaults(self) -> list[tuple[str, Any]]:
        """Those that launches cannot share, since they can be changed or are left out."""
        every = self.defaults.items()
        return [
            (k, each) for k, each in every if each is SUPPRESS or type(each) in (list, dict, set)
        ]

    def as_value(self, run: Run, /, *args: Any, **keywords: Any) -> Object:
        return self._methods("")

    def _methods(self, title: str) -> Object:
        group = partial(self._group, title)
        groups = dict.fromkeys(("add_argument_group", "add_mutually_exclusive_group"), group)
        add = partial(self._add, group_title=title)
        methods: dict[str, Any] = {"add_argument": add, "set_defaults": self.set_defaults}
        methods |= groups
        methods |= dict.fromkeys(("parse_args", "parse_known_args"), self._parse)
        attrs = {name: Builtin(each) for name, each in methods.items()}
        return Object(None, attrs | {"add_argument": Bound(attrs["add_argument"], (self._token,))})

    def _group(self, outer: str, run: Run, /, *args: Any, **keywords: Any) -> Class:
        """Return a group as a class, which is never lost, so one unread option hides no other."""
        title = args[0] if args else keywords.get("title")
        return Class("group", (), self._methods(title if type(title) is str else outer).attrs)

    def finish(self, run: Run) -> None:
        """Note whether unknown code got hold of `add_argument`, which loses its bound token."""
        self.whole &= id(self._token) not in run.lost

    def _parse(self, run: Run, /, *args: Any, **keywords: Any) -> None:
        self.reached = True
        self.finish(run)
        raise Stop

    def set_defaults(self, run: Run, /, **defaults: Any) -> None:
        self.defaults |= dict.fromkeys(defaults, UNKNOWN) if run.uncertain else defaults
        for option in () if run.uncertain else self.options.values():
            if option.dest in defaults:
                self.defaults[option.dest] = preset_value(run, option, defaults[option.dest])

    def _add(self, run: Run, token: Any, /, *spellings: Any, **given: Any) -> Any:
        self.builders.update(site.function for site in (*run.callers[2:], run.site) if site)
        if not spellings or any(type(each) is not str for each in spellings):
            return run.unknown(token)
        long = next((each for each in spellings if each.startswith("--")), spellings[0])
        dest, action = given.get("dest") or long.lstrip("-").replace("-", "_"), given.get("action")
        action = "store" if action is None else action if type(action) in (str, Symbol) else "other"
        switched = _SWITCHES.get(action)
        default = given.get("default", None if switched is None else not switched)
        if how_known(run, default) < 1 and type(default) is not Symbol:
            default = UNKNOWN
        choices = given.get("choices")
        option = Option(
            spellings,
            dest if type(dest) is str else "",
            action,
            given.get("type") if type(given.get("type")) is not list else UNKNOWN,
            given.get("nargs"),
            None if choices is None else items(run, choices),
            list(default) if type(default) is list else default,
            given.get("const") if switched is None else switched,
            given.get("group_title", ""),
        )
        earlier = self.defaults.get(option.dest, SUPPRESS)
        if earlier is SUPPRESS:
            self.defaults[option.dest] = preset_value(run, option, option.default)
        elif all(each.dest != option.dest for each in self.options.values()):
            stated = option.default if "default" in given else earlier  # From `set_defaults`.
            self.defaults[option.dest] = preset_value(run, option, stated)
        for each in _both_ways(option) if action is NEGATABLE else [option]:
            self.options.update(dict.fromkeys(each.spellings, each))
        return UNKNOWN


def _both_ways(option: Option) -> Iterator[Option]:
    negated = tuple("--no-" + each[2:] for each in option.spellings)
    yield option._replace(action="const", const=not option.spellings[-1].startswith("--no-"))
    yield option._replace(action="const", const=False, spellings=negated)


def preset_value(run: Run, option: Option, value: Any) -> Any:
    """Return an option's default or `const`. argparse converts one that is text."""
    if type(value) is not str or option.type in (None, str):
        return value
    try:
        return call(run, option.type, [value], {})
    except Raised:
        return UNKNOWN


def replaying(namespace: Object) -> Builtin:
    """Stand in for `argparse.ArgumentParser` once the options are known."""

    def parser(run: Run, /, *args: Any, **keywords: Any) -> Object:
        methods = {
            "parse_args": giving(namespace),
            "parse_known_args": giving((namespace, UNKNOWN)),
        }
        others = {"add_argument": NOTHING, "set_defaults": NOTHING}
        return Object(None, {**methods, **others, "add_argument_group": Builtin(parser)})

    return Builtin(parser)


class BadValue(Exception):
    def __init__(self, flag: str, word: str, choices: list[str]) -> None:
        self.flag, self.word, self.choices = flag, word, choices


def parsed(
    run: Run, parser: Parser, given: Mapping[str, Sequence[Any] | None], *, complete: bool
) -> dict[str, Any]:
    """The namespace for these flags and their words. None stands for words that are not known."""
    if complete:
        values = parser.defaults.copy()
        for dest, default in parser.special_defaults:
            if default is SUPPRESS:
                del values[dest]
            else:
                values[dest] = default.copy() if type(default) is list else UNKNOWN
    else:
        values = dict.fromkeys(parser.defaults, UNKNOWN)
    for flag, words in given.items():
        option = parser.options[flag]
        values[option.dest] = _value(run, flag, option, words)
    return values


def _value(run: Run, flag: str, option: Option, words: Sequence[Any] | None) -> Any:
    if option.action in (*_SWITCHES, "store_const", "const"):
        # A config's switch may be a variable, which leaves the flag out if it is empty.
        return UNKNOWN if words is None or type(option.const) not in SCALARS else option.const
    if option.action != "store" or type(option.nargs) not in SCALARS:
        return UNKNOWN
    if words is None:
        return SOMETHING if option.type in _PLAIN_TYPES and option.nargs != "?" else UNKNOWN
    if list(words) == [None]:
        return Unknown(truth=True, not_none=True)
    if not _fits(option.nargs, len(words)):
        raise BadValue(flag, " ".join(map(str, words)), [])
    values = [_converted(run, flag, option, word) for word in words]
    if option.nargs == "?":
        return values[0] if values else UNKNOWN
    return values[0] if option.nargs is None else values


def _fits(nargs: Any, count: int) -> bool:
    if nargs is None or type(nargs) is int:
        return bool(count == (1 if nargs is None else nargs))
    return {"?": count <= 1, "+": count >= 1}.get(nargs, True)


def _converted(run: Run, flag: str, option: Option, word: Any) -> Any:
    if option.type in (None, str):
        value = word
    else:
        run.catching += 1
        try:
            value = call(run, option.type, [word], {})
        except Raised:
            value = MISSING
        finally:
            run.catching -= 1
    if value is MISSING or (option.choices and contains(run, option.choices, value) is False):
        names = [each.name for each in option.choices or () if type(each) is Member]
        names += [each for each in option.choices or () if type(each) is str]
        raise BadValue(flag, str(word), names)
    return value

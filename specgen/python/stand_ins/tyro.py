"""Stands for `tyro.cli`, which makes flags of a dataclass's fields or a function's parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from specgen.python.objects import call
from specgen.python.operators import UNION, UNION_TYPE, items
from specgen.python.stand_ins import parsers
from specgen.python.stand_ins.command_line import ARGV, ProgramParser
from specgen.python.stand_ins.dataclasses import NO_DEFAULT
from specgen.python.stand_ins.transformers import (
    all_fields,
    choosing,
    field_default,
    literal_choices,
)
from specgen.python.state import Run
from specgen.python.values import UNKNOWN, Alias, Builtin, Class, Function, Object, Symbol, Unknown

_HARMLESS = {"prog", "description", "use_underscores", "console_outputs", "add_help", "registry"}
_ANNOTATED, _SUPPRESS = Symbol("typing.Annotated"), Symbol("tyro.conf.Suppress")
_SUBCOMMAND = Symbol("tyro.conf.subcommand")
_TYPES = (
    "pathlib.Path",
    *(
        f"{top}.{name}"
        for top in ("typing", "collections.abc")
        for name in ("Callable", "Sequence")
    ),
)
_UNREAD = "specgen cannot tell all the flags that tyro makes"
_Builder = Callable[[dict[str, Any]], Any]
"""Makes a value of the parsed attributes."""


def _members(run: Run, target: Any, default: Any) -> list[tuple[str, Any, Any]] | None:
    """Return the name, type and default of each field or parameter, if all are known."""
    if type(target) is Function:
        spec, module = target.node.args, target.outer.module
        if spec.posonlyargs or spec.vararg or spec.kwarg:
            return None
        return [
            (
                each.arg,
                module.annotation(each.annotation, run) if each.annotation else UNKNOWN,
                target.defaults.get(each.arg, NO_DEFAULT),
            )
            for each in (*spec.args, *spec.kwonlyargs)
        ]
    fields, unread = all_fields(target)
    if unread or not (default is NO_DEFAULT or type(default) is Object):
        return None
    given = default.attrs if type(default) is Object else None
    return [
        (
            name,
            field.annotation(run) if field.annotation else UNKNOWN,
            field_default(run, field) if given is None else given.get(name, UNKNOWN),
        )
        for name, field in fields.items()
        if field.attrs["init"] is not False
    ]


def _add_all(run: Run, parser: ProgramParser, target: Any, default: Any, prefix: str) -> _Builder:
    if type(default) is Object and type(target) is not Function:
        target = default.cls  # tyro takes the fields of the default, which may be a subclass.
    if (members := _members(run, target, default)) is None or prefix.count(".") > 8:
        parser.whole &= bool(prefix)
        parser.free_prefixes += ("--" + prefix.replace("_", "-"),)
        return lambda values: UNKNOWN
    builders = {name: _add(run, parser, prefix + name, kind, own) for name, kind, own in members}
    return lambda values: call(run, target, [], {k: make(values) for k, make in builders.items()})


def _add(run: Run, parser: ProgramParser, name: str, kind: Any, default: Any) -> _Builder:
    if type(kind) is Alias and any(each is _SUPPRESS for each in (kind.origin, *kind.args)):
        return lambda values: UNKNOWN if default is NO_DEFAULT else default
    if type(kind) is Class and kind.members is None:
        return _add_all(run, parser, kind, default, name + ".")
    flag = "--" + name.replace("_", "-")
    given = {"required": True} if default is NO_DEFAULT else {"default": default}
    choices = literal_choices(run, kind)
    # tyro widens a type to that of the default, as in `limit: float = None`.
    fits = default is NO_DEFAULT or (default in choices if choices else type(default) is kind)
    fits |= kind is float and type(default) is int
    if fits and kind is bool and default is not NO_DEFAULT:
        above, dot, last = flag[2:].rpartition(".")
        parser.add(run, flag, dest=name, action="store_true", default=default)
        parser.add(run, f"--{above}{dot}no-{last}", dest=name, action="store_false")
    elif fits and choices:
        parser.add(run, flag, dest=name, **given | choosing(choices))
    elif fits and kind in (int, float, str):
        parser.add(run, flag, dest=name, type=kind, **given)
    else:
        parser.whole &= _keeps_its_name(kind)
        above, dot, last = flag[2:].rpartition(".")
        parser.add(run, flag, f"--{above}{dot}no-{last}", dest=name, type=UNKNOWN, nargs="*")
        parser.free_prefixes += (flag + ".", flag[2:] + ":")  # Its own flags, and subcommands.
        return lambda values: default if _is_default(run, name, default) else UNKNOWN
    return lambda values: values[name]


def _is_default(run: Run, name: str, default: Any) -> bool:
    argv = run.externals[ARGV]
    return default is None and not argv.flags.get(name) and not argv.unchecked


def _keeps_its_name(kind: Any) -> bool:
    """Whether the type surely has no marker that renames flags or makes them positional."""
    if type(kind) is Alias and kind.origin is _ANNOTATED:
        plain = (each is _SUBCOMMAND or type(each) is str for each in kind.args[1:])
        return all(plain) and _keeps_its_name(kind.args[0])
    if type(kind) is Alias and kind.origin in (UNION, UNION_TYPE):
        return all(map(_keeps_its_name, kind.args))
    if type(kind) is Unknown:
        return kind.name.startswith(("typing.", "torch."))
    return type(kind) is not str


def _hyphenated(word: Any) -> Any:
    if type(word) is not str or not word.startswith("--"):
        return word
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value


def _subcommand(run: Run, /, *args: Any, **options: Any) -> Any:
    return _SUBCOMMAND if options.keys() <= {"name", "description"} else run.unknown()


def _cli(run: Run, f: Any, *, args: Any = None, default: Any = NO_DEFAULT, **others: Any) -> Any:
    words = items(run, run.externals.get("sys.argv", UNKNOWN) if args is None else args)
    if words is None or ARGV not in run.externals or others.keys() - _HARMLESS:
        parsers.note_unread(run, _UNREAD)
        return run.unknown(f, default)
    parser = ProgramParser(run)
    parser.abbreviates, parser.missing = False, _UNREAD
    build = _add_all(run, parser, f, NO_DEFAULT if default is None else default, "")
    if not parser.whole:  # It may have subcommands, whose flags may share a name with these.
        parsers.note_unread(run, _UNREAD)
        return run.unknown(f, default)
    words = [*map(_hyphenated, words[1:] if args is None else words)]
    result = parsers.parse(run, parser, words, strict=True)
    run.externals[ARGV].close(run)
    return build(result.values)


NAMES: dict[str, Any] = {
    **{name: Symbol(name) for name in _TYPES},
    **dict.fromkeys(("typing.Annotated", "typing_extensions.Annotated"), _ANNOTATED),
    "tyro.cli": Builtin(_cli),
    "tyro.conf.Suppress": _SUPPRESS,
    "tyro.conf.subcommand": Builtin(_subcommand),
}

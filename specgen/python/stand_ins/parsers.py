"""`argparse.ArgumentParser` as a class that a program can use and extend, on real words."""

from __future__ import annotations

import argparse
import ast
from collections.abc import Callable, Mapping
from typing import Any

from specgen.python.objects import is_instance
from specgen.python.operators import items
from specgen.python.stand_ins import OPAQUE
from specgen.python.stand_ins import argparse as options
from specgen.python.stand_ins.command_line import (
    ARGV,
    Argv,
    ExclusiveGroup,
    ParsedWords,
    ProgramParser,
    parse_words,
)
from specgen.python.state import Run
from specgen.python.values import UNKNOWN, Builtin, Class, Descriptor, Object, Partial, raised

_STATE = "the parser"
"""An attribute that no program can name."""
_INTERNAL = {
    *(name for name in dir(argparse.ArgumentParser) if name[0] == "_" and name[1] != "_"),
    *("error", "exit", "parse_known_args", "_add_dataclass_arguments", "_parse_dataclass_field"),
}
"""A subclass with one of these may parse in any way."""


def stand_in_class(
    name: str, bases: list[Class], methods: Mapping[str, Callable[..., Any]]
) -> Class:
    """Make a class whose methods get the Run and the instance.

    Reading any other attribute makes the instance unknown, as it may be changed through that.
    """
    attrs = {key: Descriptor("method", Builtin(each)) for key, each in methods.items()}
    return Class(name, bases, {**attrs, "__getattr__": UNKNOWN})


def on_parser(method: Callable[..., Any]) -> Callable[..., Any]:
    """Give a method the instance's ProgramParser in place of the instance."""

    def follow(run: Run, instance: Any, /, *args: Any, **keywords: Any) -> Any:
        if parser := parser_of(instance):
            return method(run, parser, *args, **keywords)
        note_unread(run, "its parser is changed by code that specgen does not read")
        return run.unknown(*args, *keywords.values())

    return follow


def note_unread(run: Run, reason: str) -> None:
    """Note that a parser which is not followed may take any of the words."""
    if argv := run.externals.get(ARGV):
        argv.unchecked, argv.left = reason, {}


def parser_of(instance: Any) -> ProgramParser | None:
    return instance.attrs.get(_STATE) if type(instance) is Object else None


def initialize(run: Run, instance: Object, /, *args: Any, **given: Any) -> None:
    parser = instance.attrs[_STATE] = ProgramParser(run)
    parser.holders.append(instance.attrs)
    parser.abbreviates = given.get("allow_abbrev") is not False
    prefixes = given.get("fromfile_prefix_chars") or ""
    parser.file_prefixes = prefixes if type(prefixes) is str else "@"
    own = (each for each in instance.cls.mro if type(each) is Class and each.module)
    if (
        len(args) > 3
        or given.keys() & {"prefix_chars", "argument_default"}
        or any(_INTERNAL & each.attrs.keys() for each in own)
        or given.get("exit_on_error") is False
    ):
        run.lose(instance)
    parents = items(run, given.get("parents", ()))
    for parent in map(parser_of, [UNKNOWN] if parents is None else parents):
        parser.whole &= bool(parent and parent.is_whole(run) and not parent.commands)
        if parent:
            parser.options |= parent.options
            parser.defaults |= parent.defaults
            parser.required |= parent.required
            parser.unsure |= parent.unsure
            parser.own_actions |= parent.own_actions
            parser.exclusive += parent.exclusive


def _holder(cls: Class, parser: ProgramParser) -> Object:
    holder = Object(cls, {_STATE: parser})
    parser.holders.append(holder.attrs)
    return holder


def _add_argument(run: Run, parser: ProgramParser, /, *spellings: Any, **given: Any) -> Any:
    """Add an option. If the program keeps the result, it may change the option through it."""
    parser.add(run, *spellings, **given)
    is_kept = run.site and type(run.site.node) in (ast.Assign, ast.AnnAssign)
    if is_kept and spellings and (option := parser.options.get(spellings[0])):
        parser.unsure.add(option.dest)
        parser.required.pop(option.dest, None)
    return UNKNOWN


def _group(run: Run, parser: ProgramParser, /, *args: Any, **keywords: Any) -> Object:
    return _holder(ARGUMENT_PARSER, parser)


def _exclusive_group(run: Run, parser: ProgramParser, /, required: Any = False) -> Object:
    group = ExclusiveGroup([], required is True and not run.uncertain)
    parser.exclusive.append(group)

    def add(run: Run, parser: ProgramParser, /, *spellings: Any, **given: Any) -> Any:
        _add_argument(run, parser, *spellings, **given)
        option = parser.options.get(spellings[0]) if spellings else None
        if option and option.dest not in parser.unsure and option.action != "const":
            group.flags.append(spellings[0])
        else:
            parser.exclusive = [each for each in parser.exclusive if each is not group]
        return UNKNOWN

    cls = stand_in_class("group", [ARGUMENT_PARSER], {"add_argument": on_parser(add)})
    return _holder(cls, parser)


def _subparsers(run: Run, parser: ProgramParser, /, **given: Any) -> Any:
    parser.whole &= not given.keys() & {"parser_class", "action"}
    name = given["dest"] if type(given.get("dest")) is str else "command"
    parser.add(run, name, nargs=argparse.PARSER, required=given.get("required", False))
    return _holder(_SUBPARSERS, parser)


def _add_parser(run: Run, parser: ProgramParser, name: Any, /, **given: Any) -> Object:
    names = [name, *(items(run, given.get("aliases", ())) or ())]
    instance = Object(ARGUMENT_PARSER)
    initialize(run, instance, **given)
    if (command := parser_of(instance)) and all(type(each) is str for each in names):
        command.whole &= not run.uncertain
        parser.commands |= dict.fromkeys(names, command)
    else:
        parser.whole = False
    return instance


def parse(
    run: Run, parser: ProgramParser, words: Any, *, strict: bool, raises: str = ""
) -> ParsedWords:
    """Parse the given words, or else `sys.argv`. `raises` is the error for words left over."""
    argv: Argv | None = run.externals.get(ARGV)
    listed = items(run, run.externals.get("sys.argv", UNKNOWN) if words is None else words)
    if argv is None or listed is None:
        note_unread(run, "it changes its arguments before it parses them")
        return ParsedWords(dict.fromkeys(parser.defaults, UNKNOWN), [], [], [], "unknown words")
    result = parse_words(run, argv, parser, listed[1:] if words is None else listed)
    strict, argv.unchecked = (
        strict or (argv.only_flags and bool(raises)),
        result.unchecked or argv.unchecked,
    )
    if result.mistakes or (strict and result.unknown):
        mistakes = [*(result.unknown if strict else ()), *result.mistakes]
        argv.refuse(run, mistakes, "SystemExit" if result.mistakes or not raises else raises)
    left = {each.flag: each for each in result.unknown}
    argv.left = left if argv.left is None else {k: v for k, v in left.items() if k in argv.left}
    if strict and (words is None or listed):
        argv.close(run)
    elif run.site:
        argv.lenient.append(run.site)
        if len(result.left) * 2 < len(listed) - 1:  # It is the main parser, and no first one.
            argv.limit_steps(run)
    return result


def _namespace(run: Run, parser: ProgramParser, result: ParsedWords, given: Any) -> Any:
    if given is not None:
        return run.unknown(given)
    return Object(None, result.values if parser.is_whole(run) else Partial(result.values))


def left_over(result: ParsedWords) -> Any:
    return UNKNOWN if result.unchecked else list(result.left)


def _parse_args(run: Run, parser: ProgramParser, args: Any = None, namespace: Any = None) -> Any:
    return _namespace(run, parser, parse(run, parser, args, strict=True), namespace)


def _parse_known_args(
    run: Run, parser: ProgramParser, args: Any = None, namespace: Any = None
) -> Any:
    result = parse(run, parser, args, strict=False)
    return _namespace(run, parser, result, namespace), left_over(result)


def _error(run: Run, instance: Any, message: Any) -> None:
    raise raised(SystemExit, message)


def _exit(run: Run, instance: Any, status: Any = 0, message: Any = None) -> None:
    raise raised(SystemExit, (message or status) if status else None)


def _deepspeed_arguments(run: Run, instance: Any) -> Any:
    if not (is_instance(instance, ARGUMENT_PARSER) and (parser := parser_of(instance))):
        return run.unknown(instance)
    for flag in ("--deepspeed", "--deepscale", "--deepspeed_mpi"):
        parser.add(run, flag, action="store_true")
    for flag in ("--deepspeed_config", "--deepscale_config"):
        parser.add(run, flag)
    return instance


_ON_PARSER: dict[str, Callable[..., Any]] = {
    "add_argument": _add_argument,
    "set_defaults": lambda run, parser, /, **given: parser.set_defaults(run, **given),
    "add_argument_group": _group,
    "add_mutually_exclusive_group": _exclusive_group,
    "add_subparsers": _subparsers,
    "parse_args": _parse_args,
    "parse_known_args": _parse_known_args,
}
_READ_ONLY = ("print_help", "print_usage", "format_help", "get_default")
_METHODS = {name: on_parser(each) for name, each in _ON_PARSER.items()}
_METHODS |= {"__init__": initialize, "error": _error, "exit": _exit}
_METHODS |= dict.fromkeys(_READ_ONLY, OPAQUE.call)
ARGUMENT_PARSER = stand_in_class("ArgumentParser", [], _METHODS)
_SUBPARSERS = stand_in_class("_SubParsersAction", [], {"add_parser": on_parser(_add_parser)})
NAMES: dict[str, Any] = {
    **options.NAMES,
    **{f"argparse.{name}": getattr(argparse, name) for name in ("REMAINDER", "ONE_OR_MORE")},
    **{f"argparse.{name}": getattr(argparse, name) for name in ("OPTIONAL", "ZERO_OR_MORE")},
    "argparse.ArgumentParser": ARGUMENT_PARSER,
    "deepspeed.add_config_arguments": Builtin(_deepspeed_arguments),
}

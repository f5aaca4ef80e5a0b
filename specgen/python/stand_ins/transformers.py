"""Stands for `transformers.HfArgumentParser`, which makes a flag of each field of a dataclass."""

from __future__ import annotations

import re
from typing import Any

from specgen.python.objects import call
from specgen.python.operators import PLAIN, UNION, UNION_TYPE, how_known, is_whole, items
from specgen.python.stand_ins import UNCHANGED, parsers
from specgen.python.stand_ins.command_line import ARGV, ProgramParser
from specgen.python.stand_ins.dataclasses import NO_DEFAULT
from specgen.python.stand_ins.training_arguments import FIELDS
from specgen.python.state import Run
from specgen.python.values import (
    UNKNOWN,
    Alias,
    Builtin,
    Class,
    Field,
    Object,
    Partial,
    Symbol,
    Unknown,
    raised,
)

_YES, _NO = ("yes", "true", "t", "y", "1"), ("no", "false", "f", "n", "0")
_TRAINING_ARGUMENTS = re.compile(r"transformers\.(?:\w+\.)?(?:Seq2Seq)?TrainingArguments")
_NONE = type(None)


def all_fields(cls: Any) -> tuple[dict[str, Field], list[str]]:
    """Return a dataclass's fields, and the names of its classes whose source is not at hand."""
    chain = cls.mro if type(cls) is Class else [cls]
    known = (each.fields for each in chain if type(each) is Class and each.fields is not None)
    unread = [each.name or "a class" for each in chain if type(each) is Unknown]
    fields = next(known, None)
    return fields or {}, unread or (["a class"] if fields is None else [])


def field_default(run: Run, field: Field) -> Any:
    factory = field.attrs["default_factory"]
    return field.attrs["default"] if factory is NO_DEFAULT else call(run, factory, [], {})


def literal_choices(run: Run, kind: Any) -> list[Any] | None:
    """Return the values of a `Literal`, if they are known."""
    is_literal = type(kind) is Alias and getattr(kind.origin, "name", "") == "typing.Literal"
    return list(kind.args) if is_literal and how_known(run, kind.args) == PLAIN else None


def choosing(choices: list[Any]) -> dict[str, Any]:
    """Return the keywords of an option whose word is the text of one of the choices."""
    by_text = {str(each): each for each in choices}
    return {"choices": choices, "type": Builtin(lambda run, word: by_text.get(word, word))}


def _to_bool(run: Run, word: str) -> bool:
    if word.lower() not in (*_YES, *_NO):
        raise raised(ValueError, word)
    return word.lower() in _YES


def _keywords(run: Run, kind: Any, default: Any) -> dict[str, Any]:
    """Return how the words of a field of this type are read. Releases differ on larger unions."""
    optional = type(kind) is Alias and kind.origin in (UNION, UNION_TYPE)
    if optional:
        members = [each for each in kind.args if each is not _NONE]
        kind = members[0] if len(members) == 1 else UNKNOWN
    if choices := literal_choices(run, kind):
        return choosing(choices)
    if kind is bool:
        if optional and default in (None, NO_DEFAULT):
            return {"type": Builtin(_to_bool), "nargs": "?", "const": UNKNOWN, "required": False}
        given = {"default": False if default is NO_DEFAULT else default, "required": False}
        return {"type": Builtin(_to_bool), "nargs": "?", "const": True, **given}
    if type(kind) is Alias and kind.origin is list:
        plain = kind.args[0] in (int, float, str)
        return {"type": kind.args[0] if plain else UNKNOWN, "nargs": "+"}
    return {"type": kind} if kind in (int, float, str) else {"type": UNKNOWN, "nargs": "*"}


def _add_field(run: Run, parser: ProgramParser, field: Field) -> None:
    name, metadata = field.name, field.attrs["metadata"]
    metadata = (
        metadata if is_whole(run, metadata) and type(metadata) is dict else {"nargs": UNKNOWN}
    )
    aliases = metadata.get("aliases", [])
    aliases = [aliases] if type(aliases) is str else items(run, aliases)
    kind = field.annotation(run) if field.annotation else UNKNOWN
    default = field_default(run, field)
    given = {"required": True} if default is NO_DEFAULT else {"default": default}
    given |= _keywords(run, kind, default)
    for key in metadata.keys() & {"choices", "nargs", "action", "const"} - given.keys():
        given[key] = metadata[key]
    if type(default) is Unknown or "action" in metadata:
        given |= {"action": UNKNOWN}  # It may be a `field` that was made by unknown code.
    spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
    parser.add(run, *spellings, *([UNKNOWN] if aliases is None else aliases), **given)
    if type(default) is Unknown or (default is True and kind not in (int, float, str)):
        negated = (f"--no_{name}", f"--no-{name.replace('_', '-')}")
        parser.add(run, *negated, action="store_false", dest=name)


def _initialize(run: Run, instance: Object, dataclass_types: Any = None, **given: Any) -> None:
    parsers.initialize(run, instance, **given)
    if not (parser := parsers.parser_of(instance)):
        return
    single = type(dataclass_types) in (Class, Unknown)
    classes = [dataclass_types] if single else items(run, dataclass_types or [])
    instance.attrs["dataclass_types"] = UNKNOWN if classes is None else classes
    only_known = parser.whole
    for cls in [UNKNOWN] if classes is None else classes:
        fields, unread = all_fields(cls)
        if unread:
            parser.whole, parser.missing = False, f"the source of {unread[0]} is not at hand"
            only_known = only_known and all(map(_TRAINING_ARGUMENTS.fullmatch, unread))
        if ARGV in run.externals and type(cls) is Class and any(map(_is_library_class, cls.mro)):
            path = run.modules.files.module_path("transformers") or ""
            run.externals[ARGV].libraries.add(path.removesuffix("__init__.py"))
        for field in fields.values():
            if field.attrs["init"] is not False:
                _add_field(run, parser, field)
    if only_known and not parser.whole:
        parser.probable = {f"--{no}{name}" for name in FIELDS for no in ("", "no_")}


def _into_dataclasses(
    run: Run, instance: Any, args: Any = None, return_remaining_strings: Any = False, **files: Any
) -> Any:
    parser = parsers.parser_of(instance)
    classes = items(run, instance.attrs["dataclass_types"]) if parser else None
    files.pop("look_for_args_file", None)
    if not parser or classes is None or files or type(return_remaining_strings) is not bool:
        parsers.note_unread(run, "specgen cannot tell which flags its parser has")
        return run.unknown(instance)
    result = parsers.parse(
        run, parser, args, strict=not return_remaining_strings, raises="ValueError"
    )
    values, results = dict(result.values), []
    for cls in classes:
        fields, unread = all_fields(cls)
        own = {name: values.pop(name) for name in fields if name in values}
        from_library = type(cls) is Class and any(map(_is_library_class, cls.mro))
        if unread or from_library:
            results.append(Object(None, Partial()) if unread else run.unknown(own))
        else:
            results.append(call(run, cls, [], own))
    results += [Object(None, values)] if values else []
    if return_remaining_strings:
        results.append(parsers.left_over(result))
    return tuple(results)


def _is_library_class(cls: Any) -> bool:
    """Whether transformers defines it. Its classes set up devices and change their own fields."""
    return type(cls) is Class and cls.module.startswith("transformers.")


_PARSER = parsers.stand_in_class(
    "HfArgumentParser",
    [parsers.ARGUMENT_PARSER],
    {"__init__": _initialize, "parse_args_into_dataclasses": _into_dataclasses},
)
NAMES: dict[str, Any] = {
    "transformers.HfArgumentParser": _PARSER,
    "transformers.hf_argparser.HfArgumentParser": _PARSER,
    "transformers.utils.add_start_docstrings": UNCHANGED,
    "typing_extensions.Literal": Symbol("typing.Literal"),
}

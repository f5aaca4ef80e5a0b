"""Stands for pydantic's models: their defaults, nesting and types. Validators are not followed."""

from __future__ import annotations

from typing import Any

from specgen.python.objects import call
from specgen.python.operators import UNION, UNION_TYPE
from specgen.python.stand_ins import OPAQUE, UNCHANGED
from specgen.python.stand_ins.dataclasses import NO_DEFAULT, dataclass, field
from specgen.python.state import Run, class_attribute
from specgen.python.values import (
    MISSING,
    UNKNOWN,
    Alias,
    Builtin,
    Class,
    Descriptor,
    Field,
    Function,
    Object,
    Symbol,
    Unknown,
)


def _field(run: Run, /, *default: Any, **options: Any) -> Field:
    return field(run, **options | ({"default": default[0]} if default else {}))


def _subclass(run: Run, cls: Class, /, **options: Any) -> None:
    """Declare a model. It takes any keywords, so a missing one is unknown and not a refusal."""
    dataclass(run, cls, init=False)
    if options.keys() - {"extra", "total"}:
        cls.attrs["model_config"] = UNKNOWN
    for name in cls.annotations:
        (cls.fields or {})[name].attrs["total"] = options.get("total", True)


def _initialize(run: Run, model: Object, /, **values: Any) -> None:
    for name, each in (model.cls.fields or {}).items():
        if name in values:
            values[name] = _converted(run, each, values[name])
        elif class_attribute(run, model.cls, name) is MISSING:
            values[name] = call(run, each.attrs["default_factory"], [], {})
    model.attrs.update(values)


def _converted(run: Run, declared: Field, value: Any) -> Any:
    """Turn a mapping into the model that its field names."""
    kind = declared.annotation(run) if declared.annotation and type(value) is dict else None
    kinds = kind.args if type(kind) is Alias and kind.origin is not dict else [kind]
    models = [each for each in kinds if type(each) is Class and _MODEL in each.mro]
    if len(models) > 1 or any(type(each) is Unknown for each in kinds):
        return UNKNOWN
    return call(run, models[0], [], {str(k): v for k, v in value.items()}) if models else value


def accepted(run: Run, kind: Any, within: tuple[Class, ...] = ()) -> list[Any] | None:
    """List what pydantic takes for an annotation, as JSON. None stands for anything.

    An option is a type's name, a constant in a list, or a class's `name` and `fields`. A field is
    whether it is required, and its own options.
    """
    run.spend(1)
    origin, args = kind if type(kind) is Alias else (kind, ())
    if any(origin is each for each in (UNION, UNION_TYPE, _REQUIRED, _NOT_REQUIRED)):
        parts = [accepted(run, each, within) for each in args]
        return [option for each in parts for option in each or ()] if all(parts) else None
    if type(origin) is Symbol and origin.name == "typing.Literal":
        plain = all(each is None or type(each) in (str, int, bool) for each in args)
        return ["NoneType" if each is None else [each] for each in args] if plain else None
    if type(origin) is type and origin in (int, float, bool, str, list, dict, type(None)):
        return [origin.__name__]
    if type(kind) is not Class or kind in within or not _is_plain(kind):
        return None
    fields = {}
    for name, each in (kind.fields or {}).items():
        aliased = type(each.attrs["default"]) is Unknown or any("alias" in n for n in each.attrs)
        if each.annotation and not aliased and not name.startswith("_"):
            inner = each.annotation(run)
            options = accepted(run, inner, (*within, kind))
            fields[name] = _is_required(each, inner, bool(options)), options
    return [{"name": kind.name, "fields": fields}]


def _is_plain(cls: Class) -> bool:
    """Whether it has only fields and ordinary methods, so that nothing changes its input first."""
    *own, root = cls.mro
    return (root is _TYPED_DICT or (root is _MODEL and not cls.opaque)) and all(
        type(each) is Class
        and "model_config" not in each.attrs
        and all(
            name in ("__dataclass_fields__", *each.annotations)
            or (type(value) in (Function, Descriptor) and not name.startswith("__"))
            for name, value in each.attrs.items()
        )
        for each in own
    )


def _is_required(declared: Field, kind: Any, understood: bool) -> bool:
    """An annotation that is not understood may give a default, as `Annotated` can."""
    attrs, origin = declared.attrs, kind.origin if type(kind) is Alias else None
    if origin is _REQUIRED or origin is _NOT_REQUIRED:
        return origin is _REQUIRED
    no_default = attrs["default"] is attrs["default_factory"] is NO_DEFAULT
    return (
        no_default and attrs.get("total") is True and (understood or type(kind) in (Alias, Class))
    )


_REQUIRED, _NOT_REQUIRED = Symbol("typing.Required"), Symbol("typing.NotRequired")
_TYPED_DICT = Class("TypedDict", (), {"__init_subclass__": Builtin(_subclass)})
_TYPED_DICT.opaque = True  # Calling it gives a dictionary.
_MODEL = Class(
    "BaseModel", (), {"__init_subclass__": Builtin(_subclass), "__init__": Builtin(_initialize)}
)
_MODEL.open = True
_TYPING = {"TypedDict": _TYPED_DICT, "Required": _REQUIRED, "NotRequired": _NOT_REQUIRED}
NAMES: dict[str, Any] = {
    "pydantic.BaseModel": _MODEL,
    "pydantic.Field": Builtin(_field),
    "pydantic.model_validator": Builtin(lambda run, mode: UNCHANGED if mode == "after" else OPAQUE),
    **{f"typing{end}.{n}": each for n, each in _TYPING.items() for end in ("", "_extensions")},
}

"""Stands for pydantic's models: their defaults and nesting. Their validators are not followed."""

from __future__ import annotations

from typing import Any

from specgen.python.objects import call
from specgen.python.stand_ins.dataclasses import dataclass, field
from specgen.python.state import Run, class_attribute
from specgen.python.values import MISSING, UNKNOWN, Alias, Builtin, Class, Field, Object, Unknown


def _field(run: Run, /, *default: Any, **options: Any) -> Field:
    return field(run, **options | ({"default": default[0]} if default else {}))


def _subclass(run: Run, cls: Class, /, **options: Any) -> None:
    """Declare a model. It takes any keywords, so a missing one is unknown and not a refusal."""
    dataclass(run, cls, init=False)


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


_MODEL = Class(
    "BaseModel", (), {"__init_subclass__": Builtin(_subclass), "__init__": Builtin(_initialize)}
)
_MODEL.open = True
NAMES: dict[str, Any] = {"pydantic.BaseModel": _MODEL, "pydantic.Field": Builtin(_field)}

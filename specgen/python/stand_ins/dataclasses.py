"""Stands for `dataclasses`."""

from __future__ import annotations

from typing import Any

from specgen.python.objects import attribute, call
from specgen.python.parameters import surely_given
from specgen.python.state import Run, class_attribute
from specgen.python.values import MISSING, Bound, Builtin, Class, Field, Object, Symbol, raised

NO_DEFAULT = Symbol("dataclasses.MISSING", Symbol("dataclasses._MISSING_TYPE"))


def field(run: Run, **options: Any) -> Field:
    defaults = {"default": NO_DEFAULT, "default_factory": NO_DEFAULT, "init": True}
    return Field(defaults | options | {"metadata": options.get("metadata") or {}})


def dataclass(run: Run, cls: Any = MISSING, **options: Any) -> Any:
    if cls is MISSING:
        return Bound(Builtin(dataclass), (), options)
    if type(cls) is not Class:
        return run.unknown()
    fields: dict[str, Field] = {}
    for base in reversed(cls.mro):
        fields |= (base.fields or {}) if type(base) is Class else {}
    for name, annotation in cls.annotations.items():
        default = class_attribute(run, cls, name)
        if type(default) is not Field:
            default = field(run, default=NO_DEFAULT if default is MISSING else default)
        default.name = default.attrs["name"] = name
        default.annotation = annotation
        default.attrs.setdefault("kw_only", options.get("kw_only", False))
        fields[name] = default
        if default.attrs["default"] is NO_DEFAULT:
            cls.attrs.pop(name, None)
        else:
            cls.attrs[name] = default.attrs["default"]
    cls.fields = cls.attrs["__dataclass_fields__"] = fields
    if options.get("init", True) is True and "__init__" not in cls.attrs:
        cls.attrs["__init__"] = _initializer(cls.name, fields)
    if options.get("frozen") is True:
        cls.attrs["__setattr__"] = Bound(_FROZEN, (cls,))
    return cls


def _set_frozen(run: Run, cls: Class, instance: Any, name: Any, value: Any) -> None:
    if type(instance) is Object and (instance.cls is cls or name in (cls.fields or ())):
        raise raised(AttributeError, f"cannot assign to field {name!r}")
    call(run, attribute(run, object, "__setattr__"), [instance, name, value], {})


_FROZEN = Builtin(_set_frozen)


def _initializer(name: str, fields: dict[str, Field]) -> Builtin:
    taken = {key for key, each in fields.items() if each.attrs["init"]}
    ordered = [key for key in fields if key in taken and not fields[key].attrs["kw_only"]]
    defaults = {key: each.attrs["default"] for key, each in fields.items()}
    required = [key for key, value in defaults.items() if value is NO_DEFAULT]
    defaults = {key: value for key, value in defaults.items() if value is not NO_DEFAULT}

    def initialize(run: Run, instance: Any, /, *args: Any, **keywords: Any) -> Any:
        if type(instance) is not Object or not run.can_change(instance.attrs):
            run.skip(name)
            return run.unknown(*args, *keywords.values())
        expected = instance.cls.open or taken.issuperset(keywords)
        if len(args) > len(ordered) or not (expected or taken.issuperset(surely_given(keywords))):
            raise raised(TypeError, f"{name}() got an unexpected argument")
        values = defaults | dict(zip(ordered, args, strict=False)) | keywords
        for key in required:
            factory = fields[key].attrs["default_factory"]
            if key not in values and factory is not NO_DEFAULT:
                values[key] = call(run, factory, [], {})
            elif key not in values and key in taken:
                raise raised(TypeError, f"{name}() got no argument {key!r}")
        run.spend(len(values) // 16)
        setter = class_attribute(run, instance.cls, "__setattr__")
        if setter is MISSING or (type(setter) is Bound and setter.function is _FROZEN):
            instance.attrs.update(values)
        else:
            for key in filter(values.__contains__, fields):
                call(run, setter, [instance, key, values[key]], {})
        for key in keywords if run.places is not None else ():
            run.note_place(instance.attrs, key)
        if (check := class_attribute(run, instance.cls, "__post_init__")) is not MISSING:
            call(run, check, [instance], {})
        return None

    return Builtin(initialize)


def fields_of(run: Run, value: Any) -> Any:
    cls = value.cls if type(value) is Object else value
    if type(cls) is Class and not cls.opaque:
        for each in cls.mro:
            if type(each) is Class and each.fields is not None:
                return tuple(each.fields.values())
    return run.unknown()


def replace(run: Run, value: Any, /, **changes: Any) -> Any:
    fields = fields_of(run, value) if type(value) is Object else None
    if type(fields) is not tuple:
        run.skip("dataclasses.replace")
        return run.unknown(value, changes)
    kept = [each.name for each in fields if each.attrs["init"] and each.name not in changes]
    return call(run, value.cls, [], {name: attribute(run, value, name) for name in kept} | changes)


NAMES: dict[str, Any] = {
    "dataclasses.MISSING": NO_DEFAULT,
    "dataclasses.dataclass": Builtin(dataclass),
    "dataclasses.field": Builtin(field),
    "dataclasses.fields": Builtin(fields_of),
    "dataclasses.replace": Builtin(replace),
}

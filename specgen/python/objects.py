"""Attributes, calls and instances."""

from __future__ import annotations

from functools import partial
from types import FunctionType, MethodType
from typing import Any

from specgen.core import limits
from specgen.python.methods import call_method
from specgen.python.operators import equal
from specgen.python.parameters import bind_parameters
from specgen.python.skips import skip_callbacks
from specgen.python.state import NEXT, Frame, Run, class_attribute
from specgen.python.values import (
    MISSING,
    NOTHING,
    PERHAPS_MISSING,
    SCALARS,
    UNKNOWN,
    Alias,
    Bound,
    Builtin,
    Class,
    Descriptor,
    Field,
    Function,
    GaveUp,
    Member,
    Method,
    ModuleName,
    Object,
    Partial,
    Raised,
    Super,
    Symbol,
    Unknown,
    may_be_missing,
    raised,
)

DATA = SCALARS | {list, tuple, set, frozenset, dict, range, Partial}


def attribute(run: Run, value: Any, name: str) -> Any:
    found = find_attribute(run, value, name)
    if found is MISSING and type(value) in DATA:
        kind = type(value).__name__
        raise raised(AttributeError, f"{kind!r} object has no attribute {name!r}")
    of_namespace = found is MISSING and type(value) is Object and value.cls is None
    if of_namespace and run.site and not (run.uncertain or run.catching):
        run.unset.setdefault(name, run.site)
    elif found is MISSING and not of_namespace and run.site:
        run.undecided.append(run.place(raised(AttributeError, name), run.site))
    # Code that was not read may have set it, so a missing attribute of an object is no refusal.
    return run.unknown() if found is MISSING or may_be_missing(found) else found


def find_attribute(run: Run, value: Any, name: str) -> Any:
    """Return an attribute, or MISSING if it is not there. An unknown result may be missing too."""
    kind = type(value)
    if kind is Object:
        return _of_object(run, value, name)
    if kind in DATA:
        if not hasattr(kind, name):
            return MISSING
        if callable(getattr(kind, name)) and not name.startswith("__"):
            return Method(value, name)
    elif kind is Field:
        if name == "type" and value.annotation:
            return value.annotation(run)
        return value.attrs.get(name, PERHAPS_MISSING)
    elif kind is Unknown and value.name:
        found = run.modules.external(run, f"{value.name}.{name}")
        run.guesses += type(found) is Unknown
        return found
    elif kind is ModuleName:
        return run.modules.member(run, value.name, name)
    elif kind is Class:
        return _of_class(run, value, name)
    elif kind is Member:
        if name in ("name", "value"):
            return getattr(value, name)
        if (found := class_attribute(run, value.cls, name)) is not MISSING:
            return _bind(run, found, value, value.cls)
        if value.mixed:
            return find_attribute(run, value.value, name)
    elif kind is Super:
        if (found := _of_super(run, value, name)) is not MISSING:
            return found
    elif value is object and name in _OF_OBJECT:
        return _OF_OBJECT[name]
    elif value is str and name in ("lower", "upper", "strip"):  # As in `type=str.lower`.
        return Builtin(lambda run, text: call(run, attribute(run, text, name), [], {}))
    elif kind is Bound and name in ("func", "keywords"):
        return value.function if name == "func" else value.keywords
    elif kind is Descriptor and name == "setter":
        return Builtin(lambda _, function: value._replace(setter=function))
    elif name == "__name__" and kind in (Function, type):
        return value.name if kind is Function else value.__name__
    run.unknown(*([] if kind is Function else [value]))
    return PERHAPS_MISSING


def _of_object(run: Run, value: Object, name: str) -> Any:
    found = _stored(run, value, name)
    if found is not MISSING or type(value.cls) is not Class:
        return found if found is not MISSING or value.cls is None else PERHAPS_MISSING
    if value.cls.open and name not in value.cls.lacks:
        return PERHAPS_MISSING
    if (fallback := class_attribute(run, value.cls, "__getattr__")) is MISSING:
        return MISSING
    guesses = run.guesses
    run.catching += 1
    try:
        found = call(run, fallback, [value, name], {})
    except Raised as error:
        if error.error.cls is not AttributeError:
            raise
    finally:
        run.catching -= 1
    if guesses != run.guesses:  # It may also have raised, or not.
        return Unknown(maybe=(MISSING, run.unknown(found)))
    return found


def _stored(run: Run, value: Object, name: str) -> Any:
    """Return what the instance or its class holds, without asking `__getattr__`."""
    if name in value.attrs:
        return value.attrs[name]
    if name == "__dict__":
        return value.attrs
    found = class_attribute(run, value.cls, name)
    if type(found) is Unknown and name in run.modules.methods and not run.trusting:
        run.skip_special(value, name)
    if id(value.attrs) in run.lost or type(value.attrs) is Partial:
        if type(found) not in (Function, Descriptor):
            return PERHAPS_MISSING
    elif name == "__class__" and value.cls:
        return value.cls
    return MISSING if found is MISSING else _bind(run, found, value, value.cls)


def _of_super(run: Run, value: Super, name: str) -> Any:
    instance = value.instance
    cls = instance if type(instance) is Class else instance.cls
    if (found := class_attribute(run, cls, name, value.after)) is not MISSING:
        return found if name == "__new__" else _bind(run, found, instance, cls)
    if name in ("__init__", "__init_subclass__"):
        return NOTHING
    if name in _OF_OBJECT:
        return _OF_OBJECT[name] if name == "__new__" else Bound(_OF_OBJECT[name], (instance,))
    return MISSING


def _get_stored(run: Run, value: Any, name: Any) -> Any:
    if type(value) is not Object or type(name) is not str:
        return run.unknown(value)
    if (found := _stored(run, value, name)) is MISSING:
        raise raised(AttributeError, name)
    return run.unknown() if may_be_missing(found) else found


def _store(run: Run, owner: Any, name: Any, value: Any) -> None:
    """Set an attribute of an instance, without asking `__setattr__`."""
    if type(owner) is not Object or type(name) is not str or name in ("__dict__", "__class__"):
        run.unknown(owner, value)
        return
    found = class_attribute(run, owner.cls, name)
    if type(found) is Descriptor and found.kind == "property":
        if found.setter is None:
            run.skip_special(owner, name)
        noted = {} if run.places is None else owner.attrs
        before = dict(noted)
        call(run, found.setter or UNKNOWN, [owner, value], {})
        for key in [k for k, each in noted.items() if each is not before.get(k, MISSING)]:
            run.note_place(owner.attrs, key)  # The value was written here, not in the setter.
    else:
        run.write(owner.attrs, name, value)


def _new(run: Run, cls: Any, /, *args: Any, **keywords: Any) -> Any:
    return Object(cls) if type(cls) is Class and not cls.opaque else run.unknown()


_OF_OBJECT = {
    "__getattribute__": Builtin(_get_stored),
    "__setattr__": Builtin(_store),
    "__new__": Builtin(_new),
}


def _of_class(run: Run, cls: Class, name: str) -> Any:
    if cls.members is not None and (name in cls.members or name == "__members__"):
        return cls.members[name] if name in cls.members else dict(cls.members)
    if name in ("__name__", "__bases__"):
        return cls.name if name == "__name__" else cls.bases or (object,)
    found = class_attribute(run, cls, name)
    if found is MISSING:
        return PERHAPS_MISSING if cls.opaque or cls.open or name.startswith("__") else MISSING
    if type(found) in SCALARS and cls.opaque and any(type(each) is Unknown for each in cls.mro):
        return UNKNOWN  # The base may make something else of it, as `enum.Flag` does.
    return found if type(found) is Function else _bind(run, found, MISSING, cls)


def _bind(run: Run, found: Any, instance: Any, cls: Any) -> Any:
    if type(found) is Unknown and instance is not MISSING:
        return run.unknown(instance)  # It may be a method, which can change the instance.
    if type(found) is Function:
        return Bound(found, (instance,))
    if type(found) is not Descriptor:
        return found
    if found.kind == "method":
        return found.function if instance is MISSING else Bound(found.function, (instance,))
    if found.kind == "property":
        return run.unknown() if instance is MISSING else call(run, found.function, [instance], {})
    return Bound(found.function, (cls,)) if found.kind == "classmethod" else found.function


def set_attribute(run: Run, owner: Any, name: str, value: Any) -> None:
    """Set an attribute, or with MISSING delete it."""
    kind = type(owner)
    if kind is Object and owner.cls is None and not name.startswith("_"):
        run.write(owner.attrs, name, value)
    elif kind is Object:
        setter = class_attribute(run, owner.cls, "__setattr__")
        if setter is MISSING or value is MISSING:
            _store(run, owner, name, value)
        else:
            call(run, setter, [owner, name, value], {})
    elif kind is Class:
        run.write(owner.attrs, name, value)
    elif kind is Unknown and f"{owner.name}.{name}" in run.externals:
        run.write(run.externals, f"{owner.name}.{name}", value)
    elif kind is ModuleName:
        raise GaveUp(f"it replaces {owner.name}.{name}")
    else:
        for each in owner.maybe if kind is Unknown and run.trusting else ():
            _store(run, each, name, UNKNOWN)
        run.unknown(value)


def call(run: Run, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    kind = type(function)
    if kind is Function:
        hook = run.hooks.get(function.name)
        if hook is not None:
            return hook(run, function, args, keywords)
        return invoke(run, function, args, keywords)
    if kind is Builtin:
        return _builtin(run, function.call, args, keywords)
    if kind is Descriptor and function.kind == "method":
        return call(run, function.function, args, keywords)
    if kind is Method:
        return call_method(run, function.owner, function.name, args, keywords)
    if kind is Bound:
        return call(run, function.function, [*function.args, *args], function.keywords | keywords)
    if kind is Class:
        hook = run.hooks.get(function.name)
        return (hook or instantiate)(run, function, args, keywords)
    if kind is type:
        if issubclass(function, BaseException):
            return Object(function, {"args": tuple(args)})
        if convert := run.modules.constructors.get(function):
            return _builtin(run, convert, args, keywords)
    elif kind is Alias:
        return call(run, function.origin, args, keywords)
    elif kind is Object and type(function.cls) is Class:
        if (method := class_attribute(run, function.cls, "__call__")) is not MISSING:
            return call(run, method, [function, *args], keywords)
        run.skip(function.cls.name)
    elif kind is Unknown and run.modules.is_harmless(function.name):
        run.unknown()
        return function  # What it returns is harmless to call too.
    if not run.trusting:
        skip_callbacks(run, args, keywords)
    else:  # A namespace is handed over to be changed more often than an instance is.
        run.hand_over(*(each for each in args if type(each) is Object and each.cls is None))
    return run.unknown(function, *args, *keywords.values())


def _builtin(run: Run, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        result = function(run, *args, **keywords)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        result = run.unknown(*args, *keywords.values())  # It takes no such arguments here.
    if result is UNKNOWN and function in run.modules.with_callbacks:
        skip_callbacks(run, args, keywords)
    return result


def invoke(
    run: Run, function: Function, args: list[Any], keywords: dict[str, Any], *, used: bool = True
) -> Any:
    """Follow a function's own code, whether or not it has a hook.

    One of several results is unknown, and so they are all lost, unless it is not `used`.
    """
    # A function that walks an unknown value calls itself in every branch, at every depth.
    again = run.uncertain and run.site in run.callers
    may_be_endless = again and (run.trusting or Unknown in map(type, args))
    if may_be_endless or len(run.callers) >= limits.PYTHON_CALL_DEPTH:
        run.skip(function.name)
        return run.unknown(function, *args, *keywords.values())
    outer = function.outer
    frame = Frame(run, outer.module, bind_parameters(function, args, keywords), outer)
    if outer.position is not None and not outer.inline:
        frame.outer = None
    frame.function = function
    run.callers.append(run.site)
    try:
        ending = function.body(frame)
    finally:
        run.site = run.callers.pop()
        frame.ended = True
    if ending is None or not used:
        return None
    results = [*frame.results, None] if ending & NEXT else frame.results
    return results[0] if len(results) == 1 else run.join(results)


def instantiate(run: Run, cls: Class, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Follow a class's own constructor, whether or not it has a hook."""
    if cls.members is not None and len(args) == 1:
        return _member(run, cls, args[0])
    if cls.opaque or cls.members is not None:
        run.skip(cls.name)
        return run.unknown(*args, *keywords.values())
    new = class_attribute(run, cls, "__new__")
    new = new.function if type(new) is Descriptor else new
    instance = Object(cls) if new is MISSING else call(run, new, [cls, *args], keywords)
    if (is_own := is_instance(instance, cls)) is not True:
        if is_own is None and class_attribute(run, cls, "__init__") is not MISSING:
            run.skip(cls.name)
        return instance
    if BaseException in cls.mro:
        instance.attrs["args"] = tuple(args)
    if (init := class_attribute(run, instance.cls, "__init__")) is not MISSING:
        call(run, init, [instance, *args], keywords)
    return instance


def _member(run: Run, cls: Class, value: Any) -> Any:
    for member in (cls.members or {}).values():
        if member is value or (same := equal(run, member.value, value)):
            return member
        if same is None:
            return run.unknown()
    if class_attribute(run, cls, "_missing_") is not MISSING:
        return run.unknown()
    raise raised(ValueError, f"{value!r:.60} is not a valid {cls.name}")


def type_of(value: Any) -> Any:
    kind = type(value)
    if kind in DATA:
        return dict if kind is Partial else kind
    if kind in (Object, Member):
        return value.cls or UNKNOWN
    if kind is Symbol:
        return value.kind or UNKNOWN
    if kind in (Function, Bound):
        return FunctionType if kind is Function else partial if value.is_partial else MethodType
    return type if kind is type or (kind is Class and value.members is None) else UNKNOWN


def is_subclass(kind: Any, wanted: Any) -> bool | None:
    if type(wanted) in (tuple, Alias):
        options = wanted if type(wanted) is tuple else wanted.args
        answers = [is_subclass(kind, each) for each in options]
        return True if True in answers else None if None in answers else False
    if kind is wanted and type(kind) is not Unknown:
        return True
    if type(kind) not in (type, Class, Symbol) or type(wanted) not in (type, Class, Symbol):
        return None
    chain = kind.mro if type(kind) is Class else kind.__mro__ if type(kind) is type else ()
    if wanted is object or any(each is wanted for each in chain):
        return True
    if type(wanted) is Class and "_is_runtime_protocol" in wanted.attrs:
        return None
    unread = type(kind) is Class and (kind.opaque or (kind.open and type(wanted) is Symbol))
    return None if unread else False


def is_instance(value: Any, wanted: Any) -> bool | None:
    if wanted is type and type(value) in (type, Class, Alias):
        return type(value) is not Alias
    if type(value) is Builtin and type(wanted) is type and wanted in DATA:
        return False
    return is_subclass(type_of(value), wanted)

"""What the reader computes with, besides Python's own numbers, texts and containers."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from specgen.python.state import Frame, Run

SCALARS = frozenset([int, float, str, bool, bytes, type(None)])
MISSING: Any = object()
"""Stands for a variable, an attribute or a key that is not there."""


class Unknown:
    """A value that cannot be known, and the little that is known of it."""

    __slots__ = ("maybe", "name", "not_none", "text", "truth")

    def __init__(
        self,
        name: str = "",
        *,
        truth: bool | None = None,
        not_none: bool = False,
        maybe: tuple[Any, ...] = (),
        text: str = "",
    ) -> None:
        self.name = name
        """The dotted name, if it comes from a package that is not read."""
        self.truth = truth
        self.not_none = not_none
        self.maybe = maybe
        """The values that it may have. MISSING among them means that it may not exist."""
        self.text = text
        """For a text with unknown parts: how to show it."""


UNKNOWN = Unknown()
SOMETHING = Unknown(not_none=True)
PERHAPS_MISSING = Unknown(maybe=(MISSING, UNKNOWN))


def may_be_missing(value: Any) -> bool:
    return type(value) is Unknown and id(MISSING) in map(id, value.maybe)


class Symbol:
    """A constant from a package that is not read, such as a dtype. It equals only itself."""

    __slots__ = ("kind", "name")

    def __init__(self, name: str, kind: Symbol | None = None) -> None:
        self.name, self.kind = name, kind


class Partial(dict[Any, Any]):
    """A mapping of which only some keys are known, such as an environment."""


class View(NamedTuple):
    """An iterator or a view of a dictionary. An iterator is unknown after its first use."""

    items: list[Any]
    of: tuple[dict[Any, Any], str] | None = None
    """The dictionary, and `keys`, `values` or `items`. A view shows later changes too."""


class Alias(NamedTuple):
    """A type with arguments, such as `list[int]`."""

    origin: Any
    args: tuple[Any, ...]


class Builtin:
    """A function of specgen's own. It gets the Run, then the arguments of the call."""

    __slots__ = ("call",)

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call


NOTHING = Builtin(lambda run, /, *args, **keywords: None)
"""A function that only prints or logs."""


class Function:
    __slots__ = ("body", "defaults", "name", "names", "node", "outer", "owner", "plain", "wrapped")

    def __init__(
        self,
        node: ast.FunctionDef | ast.Lambda,
        body: Callable[[Frame], int | None],
        outer: Frame,
        defaults: dict[str, Any],
    ) -> None:
        self.node, self.body, self.outer, self.defaults = node, body, outer, defaults
        self.name: str = getattr(node, "name", "<lambda>")
        self.names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        self.plain = not (node.args.vararg or node.args.kwarg or node.args.kwonlyargs)
        self.owner: Class | None = None
        self.wrapped: Any = None
        """The function whose signature it shows as its own."""


class Bound(NamedTuple):
    """A method, or a partial call: a function with its first arguments."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any] = {}  # noqa: RUF012
    is_partial: bool = False


class Method(NamedTuple):
    """A method of a number, a text or a container."""

    owner: Any
    name: str


class Descriptor(NamedTuple):
    kind: str
    """property, staticmethod or classmethod; or method, for a stand-in that takes the instance."""
    function: Any
    setter: Any = None


class Field:
    """A field of a dataclass. Its type is worked out only when it is asked for."""

    __slots__ = ("annotation", "attrs", "name")

    def __init__(self, attrs: dict[str, Any]) -> None:
        self.attrs, self.name = attrs, ""
        self.annotation: Callable[[Run], Any] | None = None


class Class:
    def __init__(self, name: str, bases: Sequence[Any], attrs: dict[str, Any]) -> None:
        self.name, self.bases, self.attrs = name, tuple(bases), attrs
        chain = [each for base in bases for each in (base.mro if type(base) is Class else [base])]
        self.mro: list[Any] = [self, *reversed(dict.fromkeys(reversed(chain)))]
        self.module = ""
        self.opaque = False
        """Whether it has a base or a method that changes what its instances do in unknown ways."""
        self.open: bool = any(type(base) is Class and base.open for base in bases)
        """Whether a base that is not read gives it further attributes, and changes nothing else."""
        self.lacks: set[str] = {n for base in bases if type(base) is Class for n in base.lacks}
        """The attributes that such a base is known not to give."""
        self.annotations: dict[str, Callable[[Run], Any]] = {}
        self.fields: dict[str, Field] | None = None
        self.members: dict[str, Any] | None = None
        """Set for an enum."""


class Object:
    """An instance of a class that was read, or with no class a plain namespace."""

    __slots__ = ("attrs", "cls")

    def __init__(self, cls: Any = None, attrs: dict[str, Any] | None = None) -> None:
        self.cls = cls
        self.attrs: dict[str, Any] = {} if attrs is None else attrs


class Member:
    """A member of an enum. If the enum derives from str or int, it equals its value."""

    __slots__ = ("cls", "mixed", "name", "value")

    def __init__(self, cls: Class, name: str, value: Any) -> None:
        self.cls, self.name, self.value = cls, name, value
        self.mixed = str in cls.mro or int in cls.mro

    def __eq__(self, other: object) -> bool:
        return self is other or (self.mixed and bool(self.value == other))

    def __hash__(self) -> int:
        return hash(self.value) if self.mixed else id(self)


class Super(NamedTuple):
    after: Class
    instance: Any


class ModuleName(NamedTuple):
    """A module of a package that is read."""

    name: str


class Site:
    """A statement, and the conditions of the `if` statements around it."""

    __slots__ = ("flows", "function", "guards", "node", "path")

    def __init__(self, path: str, function: str, node: ast.stmt, guards: tuple[ast.expr, ...]):
        self.path, self.function, self.node, self.guards = path, function, node, guards
        self.flows: dict[str, list[str]] | None = None


class Raised(Exception):
    """The source raises an exception."""

    def __init__(self, error: Object) -> None:
        self.error = error
        self.site: Site | None = None
        self.callers: tuple[Site | None, ...] = ()
        self.position = 0
        """How many assignments had been followed by then."""


def raised(kind: type[BaseException], *args: Any) -> Raised:
    return Raised(Object(kind, {"args": args}))


class GaveUp(Exception):
    """The source cannot be followed further. The message says why."""

"""Seeded random functions, in the kind of Python that argument checks are written in."""

import random

FIELDS = ("a", "b", "c", "d")
VALUES = (0, 1, 2, 3, 8, -1, None, True, False, "x", "y", "", 1.5)
PRELUDE = """\
import contextlib
import enum
import functools
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

LIMITS = {"x": 2, "y": 8}

class Mode(enum.Enum):
    x = 1
    y = 2

@dataclass
class Base:
    size: int = 1
    seen: list = field(default_factory=list)

    def __post_init__(self):
        self.seen.append(self.size)

@dataclass
class Config(Base):
    other: int = 2

    def __post_init__(self):
        super().__post_init__()
        assert self.size != self.other, "equal"

    @property
    def double(self):
        return self.size * 2

def push(target, value):
    if value:
        target.append(value)
        return target
    return []

def check(value):
    assert value != 2 and value != "x", "refused"
    return value

class Named(Protocol):
    pass

@dataclass
class Guarded(Named):
    size: int = 1

    def __setattr__(self, name, value):
        object.__setattr__(self, name, check(value))

@dataclass(frozen=True)
class Frozen:
    size: int = 1

class Proxy:
    def __init__(self, size):
        super(Proxy, self).__setattr__("inner", Config(size, other=3))

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __setattr__(self, name, value):
        setattr(self.inner, name, value)

class Limited:
    def __init_subclass__(cls, most=0, **options):
        super().__init_subclass__(**options)
        cls.most = most

    def __init__(self, size):
        assert size != self.most
        self.size = size

    def __call__(self, value):
        self.size = check(value)
        return self.size

class Small(Limited, most=8):
    pass

class Chosen:
    def __new__(cls, size):
        return Small(size) if size else super().__new__(cls)

    def __init__(self, size):
        assert size is not None
        self.size = size

# The reader does not follow all that comes below, and must say so.
REGISTRY = {}

def register(function):
    REGISTRY[function.__name__] = function
    return function

@register
def registered(value):
    return check(value)

@functools.singledispatch
def dispatched(value):
    return check(value)

def generated(value):
    if value:
        yield 0
    yield check(value)

@contextlib.contextmanager
def managed(value):
    yield check(value)

class Meta(type):
    pass

class Made(metaclass=Meta):
    def __init__(self, size):
        self.size = check(size)

class Row(NamedTuple):
    size: int

    def checked(self):
        return check(self.size)

class Operand:
    def __init__(self, size):
        self.size = size

    def __add__(self, other):
        return check(self.size)

    def __bool__(self):
        return bool(check(self.size))

    def __iter__(self):
        return iter([check(self.size)])

    @functools.cached_property
    def cached(self):
        return check(self.size)

"""
_INSTANCES = (
    "Guarded($V)", "Frozen($V)", "Proxy($V)", "Small($V)", "Chosen($V)", "Config($V)",
    "replace(Config(), size=$V)", "replace(Frozen(), size=$V)",
)  # fmt: skip
_WITH_INSTANCES = (
    "o.size = $V", "i = o.size", "j = getattr(o, 'other', $V)", "i = Small(0)($V)",
    "assert o.size != $V", "assert isinstance(o, (Base, Limited)) or $C", "j = o.other",
)  # fmt: skip
_NOT_FOLLOWED = (
    "REGISTRY['registered']($V)", "dispatched($V)", "i = len(list(generated($V)))", "Made($V)",
    "with managed($V): pass", "Row($V).checked()", "Operand($V) + 1", "bool(Operand($V))",
    "list(Operand($V))", "Operand($V).cached", "list(map(check, [$V]))", "sorted([$V], key=check)",
    "functools.reduce(lambda a, b: check(b), [0, $V])",
)  # fmt: skip


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *options):
        """Fills in one of the templates. Each capital letter stands for a random part."""
        parts = {
            "$V": self.value,
            "$C": self.condition,
            "$L": lambda: self.random.choice(["p", "q"]),
            "$N": lambda: self.random.choice(["i", "j", *(f"args.{name}" for name in FIELDS)]),
            "$K": lambda: repr(self.random.choice(VALUES)),
            "$I": lambda: str(self.random.randrange(4)),
        }
        first, *rest = self.random.choice(options).split("$")
        return first + "".join(parts["$" + each[0]]() + each[1:] for each in rest)

    def value(self):
        if self.random.random() < 0.75:
            return self.pick("$N", "$N", "$I", "$K")
        return self.pick(
            "($V + $I)", "($V * $I)", "bool($V)",
            "($V % ($I + 1))", "($V or $V)", "($V and $V)", "len($L)",
            "($V if $C else $V)", "d.get($V, $V)", "LIMITS.get($V, 0)", "f'{$N}'", "len(d)",
            "getattr(args, 'e', $V)", "Config($V, other=$V).double", "max($I, len($L))",
            "len([k for k in $L[:] if k != $V])", "($L[-1] if $L else $V)",
            "(lambda k: k or $V)($V)", "next((k for k in $L[:] if k), $V)", "len(push($L, $V))",
            "Mode['x' if $C else 'y'].value", "(i := $V)", "'{}-{}'.format($V, $I)",
        )  # fmt: skip

    def condition(self):
        return self.pick(
            "$V", "not $V", "$V == $V", "$V != $V", "$N is None", "$N is not None", "$L",
            "$V not in ($K, $K)", "($C or $C)", "($C and $C)", "$I < len($L) <= $I", "$V in d",
            "isinstance($V, (int, float))", "any(k == $V for k in $L[:])", "hasattr(args, 'e')",
            "$L == [$V]", "$V in $L", "($V or 0) > 1",
        )  # fmt: skip

    def block(self, depth, looping=False):
        lines = [
            line
            for _ in range(self.random.randint(1, 3))
            for line in self.statement(depth, looping)
        ]
        return ["    " + line for line in lines]

    def statement(self, depth, looping):
        kind = self.random.randrange(10) if depth else 9
        if kind < 3:
            rest = ["else:", *self.block(depth - 1, looping)] if kind == 0 else []
            return [self.pick("if $C:"), *self.block(depth - 1, looping), *rest]
        if kind == 3:
            head = self.pick("for j in list($L):", "for j in range($I):", "for j in (1, $V):")
            rest = ["else:", *self.block(0, looping)] if self.random.random() < 0.2 else []
            return [head, *self.block(depth - 1, True), *rest]
        if kind == 4:
            head = self.pick("while n < 3 and $C:")
            return [head, "    n += 1", *self.block(depth - 1, True)]
        if kind == 5:
            tail = self.pick("except AssertionError:", "except Exception:", "finally:")
            return ["try:", *self.block(depth - 1, looping), tail, *self.block(0)]
        exits = ("if $C: break", "if $C: continue") if looping else ()
        return [
            self.pick(
                "i = $V", "j = $V", "args.a = $V", "args.b = $V", "args.e = $V", "i, j = $V, $V",
                "$L.append($V)", "$L = $L", "$L = [$V]", "$L = push($L, $V)", "$L += [$V]",
                "$L = $L if $C else $L", "d[$V] = $V", "d.pop($V, None)", "d.setdefault('x', $V)",
                "assert $C or $C", "if $C and $C: raise ValueError($V)", "if $C: return $V",
                "setattr(args, 'c' if $C else 'd', $V)", "d = {'x': $V, **d}", *exits,
            )
        ]  # fmt: skip

    def function(self, name):
        start = "    i, j, n, p, q, d = 0, 1, 0, [], [1], {}"
        body = [line for _ in range(2) for line in self.block(3)]
        end = self.pick("    assert $C", "    pass")
        result = "    return (i, j, p, q, d, args.a, args.b, args.c)"
        return "\n".join([f"def {name}(args):", start, *body, end, result, ""])

    def function_with_classes(self, name):
        """Each is short, so that one skipped call does not excuse all that follows."""
        lines = ["i, j, p, q, d = 0, 1, [], [1], {}", "o = " + self.pick(*_INSTANCES)]
        lines += [self.pick(*_WITH_INSTANCES) for _ in range(self.random.randrange(3))]
        lines += [self.pick(*_NOT_FOLLOWED)] if self.random.random() < 0.5 else []
        body = "".join(f"    {line}\n" for line in [*lines, "return (i, j, o.size)"])
        return f"def {name}(args):\n{body}"

"""What the searches for other layouts share: repairs, `layout --suggest` and hints about memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import log2
from typing import NamedTuple

from specgen.core import limits
from specgen.core.wording import plural
from specgen.frameworks.megatron.arguments import CP, EP, ETP, FIRST, LAST, PP, TP, Arguments
from specgen.frameworks.megatron.evaluate import failures
from specgen.frameworks.megatron.rule_dsl import RuleCheck
from specgen.frameworks.megatron.sizes import SHORT_NAMES

GRID = (TP, PP, CP, EP, ETP)
_NAMES = {**SHORT_NAMES, FIRST: "first stage", LAST: "last stage"}


class Adjustment(NamedTuple):
    """Other values for some flags, or another number of GPUs."""

    flags: Mapping[str, object] = {}
    world: int | None = None
    words: tuple[str, ...] = ()
    """How people say each part of it."""

    def apply(self, args: Arguments) -> Arguments:
        return args.changed(self.flags, self.world)

    def also(self, other: Adjustment) -> Adjustment:
        flags = {**self.flags, **other.flags}
        return Adjustment(flags, other.world or self.world, self.words + other.words)

    @property
    def text(self) -> str:
        return " and ".join(filter(None, (", ".join(self.words[:-1]), *self.words[-1:])))


def with_sizes(sizes: Mapping[str, int]) -> Adjustment:
    return Adjustment(sizes, None, tuple(f"{_NAMES[flag]} {size}" for flag, size in sizes.items()))


def with_world(args: Arguments, world: int) -> Adjustment:
    per_node = args.launch.world.per_node
    words = plural(world // per_node, "node") if per_node else plural(world, "GPU")
    return Adjustment({}, world, (words,))


def passing_checks(args: Arguments, checks: Sequence[RuleCheck]) -> list[RuleCheck]:
    """Return the checks that pass now, which no change may break."""
    failing = {each.check for each in failures(args, checks)}
    return [check for check in checks if check not in failing]


def dense_grids(world: int) -> Iterator[tuple[int, int, int]]:
    """Yield each TP, PP and CP that divides `world`, in rising order."""
    for tp in divisors(world):
        for pp in divisors(world // tp):
            yield from ((tp, pp, cp) for cp in divisors(world // tp // pp))


def divisors(number: int) -> list[int]:
    return [size for size in range(1, min(number, limits.SUGGESTED_SIZE) + 1) if number % size == 0]


def distance(one: Sequence[int], other: Sequence[int]) -> tuple[float, int]:
    """Count the doublings and halvings between two layouts, then the sizes that differ."""
    steps = [abs(log2(a / b)) for a, b in zip(one, other, strict=True) if a != b]
    return round(sum(steps), 6), len(steps)

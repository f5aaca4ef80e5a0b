"""What a launch needs of its cluster and of its cards, whatever its framework."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.model_shape import Shape


class Demand(NamedTuple):
    """The GPUs of all roles together."""

    gpus: Size
    per_node: int | None = None
    """How many of them must be on one node."""
    certain: bool = True
    """False if parts that were not counted may take more."""


def gpus_of(world: World) -> Size:
    if world.size is None:
        raise UnknownSize(world.origin)
    return Size(world.size, (Note(f"{plural(world.size, 'GPU')} = {world.origin}", world.span),))


class Floor(NamedTuple):
    """The tensors that one role certainly holds on each GPU, where Megatron does not run it."""

    shape: Shape
    ranks: Size
    """How many GPUs share one copy of them."""
    parts: tuple[tuple[str, int], ...]
    """Each kind of tensor, with its bytes for one parameter."""
    left_out: str
    share: float = 1.0
    """The part of the card that the role may take."""
    notes: tuple[Note, ...] = ()


Floors = dict[str, Callable[[], Floor]]
"""By the name of a role. Each raises UnknownSize where something may lower the bound."""

"""Where a pipeline puts a model's layers."""

from __future__ import annotations

from specgen.frameworks.megatron.arguments import ACCOUNTING, FIRST, LAST
from specgen.frameworks.megatron.sizes import Sizes


def stage_layers(m: Sizes) -> list[int] | None:
    """The layers on each pipeline rank, if they divide."""
    pp = int(m.pp)
    if pp > 4096:
        return None
    stated = [stage.count("t") for stage in m.layout] if m.layout else None
    if m.hybrid_segments and len(m.hybrid_segments) > 1:
        stated = list(map(len, m.hybrid_segments))
    if stated:
        return None if len(stated) % pp else [sum(stated[rank::pp]) for rank in range(pp)]
    first, last = ([] if m[flag] is None else [m[flag]] for flag in (FIRST, LAST))
    others, rest = pp - len(first + last), m.split_layers - sum(first + last)
    if others < 0 or rest < 0 or (rest % others if others else rest):
        return None
    counts = first + [rest // max(others, 1)] * others + last
    for end, flag in zip((0, -1), ACCOUNTING, strict=True):
        counts[end] -= bool(m[flag])
    return counts

"""The checks of batches, engines and heads that frameworks share."""

from __future__ import annotations

from math import gcd

from specgen.core.sizes import Size
from specgen.core.wording import listing
from specgen.frameworks.checks import Violations, divisors, multiples_near, violation
from specgen.frameworks.model_shape import Shape


def divides(size: Size, named: str, total: Size, of: str) -> Violations:
    """Check that a size divides a total, such as an engine its GPUs. Each comes with its words."""
    if total % size:
        hint = f"choose from {divisors(total)}"
        yield violation(f"{named} does not divide {of}", size, total, hint=hint)


def batch_divides(
    batch: Size, named: str, unit: Size, of: str, samples: Size | None = None
) -> Violations:
    """Check that a batch, times the `samples` of each prompt, is a multiple of `unit`."""
    each = samples or Size(1)
    if (total := batch * each) % unit:
        size = f"{batch} prompts x {samples} samples = {total}" if samples else batch
        message = f"{named} {size} is not a multiple of {of}".lstrip()
        near = multiples_near(batch, unit // gcd(unit, each))
        yield violation(message, batch, each, unit, hint=f"a batch of {near} fits")


def heads_split(shape: Shape, ranks: Size, named: str) -> Violations:
    """Check that the heads split over ranks that may each hold a copy of a key-value head."""
    heads = shape.size("num_attention_heads")
    groups = shape.optional("num_key_value_heads") or heads
    if heads % ranks:
        sizes = range(1, max(min(ranks, 1024), 16) + 1)
        fitting = (n for n in sizes if not heads % n and not (groups % n and n % groups))
        message = f"{heads} attention heads cannot be split over {named}"
        yield violation(message, ranks, heads, hint=f"choose from {listing(fitting)}")
    elif groups % ranks and ranks % groups:
        message = f"neither of {groups} key-value heads and {named} divides the other"
        yield violation(message, ranks, groups)

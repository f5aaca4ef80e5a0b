"""The checks of batches, engines and heads that frameworks share. Each reports under `rule`."""

from __future__ import annotations

from math import gcd

from specgen.core.diagnostics import Span
from specgen.core.registry import Rule
from specgen.core.sizes import Size
from specgen.core.wording import listing
from specgen.frameworks.checks import Found, divisors, multiples_near, report
from specgen.frameworks.model_shape import Shape


def divides(rule: Rule, launch: Span, size: Size, named: str, total: Size, of: str) -> Found:
    """Check that a size divides a total, such as an engine its GPUs. Each comes with its words."""
    if total % size:
        hint = f"choose from {divisors(total)}"
        yield report(rule, launch, f"{named} does not divide {of}", size, total, hint=hint)


def batch_divides(
    rule: Rule,
    launch: Span,
    batch: Size,
    named: str,
    unit: Size,
    of: str,
    samples: Size | None = None,
) -> Found:
    """Check that a batch, times the `samples` of each prompt, is a multiple of `unit`."""
    each = samples or Size(1)
    if (total := batch * each) % unit:
        size = f"{batch} prompts x {samples} samples = {total}" if samples else batch
        message = f"{named} {size} is not a multiple of {of}".lstrip()
        near = multiples_near(batch, unit // gcd(unit, each))
        yield report(rule, launch, message, batch, each, unit, hint=f"a batch of {near} fits")


def heads_split(rule: Rule, launch: Span, shape: Shape, ranks: Size, named: str) -> Found:
    """Check that the heads split over ranks that may each hold a copy of a key-value head."""
    heads = shape.size("num_attention_heads")
    groups = shape.optional("num_key_value_heads") or heads
    if heads % ranks:
        sizes = range(1, max(min(ranks, 1024), 16) + 1)
        fitting = (n for n in sizes if not heads % n and not (groups % n and n % groups))
        message = f"{heads} attention heads cannot be split over {named}"
        yield report(rule, launch, message, ranks, heads, hint=f"choose from {listing(fitting)}")
    elif groups % ranks and ranks % groups:
        message = f"neither of {groups} key-value heads and {named} divides the other"
        yield report(rule, launch, message, ranks, groups)

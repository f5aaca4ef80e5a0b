"""Lower bounds on the memory of rollout engines, and of roles that train with FSDP."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked
from specgen.core.sizes import Size, UnknownSize
from specgen.core.values import Setting, World
from specgen.core.wording import listing, plural
from specgen.frameworks.aspects import Aspect
from specgen.frameworks.cards import LARGEST, Card, gib
from specgen.frameworks.config.config import Config
from specgen.frameworks.framework import Context, Launch, per_context
from specgen.frameworks.megatron.arguments import Arguments
from specgen.frameworks.megatron.installed import own_release
from specgen.frameworks.megatron.translate import role_launch
from specgen.frameworks.memory.estimate import estimate
from specgen.frameworks.memory.rules import MEMORY_ESTIMATE, OUT_OF_MEMORY
from specgen.frameworks.model_shape import Shape
from specgen.frameworks.needs import Floor, Floors

# Models of these types are published with quantised weights, and the table of shapes omits that.
_OFTEN_QUANTISED = ("deepseek_v3", "kimi_k2", "gpt_oss", "minimax_m2")
_QUANTISED_NAME = re.compile(r"(?i)fp[48]|int[48]|awq|gptq|gguf|w[48]a\d|[48]-?bit")
_ENGINE_SAVINGS = re.compile(
    r"quant|offload|torchao|fp[48]|kv.cache.memory|override|parallel|[tpe]p.size|utilization"
    r"|mem.fraction|model.path|\.model$|\.config$"
)


class MemoryBound(NamedTuple):
    floor: Floor
    parameters: int

    @property
    def size(self) -> int:
        return self.parameters * sum(size for _, size in self.floor.parts) // self.floor.ranks

    @property
    def what(self) -> str:
        *first, last = (name for name, _ in self.floor.parts)
        return f"{', '.join(first)} and {last}" if first else last

    def room(self, card: Card) -> str:
        if self.floor.share == 1:
            return f"{card.name} has {gib(card.size)} GiB"
        share = self.floor.share
        return f"it may take {share:g} of {card.name}, or {gib(share * card.size)} GiB"


def engine_floor(
    config: Config,
    shape: Shape,
    model: str,
    ranks: Size,
    share: str | None,
    options: Iterable[str],
) -> Floor:
    """Return the weights of a vLLM or SGLang engine, which must fit into its share of the card.

    `model` is the model's path, and `share` the key of that share. `options` are the keys that the
    engine gets besides. They are judged by their words, so that a later release's are caught too.
    """
    if saving := [key for key in options if _ENGINE_SAVINGS.search(key) and config.may_be_on(key)]:
        raise UnknownSize(f"{listing(saving, 3)} may change what the engine holds")
    _require_unquantised(shape, model)
    floor = Floor(shape, ranks, (("weights", 2),), "its KV cache and activations")
    if share and re.fullmatch(r"0?\.\d*[1-9]\d*", text := config.text(share) or ""):
        return floor._replace(share=float(text), notes=(config.note(share),))
    return floor


def fsdp_floor(shape: Shape, model: str, ranks: Size, width: int, trained: str) -> Floor:
    """Return the sharded state of a model whose parameters take `width` bytes.

    `trained` is "adam", "lora", or the name of another optimizer. Gradients and Adam's two moments
    have the parameters' type.
    """
    _require_unquantised(shape, model)
    parts = (("weights", width), ("gradients", width), ("optimizer state", 2 * width))
    left_out = "activations and gathered layers"
    if trained == "adam":
        return Floor(shape, ranks, parts, left_out)
    if trained == "lora":
        return Floor(shape, ranks, parts[:1], f"the adapters, {left_out}")
    return Floor(shape, ranks, parts[:1], f"the gradients, the state of {trained}, {left_out}")


def without_output_layer(shape: Shape) -> Shape:
    """Return the shape of a critic or a reward model, which gives one number for a token."""
    return shape.overridden({"tie_word_embeddings": Setting(("true",), Span(""))})


def _require_unquantised(shape: Shape, model: str) -> None:
    usual = bool(shape.table) and shape.model_type in _OFTEN_QUANTISED
    named = _QUANTISED_NAME.search(model.rstrip("/").rpartition("/")[2])
    if usual or named or "quantization_config" in shape.fields:
        raise UnknownSize("the model's weights may be quantised")


def _bound(floor: Floor, context: Context) -> MemoryBound:
    shape = floor.shape
    if shape.missing:
        raise UnknownSize(shape.missing)
    fields = tuple((name, each.words, each.unknown) for name, each in shape.fields.items())
    return MemoryBound(floor, _parameters(context, shape.model_type, fields))


@per_context
def _parameters(
    context: Context, model_type: str, fields: tuple[tuple[str, tuple[str, ...], str], ...]
) -> int:
    """Count the parameters that the model certainly has, as Megatron would build it on one GPU."""
    span = Span("")
    shape = Shape({name: Setting(words, span, why) for name, words, why in fields}, "", model_type)
    norm = {"--normalization": Setting(("RMSNorm",), span)}  # Megatron's default has a bias too.
    launch = role_launch(span, World(1, "one GPU"), shape, norm, [])
    found = estimate(Arguments(launch, own_release(context).release))
    if found.savings:
        raise UnknownSize(f"the count of parameters leaves out {listing(found.savings, 3)}")
    return sum(found.stages[0].certain)


def check_floors(launch: Launch, floors: Floors) -> Iterator[Finding]:
    """Compare each role's bound with the card, or else with the largest card."""
    card, path, coverage = launch.card, launch.command.span.path, launch.coverage
    for role, find in floors.items():
        try:
            bound = _bound(find(), launch.context)
        except UnknownSize as why:
            found: Finding = Unchecked(OUT_OF_MEMORY.id, path, f"for the {role}, {why}")
        else:
            reason = f"the {role} has only a lower bound, without {bound.floor.left_out}"
            found = Unchecked(MEMORY_ESTIMATE.id, path, reason)
            if bound.size > bound.floor.share * (card or LARGEST).size:
                found = _too_large(role, bound, card or LARGEST, launch)
        if card or isinstance(found, Diagnostic):
            coverage.claim(Aspect.MEMORY)
            yield found
        else:
            coverage.skip(Aspect.MEMORY, "the size of the card is not known (give --gpu-memory)")


def _too_large(role: str, bound: MemoryBound, card: Card, launch: Launch) -> Diagnostic:
    floor = bound.floor
    width = " + ".join(str(size) for _, size in floor.parts)
    width = f"({width})" if len(floor.parts) > 1 else width
    arithmetic = f"{bound.parameters:,} parameters x {width} bytes / {plural(floor.ranks, 'GPU')}"
    notes = (*floor.ranks.notes, *floor.notes, *filter(None, [floor.shape.table]))
    fewest = -(-bound.size * floor.ranks // int(floor.share * card.size or 1))
    return OUT_OF_MEMORY.at(
        next((note.span for note in notes if note.span), launch.command.span),
        f"the {bound.what} of the {role} need {gib(bound.size)} GiB on each GPU, "
        f"and {bound.room(card)}",
        Note(f"{gib(bound.size)} GiB = {arithmetic}"),
        *dict.fromkeys(notes),
        card.note,
        hint=f"split them over at least {fewest} GPUs"
        + (", or raise the share" if floor.share < 1 and bound.size < card.size else ""),
        facts=(role, bound.size, card.size),
    )


def floor_rows(launch: Launch) -> dict[str, str]:
    """Describe the bound of each role in one line, for `specgen layout`."""
    rows = {}
    for role, find in launch.floors().items():
        try:
            bound = _bound(find(), launch.context)
        except UnknownSize as why:
            rows[role] = f"not estimated: {why}"
            continue
        room = f"; {bound.room(launch.card)}" if launch.card else ""
        rows[role] = f"at least {gib(bound.size)} GiB of {bound.what} on each GPU{room}"
    return rows

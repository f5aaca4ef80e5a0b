"""Reads the shape of a model, and its division into pipeline stages, from Megatron's flags."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

from specgen.core import limits
from specgen.core.sizes import UnknownSize
from specgen.frameworks.megatron.arguments import ACCOUNTING, AlreadyReported
from specgen.frameworks.megatron.sizes import Sizes, stage_layers
from specgen.frameworks.memory.workload import (
    ATTENTION,
    DELTA_NET,
    LATENT_ATTENTION,
    MAMBA,
    MLP,
    MOE,
    Attention,
    DeltaNet,
    Experts,
    LatentAttention,
    Mamba,
    Model,
    ModelChunk,
)

HYBRID_SPECS = ("mamba_stack_spec", "hybrid_stack_spec")
_HYBRID_ENTRIES = ("pretrain_mamba.py", "pretrain_hybrid.py")
_OTHER_PIPELINES = (
    "--encoder-pipeline-model-parallel-size",
    "--pipeline-model-parallel-split-rank",
    "--standalone-embedding-stage",
)
_RATIOS = {ATTENTION: "--hybrid-attention-ratio", MLP: "--hybrid-mlp-ratio"}
SHAPING_FLAGS = (*_OTHER_PIPELINES, *_RATIOS.values(), "--hybrid-override-pattern")
"""Those that newer releases have dropped, or are about to."""
_SPARSE_ATTENTION = "D"  # latent attention with a small indexer, which is left out


def positive(m: Sizes, flag: str, default: int | None = None) -> int:
    """Read a size that must be above zero. `default` is for an absent flag."""
    value = m[flag]
    if value is None and (value := default) is None:
        raise UnknownSize(m.launch.model_unknown or f"{flag} is not given")
    if value < 1 and value != default:
        raise UnknownSize(f"{flag} is {value}")
    return int(value)


def spec_name(m: Sizes) -> str:
    return " ".join(m["--spec"] or ()).strip("[]").rpartition(" ")[2]


def has_encoder(m: Sizes) -> bool:
    if m.entry_name:
        return m.entry_name == "pretrain_t5.py"
    return bool(m["--decoder-seq-length"] and m["--decoder-num-layers"])


def read_model(m: Sizes) -> tuple[Model, tuple[ModelChunk, ...]]:
    for flag in _OTHER_PIPELINES:
        if m[flag]:
            raise UnknownSize(f"models with {flag} are not modelled")
    hidden, heads = positive(m, "--hidden-size"), positive(m, "--num-attention-heads")
    layers, mtp_layer, depths = _layers(m)
    kinds, bias = set("".join(layers) + mtp_layer), not m["--disable-bias-linear"]
    if stray := kinds - {ATTENTION, LATENT_ATTENTION, MAMBA, DELTA_NET, MLP, MOE}:
        raise UnknownSize(f"layers of the kind {min(stray)!r} are not modelled")
    ffn = positive(m, "--ffn-hidden-size", int(m.ffn))
    learned = m["--position-embedding-type"] == "learned_absolute" and not (
        m["--use-rotary-position-embeddings"] or m["--no-position-embedding"]
    )
    model = Model(
        hidden=hidden,
        ffn=ffn,
        gated=bool(m["--swiglu"] or m["--quick-geglu"]),
        bias=bias,
        norm_bias=m["--normalization"] == "LayerNorm",
        positions=positive(m, "--max-position-embeddings", 0) if learned else 0,
        tied=not m["--untie-embeddings-and-output-weights"],
        attention=Attention(
            heads,
            positive(m, "--num-query-groups", heads) if m["--group-query-attention"] else heads,
            positive(m, "--kv-channels", hidden // heads),
            gated=bool(m["--attention-output-gate"]),
            qk_norm=bool(m["--qk-layernorm"]),
            qkv_bias=bool(bias or m["--add-qkv-bias"]),
        ),
        latent=_latent(m) if LATENT_ATTENTION in kinds else None,
        experts=_experts(m, ffn) if MOE in kinds else None,
        mamba=_mamba(m, hidden) if MAMBA in kinds else None,
        delta_net=_delta_net(m) if DELTA_NET in kinds else None,
        mtp_layer=mtp_layer if depths else "",
        mtp_shared=bool(m["--mtp-use-repeated-layer"]),
    )
    return model, _chunks(m, layers, depths)


def _latent(m: Sizes) -> LatentAttention:
    flags = ("--kv-lora-rank", "--qk-head-dim", "--qk-pos-emb-head-dim", "--v-head-dim")
    kv_rank, qk_size, rope_size, v_size = (positive(m, flag) for flag in flags)
    replicated = m.release >= 14 and m["--transformer-impl"] == "transformer_engine"
    q_rank = positive(m, "--q-lora-rank", 0)
    return LatentAttention(q_rank, kv_rank, qk_size, rope_size, v_size, replicated)


def _experts(m: Sizes, ffn: int) -> Experts:
    count = positive(m, "--num-experts")
    if count % m.ep:
        raise AlreadyReported
    return Experts(
        count,
        positive(m, "--moe-router-topk"),
        positive(m, "--moe-ffn-hidden-size", ffn),
        positive(m, "--moe-shared-expert-intermediate-size", 0),
        positive(m, "--moe-latent-size", 0),
    )


def _mamba(m: Sizes, hidden: int) -> Mamba:
    """Read the Mamba sizes. The defaults are MambaMixer's, for releases without these flags."""
    size = positive(m, "--mamba-head-dim", 64)
    heads = positive(m, "--mamba-num-heads", 2 * hidden // size)
    groups, state = positive(m, "--mamba-num-groups", 8), positive(m, "--mamba-state-dim", 128)
    return Mamba(heads, size, groups, state)


def _delta_net(m: Sizes) -> DeltaNet:
    key_size, heads = positive(m, "--linear-key-head-dim"), positive(m, "--linear-num-value-heads")
    keys = key_size * positive(m, "--linear-num-key-heads")
    values = heads * positive(m, "--linear-value-head-dim")
    return DeltaNet(keys, values, heads, key_size, positive(m, "--linear-conv-kernel-dim"))


def _layers(m: Sizes) -> tuple[list[str], str, int]:
    """Return the layers, the layer of multi-token prediction, and its depths."""
    depths = positive(m, "--mtp-num-layers", 0)
    if m.launch.layout_only and not m.hybrid_flag:
        positive(m, "--num-layers")
    count = int(m.layers)
    if count < 1 or count + depths > limits.MEMORY_LAYERS:
        raise UnknownSize(f"memory is estimated for 1 to {limits.MEMORY_LAYERS:,} layers")
    if m.hybrid_flag:
        pattern = str(m[m.hybrid_flag]).replace(_SPARSE_ATTENTION, LATENT_ATTENTION)
        main, *mtp = pattern.replace("|", "").split("/")
        if len(main) != count:
            raise AlreadyReported
        mtp_layer = mtp[0] if mtp else m["--mtp-hybrid-override-pattern"] or ""
        return list(main), mtp_layer, (len(mtp) or depths) if mtp_layer else 0
    if m.entry_name in _HYBRID_ENTRIES or spec_name(m) in HYBRID_SPECS:
        return _by_ratios(m, count), "", 0
    attention = LATENT_ATTENTION if m["--multi-latent-attention"] else ATTENTION
    mixers, feeds = [attention] * count, [MLP] * count
    if m["--experimental-attention-variant"] not in (None, "dsa"):
        linear = _chosen(m["--linear-attention-freq"], count, first=1, on_beat=False)
        mixers = [DELTA_NET if each else attention for each in linear]
    if m["--num-experts"]:
        sparse = _chosen(m["--moe-layer-freq"] or 1, count, first=0, on_beat=True)
        feeds = [MOE if each else MLP for each in sparse]
    layers = [mixer + feed for mixer, feed in zip(mixers, feeds, strict=True)]
    if has_encoder(m):
        decoder = positive(m, "--decoder-num-layers", 0)
        if m.pp > 1 or decoder > limits.MEMORY_LAYERS:
            raise UnknownSize("this pipeline of an encoder and a decoder is not modelled")
        layers += [attention + layers[-1]] * decoder  # cross attention has the same matrices
    return layers, layers[-1], depths


def _chosen(frequency: Any, count: int, *, first: int, on_beat: bool) -> list[bool]:
    """Pick layers by a list of ones and zeros, or by N: those that N divides, or the rest."""
    if isinstance(frequency, int) and frequency > 0:
        return [(number % frequency == 0) == on_beat for number in range(first, first + count)]
    if not isinstance(frequency, list) or len(frequency) != count:
        raise AlreadyReported
    return list(map(bool, frequency))


def _by_ratios(m: Sizes, count: int) -> list[str]:
    """Spread attention layers evenly between the Mamba layers, then MLP layers among the rest."""
    layers = [MAMBA] * count
    for kind, flag in _RATIOS.items():
        free = [index for index, layer in enumerate(layers) if layer == MAMBA]
        ratio = m[flag] or 0
        if not 0 <= ratio <= 1 or (wanted := round(count * ratio)) > len(free):
            raise UnknownSize(f"{flag} is {ratio}")
        gaps = wanted + 1 if kind == ATTENTION else wanted
        for number in range(1, wanted + 1):
            layers[free[int(number * (len(free) - wanted) / gaps + 0.5) + number - 1]] = kind
    return layers


def _chunks(m: Sizes, layers: list[str], depths: int) -> tuple[ModelChunk, ...]:
    pp = int(m.pp)
    virtual = int(m.chunks or 1) if pp > 1 else 1
    if pp * virtual > limits.MEMORY_STAGES:
        raise UnknownSize(f"memory is estimated for up to {limits.MEMORY_STAGES} virtual stages")
    mtp = [0] * (pp * virtual - 1) + [depths]
    if pp == 1:
        counts = [len(layers)]
    elif m.layout:
        counts = [stage.count("t") for stage in m.layout]
        if any("m" in stage for stage in m.layout):
            mtp = [stage.count("m") if depths else 0 for stage in m.layout]
    elif m.hybrid_segments and len(m.hybrid_segments) > 1:
        counts = list(map(len, m.hybrid_segments))
    else:
        counts = _even_chunks(m, virtual)
    if sum(counts) != len(layers) or len(counts) != len(mtp) or min(counts) < 0:
        raise AlreadyReported
    spans = pairwise(accumulate(counts, initial=0))
    return tuple(
        ModelChunk(tuple(layers[start:end]), heads)
        for (start, end), heads in zip(spans, mtp, strict=True)
    )


def _even_chunks(m: Sizes, virtual: int) -> list[int]:
    """Split each rank's layers into equal chunks. The embedding and loss may count as layers."""
    if (ranks := stage_layers(m)) is None:
        raise AlreadyReported
    ends = [end for end, flag in zip((0, -1), ACCOUNTING, strict=True) if m[flag]]
    for end in ends:
        ranks[end] += 1
    counts = [count // virtual for count in ranks] * virtual
    for end in ends:
        counts[end] -= 1
    return counts

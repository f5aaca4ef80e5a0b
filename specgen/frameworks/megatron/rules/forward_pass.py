"""What stops Megatron's own layers, when they are built or in their first forward pass."""

from __future__ import annotations

from specgen.frameworks.megatron.arguments import MBS, PP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.model_flags import ACTIVATIONS, ROUTER
from specgen.frameworks.megatron.rules.scopes import (
    has_dense_mlp,
    has_expert_layer,
    layer_pattern,
    pretrains,
    trains_experts,
    trains_gpt,
)
from specgen.frameworks.megatron.sizes import Sizes

_LAYERS, _MOE = "core/transformer", "core/transformer/moe"
_NO_BIAS, _TOPK = "--disable-bias-linear", "--moe-router-topk"

ACTIVATIONS.later(
    lambda m: trains_gpt(m) and has_dense_mlp(m) and not m["--use-transformer-engine-op-fuser"],
    f"{_LAYERS}/mlp.py: Only support fusion of gelu and swiglu",
).needs("--quick-geglu", f"{_NO_BIAS} or --no-bias-gelu-fusion", since=15)

EXPERT_ACTIVATION = Family(
    "moe-activation",
    "The experts' fused activation takes neither GELU nor a bias.",
    fails=f"--num-experts 8 without:{_NO_BIAS}",
    passes=f"--num-experts 8 {_NO_BIAS}",
)


def _has_biased_experts(m: Sizes) -> bool:
    """Other kernels take the place of the fused activation with the last two flags."""
    ways_out = (_NO_BIAS, "--use-transformer-engine-op-fuser", "--moe-mlp-glu-interleave-size")
    return trains_experts(m) and not any(m[flag] for flag in ways_out)


@EXPERT_ACTIVATION.later(_has_biased_experts, f"{_LAYERS}/mlp.py: with per_token_scale").check(
    since=15, given="--num-experts"
)
def _activation(m: Sizes) -> Problems:
    """Experts with linear biases need `--no-bias-gelu-fusion` for GELU, which is the default. For
    SwiGLU they need `--no-bias-swiglu-fusion`, unless they are grouped."""
    if m["--swiglu"]:
        name, switch = "SwiGLU", "--no-bias-swiglu-fusion"
        fine = m["--moe-grouped-gemm"] or layer_pattern(m)
    else:
        name, switch = "GELU", "--no-bias-gelu-fusion"
        fine = m["--quick-geglu"] or m["--squared-relu"]
    if not fine and not m[switch]:
        message = f"experts cannot fuse a bias with {name}, and fail in the first forward pass"
        yield problem(message, "--num-experts", "--swiglu", hint=f"add {_NO_BIAS}, or {switch}")


_BALANCING, _GROUP_TOPK = "--moe-router-load-balancing-type", "--moe-router-group-topk"
ROUTER.later(trains_experts, f"{_MOE}/experts.py: `moe_apply_probs_on_input` only works")
ROUTER.needs("--moe-apply-probs-on-input", f"{_TOPK}=1", since=13)


def _routing(m: Sizes) -> str:
    """Several balancing types together route in the usual way."""
    types = m[_BALANCING]
    return " ".join(types) if isinstance(types, list) else str(types)


@ROUTER.later(trains_experts, f"{_MOE}/router.py: does not support aux loss").check(
    given=_BALANCING
)
def _sinkhorn(m: Sizes) -> Problems:
    """Sinkhorn routing takes no auxiliary loss."""
    flag = "--moe-aux-loss-coeff"
    if _routing(m) == "sinkhorn" and m[flag] not in (0, [0]):
        yield problem(f"sinkhorn routing needs {flag} 0", flag, _BALANCING)


@ROUTER.later(trains_experts, f"{_MOE}/router.py: does not support group-limited routing").check(
    since=19, given=_BALANCING
)
def _quantile(m: Sizes) -> Problems:
    """Quantile balancing excludes `--moe-router-fusion` and router groups. The experts divide the
    tokens that a rank routes, times top-k."""
    if _routing(m) != "quantile_balancing" or not m.experts:
        return
    for flag in ("--moe-router-fusion", "--moe-router-num-groups", _GROUP_TOPK):
        if m.args.given(flag):
            yield problem(f"quantile balancing excludes {flag}", flag, _BALANCING)
    tokens, topk = m.sequence * m.size(MBS), m.size(_TOPK)
    if tokens * topk % m.experts and not m["--sft"]:
        message = f"quantile balancing needs {m.experts} to divide {tokens} tokens x {topk}"
        yield problem(message, m.experts, topk, m.sequence, _BALANCING)


@ROUTER.later(trains_experts, f"{_MOE}/moe_utils.py: topk // group_topk").check(
    since=12, given=_GROUP_TOPK
)
def _picks_in_group(m: Sizes) -> Problems:
    """A router group has at least top-k / `--moe-router-group-topk` experts."""
    chosen, groups = m.optional(_GROUP_TOPK), m.optional("--moe-router-num-groups", "{} groups")
    if chosen and groups and m.experts and _routing(m) != "sinkhorn":
        topk, size = m.size(_TOPK), m.experts // groups
        if topk // chosen > size > 0 and not m["--moe-router-fusion"]:
            message = f"{topk} / {chosen} is more than a group has: {m.experts} / {groups} = {size}"
            yield problem(message, topk, chosen, groups, m.experts)


_SHARED = "--moe-shared-expert-intermediate-size"
EXPERT_LAYERS = (
    Family(
        "moe-layers",
        "The expert layers cannot be built or run.",
        fails="--num-experts 8 --moe-layer-freq 0",
        passes="--num-experts 8 --moe-layer-freq 1",
    )
    .later(trains_experts, f"{_MOE}/moe_layer.py: latent projection")
    .excludes(f"--moe-latent-size and {_SHARED}", "--moe-shared-expert-overlap", since=16)
)


@EXPERT_LAYERS.later(trains_gpt).check(since=10, given="--moe-layer-freq")
def _frequency(m: Sizes) -> Problems:
    """`--moe-layer-freq` is not 0."""
    if m.experts and m["--moe-layer-freq"] == 0:
        yield problem("--moe-layer-freq must be at least 1, not 0", "--moe-layer-freq")


@EXPERT_LAYERS.later(trains_experts).check(since=10, given=_SHARED)
def _shared_width(m: Sizes) -> Problems:
    """TP divides the shared expert's size."""
    if (width := m.optional(_SHARED, "shared expert size {}")) and width % m.tp:
        yield problem(f"{m.tp} does not divide {width}", width, m.tp)


@EXPERT_LAYERS.later(pretrains).check(since=16)
def _pattern_needs_experts(m: Sizes) -> Problems:
    """An E in a hybrid pattern needs `--num-experts`."""
    if "E" in (layer_pattern(m) or "") and not m.experts:
        yield problem("an E in the layer pattern needs --num-experts", m.hybrid_flag or "")


@EXPERT_LAYERS.later(pretrains, f"{_MOE}/moe_logging.py: at least one MoE layer").check(
    since=20, given="--num-experts"
)
def _experts_need_layer(m: Sizes) -> Problems:
    """`--num-experts` needs an expert layer, or Megatron fails when it logs the first step."""
    if m.experts and not has_expert_layer(m):
        causes = ("--num-experts", "--moe-layer-freq", m.hybrid_flag or "")
        yield problem(f"{m.experts} are given, but no layer has experts", *causes)


_MLA, _VARIANT = "--multi-latent-attention", "--experimental-attention-variant"
ATTENTION = (
    Family(
        "attention-options",
        "The attention layers do not support an option.",
        fails=f"{_MLA} --cache-mla-latents",
        passes=_MLA,
    )
    .later(trains_gpt, f"{_LAYERS}/multi_latent_attention.py: conflicts with training")
    .excludes(f"--cache-mla-latents and training and no {_VARIANT}", _MLA, since=14)
    .later(trains_gpt, "core/models/gpt/gpt_layer_specs.py: qk_l2_norm is not supported with MLA")
    .excludes("--qk-l2-norm", _MLA, since=13)
    .later(trains_gpt, "core/models/gpt/experimental_attention_variant_module_specs.py: only MLA")
    .needs(f"{_VARIANT}=dsa", _MLA, since=16)
    .needs(_VARIANT, "--transformer-impl=transformer_engine", since=16)
)


@ATTENTION.later(trains_gpt).check()
def _even_heads(m: Sizes) -> Problems:
    """RoPE over a whole head needs an even head size."""
    rope = m["--position-embedding-type"] == "rope" or m["--use-rotary-position-embeddings"]
    if not rope or m[_MLA] or m["--rotary-percent"] < 1 or m["--no-rope-freq"]:
        return
    if (size := m["--kv-channels"] or m.hidden // m.heads) % 2:
        message = f"RoPE needs an even head size, not {size}"
        yield problem(message, "--kv-channels", m.heads, m.hidden)


@ATTENTION.later(trains_gpt, f"{_LAYERS}/utils.py: window_attn_skip_freq[").check(
    since=15, given="--window-attn-skip-freq"
)
def _window_layers(m: Sizes) -> Problems:
    """With `--window-size`, `--window-attn-skip-freq` is not 0, and a list covers the layers."""
    flag = "--window-attn-skip-freq"
    if not m["--window-size"] or m[_VARIANT]:
        return
    if isinstance(value := m[flag], list) and len(value) < m.layers:
        yield problem(f"{flag} has {len(value)} entries for {m.layers}", flag, m.layers)
    elif value == 0:
        yield problem(f"{flag} must be at least 1, not 0", flag)


_DECODER = "--decoder-seq-length"
STAGE_SHAPES = Family(
    "decoder-seq-length",
    "The pipeline stages of a GPT or hybrid model would exchange tensors of the wrong length.",
    fails=f"{PP} 2 {_DECODER} 512",
    passes=f"{PP} 2 {_DECODER} 1024",
).later(
    lambda m: pretrains(m) if layer_pattern(m) else trains_gpt(m),
    "core/pipeline_parallel/schedules.py: effective_seq_length = decoder_seq_",
)


@STAGE_SHAPES.check(since=14, given=_DECODER)
def _stage_shapes(m: Sizes) -> Problems:
    """In a pipeline without virtual stages, `--decoder-seq-length` equals the sequence length."""
    if (length := m.optional(_DECODER)) and length != m.sequence and m.pp > 1 and not m.interleaved:
        yield problem(f"with {m.pp}, {length} must equal {m.sequence}", length, m.sequence, m.pp)


_FULL = "--recompute-granularity full --recompute-method uniform --recompute-num-layers"
_MTP = "--mtp-num-layers 1 --position-embedding-type rope"
Family(
    "mtp-recompute",
    "Multi-token prediction must be recomputed one layer at a time.",
    fails=f"{_MTP} {_FULL} 2",
    passes=f"{_MTP} {_FULL} 1",
).later(
    trains_gpt, f"{_LAYERS}/multi_token_prediction.py: recompute_num_layers must be 1 for MTP"
).needs(
    "--mtp-num-layers and full recomputation and --recompute-method=uniform",
    "--recompute-num-layers=1",
    since=14,
)

"""A recipe's values, as the launch that Megatron's layout rules and the memory estimate read."""

from __future__ import annotations

import re

from specgen.core.diagnostics import Span
from specgen.core.values import Setting, World
from specgen.frameworks.config.config import Config
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.megatron import translate
from specgen.frameworks.megatron.arguments import ACCOUNTING, CHUNKS, FIRST, GBS, LAST, LAYOUT, MBS
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.model_shape import Shape
from specgen.shell.bash.words import known

_MODEL = "model.hf_model_id"
_MTP, _LENGTH = "--mtp-num-layers", "--seq-length"
_PATTERN, _FUSED_LOSS = "model.hybrid_layer_pattern", "model.cross_entropy_loss_fusion"
_GROUP = "--microbatch-group-size-per-virtual-pipeline-stage"
_PACKED = "dataset.enable_offline_packing"
_VISION = re.compile(r"(?i)[-_]vl|omni")
_OF_MOST_MODELS = {
    "--position-embedding-type": ("rope",),
    "--normalization": ("RMSNorm",),
    **dict.fromkeys(("--attention-dropout", "--hidden-dropout"), ("0",)),
    "--no-create-attention-mask-in-dataloader": (),
}
"""Each also needs the least memory."""
_SHAPE = {
    "num_layers": "num_hidden_layers",
    "num_query_groups": "num_key_value_heads",
    "kv_channels": "head_dim",
    "ffn_hidden_size": "intermediate_size",
    "moe_ffn_hidden_size": "moe_intermediate_size",
    "num_moe_experts": "num_experts",
    "moe_router_topk": "num_experts_per_tok",
    **{name: name for name in ("hidden_size", "num_attention_heads", "vocab_size")},
}
"""The fields that replace a size of the model's config.json."""
_TRANSLATED = {
    **{flag: f"model.{name}" for name, flag in (translate.GRID | translate.PLACEMENT).items()},
    translate.SEQUENCE_PARALLEL: "model.sequence_parallel",
    translate.DISTRIBUTED_OPTIMIZER: "optimizer.use_distributed_optimizer",
    translate.PRECISION_AWARE: "optimizer.use_precision_aware_optimizer",
}
_OPTIONS = {
    MBS: "train.micro_batch_size",
    GBS: "train.global_batch_size",
    "--decrease-batch-size-if-needed": "train.decrease_batch_size_if_needed",
    _GROUP: "model.microbatch_group_size_per_vp_stage",
    _LENGTH: "model.seq_length",
    "--fp8-format": "mixed_precision.fp8",
    "--fp4-format": "mixed_precision.fp4",
    "--fp8-param-gather": "mixed_precision.fp8_param_gather",
    **{
        "--" + name.replace("_", "-"): f"model.{name}"
        for name in (
            *("mtp_num_layers", "recompute_granularity", "recompute_method"),
            *("recompute_num_layers", "recompute_modules", "moe_grouped_gemm"),
            *("cross_entropy_fusion_impl", "fine_grained_activation_offloading", "offload_modules"),
            *("moe_expert_capacity_factor", "moe_paged_stash"),
        )
    },
    **{
        "--" + name.replace("_", "-"): f"optimizer.{name}"
        for name in ("main_params_dtype", "exp_avg_dtype", "exp_avg_sq_dtype")
    },
}
"""Flags that take a key's value as it is."""
_DTYPES = {"torch.float32": "fp32", "torch.bfloat16": "bf16", "torch.float16": "fp16"}
_SAVINGS = {
    "LoRA": ("peft",),
    "offload": ("optimizer.optimizer_cpu_offload", "model.cpu_offloading"),
    "sharded weights": ("ddp.use_megatron_fsdp", "dist.use_megatron_fsdp", "dist.use_torch_fsdp2"),
    "frozen parameters": ("model.freeze_language_model",),
    "low-precision weights": ("mixed_precision.fp4_param_gather",),
}
_SPLIT = "model.dist_train.use_dist_train"
KEYS = (
    *(_MODEL, _SPLIT, "optimizer.optimizer", "ddp.use_distributed_optimizer", "dataset"),
    *("mixed_precision.grad_reduce_in_fp32", _PATTERN, _FUSED_LOSS, _PACKED),
    *(f"model.{name}" for name in _SHAPE),
    *(*_TRANSLATED.values(), *_OPTIONS.values()),
    *(key for keys in _SAVINGS.values() for key in keys),
)
"""All that this file reads of a config."""


def megatron_launch(config: Config, span: Span, world: World, context: Context) -> MegatronLaunch:
    if config.may_be_on(_SPLIT):
        world = World(None, "the vision and the language model each take some of the GPUs")
    args = _arguments(config, span)
    saved = [name for name, keys in _SAVINGS.items() if any(map(config.may_be_on, keys))]
    if config.get("optimizer.optimizer").text != "adam":
        saved.append("another optimizer")
    launch = translate.role_launch(span, world, _shape(config, span, context), args, saved)
    # Other frameworks drop these, but Megatron-Bridge hands them to Megatron Core as they are.
    kept = {flag: args[flag] for flag in ([_MTP] if LAYOUT in args else [CHUNKS]) if flag in args}
    further = ("interleaved-microbatches", *(["seq-sp"] if _LENGTH in args else []))
    return launch._replace(args={**launch.args, **kept}, further_rules=further)


def _arguments(config: Config, span: Span) -> dict[str, Setting]:
    args = {flag: Setting(words, span) for flag, words in _OF_MOST_MODELS.items()}
    args |= translate.translated(config, _TRANSLATED, span)
    args |= {flag: each for flag, key in _OPTIONS.items() if (each := _option(config, key, span))}
    if LAYOUT in args and args[LAYOUT].unknown:  # It may be unset, so nothing conflicts with it.
        args = {flag: each for flag, each in args.items() if flag not in (FIRST, LAST, *ACCOUNTING)}
    switches = {
        translate.DISTRIBUTED_OPTIMIZER: config.may_be_on("ddp.use_distributed_optimizer"),
        "--grad-reduce-in-bf16": config.get("mixed_precision.grad_reduce_in_fp32").text != "true",
        "--cross-entropy-loss-fusion": config.get(_FUSED_LOSS).text != "false",
        # The scripts that start a benchmark switch it on.
        translate.PRECISION_AWARE: "perf_recipes/" in span.path and "--fp8-format" not in args,
    }
    args |= {flag: Setting((), span) for flag, on in switches.items() if on}
    if not ("GPTDataset" in config.get("dataset").text or config.get(_PACKED).text == "true"):
        args.pop(_LENGTH, None)  # It is only the most that a sample may have.
    if "|" in (pattern := config.get(_PATTERN)).text or pattern.unknown:
        args["--num-layers"] = Setting((), pattern.span or span, f"{_PATTERN} places the layers")
    if _VISION.search(config.get(_MODEL).text) and translate.SEQUENCE_PARALLEL not in args:
        reason = "some vision models switch it on themselves"
        args[translate.SEQUENCE_PARALLEL] = Setting((), span, reason)
    return args


def _option(config: Config, key: str, launch: Span) -> Setting | None:
    value = config.get(key)
    if not value.unknown and value.text in ("null", "false", "[]"):
        return None
    text = _DTYPES.get(value.text, "fp8" if value.text.startswith("torch.") else value.text)
    words = () if value.unknown or text == "true" else tuple(text.strip("[]").split(","))
    return Setting(words, value.span or launch, value.unknown, key)


def _shape(config: Config, launch: Span, context: Context) -> Shape:
    model = config.get(_MODEL)
    shape = Shape({}, "the recipe neither names a Hugging Face model nor states this size")
    if model.span and not model.unknown and model.text != "null":
        shape = _model_shape(context, model.text, model.span, launch.path)
    stated = {
        name: config.setting(key, launch, least=0)
        for field, name in _SHAPE.items()
        if config.get(key := f"model.{field}").span and config.get(key).text != "null"
    }
    if shape.missing and "num_experts" not in stated:  # Or a stated width would mean no experts.
        stated["num_experts"] = Setting((), launch, shape.missing)
    return shape.overridden(stated)


@per_context
def _model_shape(context: Context, name: str, span: Span, path: str) -> Shape:
    """Look once for each file of recipes, so that the hook learns what that file depends on."""
    return context.models.find(known(name, span), True, None)

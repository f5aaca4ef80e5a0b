"""A model's shape as Megatron's flags."""

from __future__ import annotations

import json
from collections.abc import Mapping

from specgen.core import limits
from specgen.core.sizes import UnknownSize
from specgen.core.values import Setting
from specgen.frameworks.model_shape import EXPERTS, Shape

_FLAGS = {
    "num_hidden_layers": "--num-layers",
    "hidden_size": "--hidden-size",
    "num_attention_heads": "--num-attention-heads",
    "num_key_value_heads": "--num-query-groups",
    "head_dim": "--kv-channels",
    "intermediate_size": "--ffn-hidden-size",
    "moe_intermediate_size": "--moe-ffn-hidden-size",
    **dict.fromkeys(EXPERTS, "--num-experts"),
}
_STATE_FLAGS = {
    "vocab_size": "--vocab-size",
    "num_experts_per_tok": "--moe-router-topk",
    "shared_expert_intermediate_size": "--moe-shared-expert-intermediate-size",
    "q_lora_rank": "--q-lora-rank",
    "kv_lora_rank": "--kv-lora-rank",
    "qk_nope_head_dim": "--qk-head-dim",
    "qk_rope_head_dim": "--qk-pos-emb-head-dim",
    "v_head_dim": "--v-head-dim",
}
# Stacks of equal layers, each with attention and a gated MLP or experts. Vision towers only add.
_EXPERTS_AS_WIDE_AS_MLP = ("mixtral", "gpt_oss", "minimax_m2")
_DESCRIBED = (
    *("llama", "mistral", "mimo", "seed_oss", "glm4", "glm4_moe", "deepseek_v2", "deepseek_v3"),
    *("kimi_k2", "qwen2", "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl"),
    *("qwen3_vl_moe", *_EXPERTS_AS_WIDE_AS_MLP),
)


def megatron_arguments(shape: Shape) -> dict[str, Setting]:
    args = _renamed(shape, _FLAGS)
    if groups := args.get("--num-query-groups"):
        args["--group-query-attention"] = Setting((), groups.span)
    return args


def _renamed(shape: Shape, flags: Mapping[str, str]) -> dict[str, Setting]:
    return {
        flag: shape.fields[name]._replace(spelling=name)
        for name, flag in flags.items()
        if name in shape.fields
    }


def unmodelled_architecture(shape: Shape) -> list[str]:
    """Name the architecture, if Megatron's flags may count more weights than it has."""
    if shape.model_type in _DESCRIBED:
        return []
    return [f"the architecture {shape.model_type}" if shape.model_type else "the architecture"]


def state_arguments(shape: Shape, layers: Setting | None) -> dict[str, Setting]:
    """Return the other flags that decide the number of weights, for a model of `layers`."""
    if not layers or not shape.fields:
        return {}
    args, on = _renamed(shape, _STATE_FLAGS), Setting((), layers.span)
    if shape.model_type != "nemotron_h":
        args |= {"--swiglu": on, "--disable-bias-linear": on}
    if shape.fields.get("tie_word_embeddings", on).words == ("false",):
        args["--untie-embeddings-and-output-weights"] = on
    if "--kv-lora-rank" in args:
        args["--multi-latent-attention"] = on
    if not shape.has_experts:
        return args
    if "moe_intermediate_size" not in shape.fields and (
        shape.model_type not in _EXPERTS_AS_WIDE_AS_MLP
    ):
        args["--moe-ffn-hidden-size"] = on._replace(unknown="config.json does not state it")
    try:
        if shared := shape.optional("n_shared_experts"):
            width = shared * shape.size("moe_intermediate_size")
            args["--moe-shared-expert-intermediate-size"] = on._replace(words=(str(width),))
        if 0 in (pattern := _expert_layers(shape, layers)):
            args["--moe-layer-freq"] = on._replace(
                words=(json.dumps(pattern, separators=(",", ":")),)
            )
    except UnknownSize as why:
        args["--moe-layer-freq"] = on._replace(unknown=str(why))
    return args


def _expert_layers(shape: Shape, layers: Setting) -> list[int]:
    """Return 1 for each layer that has experts, and 0 for the others."""
    first = shape.optional("first_k_dense_replace") or 0
    step = shape.optional("decoder_sparse_step") or 1
    listed = shape.fields.get("mlp_only_layers")
    dense = json.loads(listed.words[0]) if listed else []
    if (shape.optional("moe_layer_freq") or 1) > 1 or not isinstance(dense, list):
        raise UnknownSize("config.json places the experts in a way that specgen does not read")
    if not first and step == 1 and not dense:
        return []
    if layers.unknown or int(layers.words[0]) > limits.MEMORY_LAYERS:
        raise UnknownSize("the number of layers is not known")
    indices = range(int(layers.words[0]))
    return [int(i >= first and (i + 1) % step == 0 and i not in dense) for i in indices]

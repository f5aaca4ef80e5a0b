"""A model's shape as Megatron's flags."""

from __future__ import annotations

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


def megatron_arguments(shape: Shape) -> dict[str, Setting]:
    args = {
        flag: shape.fields[name]._replace(spelling=name)
        for name, flag in _FLAGS.items()
        if name in shape.fields
    }
    if groups := args.get("--num-query-groups"):
        args["--group-query-attention"] = Setting((), groups.span)
    return args

"""A role of another framework, as the MegatronLaunch that Megatron's rules and memory read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from specgen.core.diagnostics import Span
from specgen.core.values import Setting, World
from specgen.frameworks.config.config import Config
from specgen.frameworks.megatron.arguments import (
    ACCOUNTING,
    CHUNKS,
    CP,
    EP,
    ETP,
    FIRST,
    LAST,
    LAYOUT,
    PP,
    TP,
)
from specgen.frameworks.megatron.shape import (
    megatron_arguments,
    state_arguments,
    unmodelled_architecture,
)
from specgen.frameworks.megatron_launch import ConfigFields, MegatronLaunch
from specgen.frameworks.model_shape import Shape

# By the names of the fields of Megatron Core's TransformerConfig, which every framework keeps.
GRID = {
    "tensor_model_parallel_size": TP,
    "pipeline_model_parallel_size": PP,
    "context_parallel_size": CP,
    "expert_model_parallel_size": EP,
    "expert_tensor_parallel_size": ETP,
}
PLACEMENT = {
    "num_layers": "--num-layers",
    "num_layers_in_first_pipeline_stage": FIRST,
    "num_layers_in_last_pipeline_stage": LAST,
    "virtual_pipeline_model_parallel_size": CHUNKS,
    "pipeline_model_parallel_layout": LAYOUT,
    "account_for_embedding_in_pipeline_split": ACCOUNTING[0],
    "account_for_loss_in_pipeline_split": ACCOUNTING[1],
}
SEQUENCE_PARALLEL = "--sequence-parallel"
DISTRIBUTED_OPTIMIZER = "--use-distributed-optimizer"
PRECISION_AWARE = "--use-precision-aware-optimizer"
_SWITCHES = (*ACCOUNTING, SEQUENCE_PARALLEL, DISTRIBUTED_OPTIMIZER, PRECISION_AWARE)
_UNSET_BY_DEFAULT = ("recompute_method", "recompute_num_layers")
_OWN_FLAGS = (
    *("recompute_granularity", *_UNSET_BY_DEFAULT, "moe_router_dtype", "moe_router_topk"),
    *("moe_router_score_function", "moe_router_num_groups", "moe_router_group_topk"),
    *("moe_expert_capacity_factor", "transformer_impl"),
)
NO_TRAINING = "a run without training steps"
"""Adam makes its state in the first step."""
# Keys are matched by their words, so that those of a fork or a later release are caught too.
_SAVINGS = {
    "LoRA": r"lora_(?:r|rank|dim|adapter_path)$|(?:use|enable)_(?:lora|peft)$"
    r"|(?:lora|peft)_enabled?$|adapters?(?:_load)?$",
    "offload": r"(?:param|grad|optimizer|cpu)_offload(?:ing)?$|offload_optimizer_states$",
    "frozen parameters": r"(?:freeze|frozen)(?!_(?:vit|vision|aligner|audio|moe_router))"
    r"|only_train|trainable",
    "a precision-aware optimizer": r"precision_aware|exp_avg\w*_dtype$|main_params_dtype$",
    "another optimizer": r"(?:stateless|8bit)_adam|adamw?_?8bit",
    "sharded weights": r"use_(?:\w+_)?fsdp|zero_?(?:[23]|stage)$|weight_shards$",
    "low-precision weights": r"fp[48]_param|qat_enable",
    "the project's own code": r"external_(?:lib|plugins)$|custom_megatron_\w+_path$",
    "a forward-only run": r"forward_only$",
}


def translated(config: Config, keys: Mapping[str, str], launch: Span) -> dict[str, Setting]:
    """Turn a config's keys into Megatron's flags.

    `keys` has each flag's key in `config`. A key that is null, or off, gives no flag.
    """
    args = {}
    for flag, key in keys.items():
        value = config.get(key)
        span = value.span or launch
        if value.unknown:
            args[flag] = Setting((), span, value.unknown, value.key)
        elif flag in _SWITCHES:
            args |= {flag: Setting((), span, "", value.key)} if config.on(key) else {}
        elif config.text(key) is None:
            continue
        elif flag == LAYOUT:
            listed = "it is written as a list" if "[" in value.text else ""
            args[flag] = Setting((value.text,), span, listed, value.key)
        elif value.span or flag == ETP or value.text != "1":  # An absent ETP would follow TP.
            args[flag] = config.setting(key, launch, least=0 if "-layers" in flag else 1)
    return args


def passed_on(config: Config, prefix: str, names: Iterable[str] = ()) -> dict[str, Setting]:
    """Return the known values of these fields under a prefix. Without `names`, of all fields."""
    found = {}
    for name in names or [key.removeprefix(prefix) for key in config.starting(prefix)]:
        value = config.get(prefix + name)
        if config.is_set(prefix + name) and not value.unknown and "." not in name:
            found[name] = Setting((value.text,), value.span or Span(""), "", value.key)
    return found


def from_flags(config: Config, dash: str) -> tuple[ConfigFields]:
    """Return the fields that a framework with Megatron's flags takes from them unchanged.

    `dash` is what its flags have between their words.
    """
    fields = {}
    for name in _OWN_FLAGS:
        value = config.get(flag := "--" + name.replace("_", dash))
        is_word = not value.unknown and " " not in value.text and value.text.lower() != "none"
        if is_word and (config.is_set(flag) or name in _UNSET_BY_DEFAULT):
            fields[name] = Setting((value.text,), value.span or Span(""), "", flag)
    return (ConfigFields("TransformerConfig", fields),)


def savings(config: Config, keys: Iterable[str], others: Mapping[str, bool]) -> list[str]:
    """List what may lower the training state: by the words in `keys`, and the true `others`."""
    named = (name for key in keys if (name := _saving(key)) and config.may_be_on(key))
    return list(dict.fromkeys([*named, *(name for name, holds in others.items() if holds)]))


@lru_cache(maxsize=4_096)
def _saving(key: str) -> str | None:
    words = key.replace("-", "_").replace(".", "_")
    return next((name for name, pattern in _SAVINGS.items() if re.search(pattern, words)), None)


def role_launch(
    span: Span, world: World, shape: Shape, args: Mapping[str, Setting], saved: list[str]
) -> MegatronLaunch:
    """Build the launch of one role.

    `args` are the role's own settings, and `saved` what they leave out.
    """
    args = {**megatron_arguments(shape), "--bf16": Setting((), span), **args}
    args = state_arguments(shape, args.get("--num-layers")) | args
    _drop_unused(args)
    if shape.table and "--num-experts" not in args:
        # Stated, so that a finding about missing experts points at the table too.
        args["--num-experts"] = Setting(("0",), shape.table.span or span, "", "num_experts")
    return MegatronLaunch(
        span=span,
        world=world,
        args=args,
        env={},
        open_env="the framework sets its workers' environment",
        layout_only=True,
        model_unknown=shape.lacks("it"),
        state_savings=(*saved, *unmodelled_architecture(shape)),
    )


def _drop_unused(args: dict[str, Setting]) -> None:
    """Leave out what the frameworks turn off themselves, or report by rules of their own."""

    def is_one(flag: str) -> bool:
        return flag not in args or args[flag].words == ("1",)

    if layout := args.get(LAYOUT):
        # A layout string fixes the number of virtual stages, and Megatron's flags take only one.
        args.pop(CHUNKS, None)
        # Another way to place layers is no conflict while it may be unset.
        for flag in (FIRST, LAST, *ACCOUNTING):
            if flag in args and args[flag].unknown:
                del args[flag]
        if "m" in "".join(layout.words):
            args["--mtp-num-layers"] = Setting((), layout.span, "the model's config may set it")
    if is_one(TP):
        args.pop(SEQUENCE_PARALLEL, None)
    if is_one(CHUNKS) or is_one(PP):
        args.pop(CHUNKS, None)

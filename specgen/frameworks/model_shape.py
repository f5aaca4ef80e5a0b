"""A model's sizes, under the names that a Hugging Face config gives them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.frameworks.hydra.config import Size, Unknown
from specgen.frameworks.launch import Setting
from specgen.shell.bash.words import Text

EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")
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
FIELDS = (*_FLAGS, "max_position_embeddings", "linear_num_key_heads", "linear_num_value_heads")


class Shape(NamedTuple):
    fields: Mapping[str, Setting]
    missing: str = ""
    """Why there is no config. Empty when there is one."""

    def optional(self, *names: str) -> Size | None:
        """The first of `names` that the config states."""
        for name in names:
            if (setting := self.fields.get(name)) is not None:
                if setting.unknown:
                    raise Unknown(f"{name} is unknown: {setting.unknown}")
                return Size(
                    int(setting.words[0]), (Note(f"{name} is {setting.words[0]}", setting.span),)
                )
        if self.missing:
            raise Unknown(self.missing)
        return None

    def size(self, *names: str) -> Size:
        if (size := self.optional(*names)) is None:
            raise Unknown(f"the model's config.json does not state {names[0]}")
        return size

    def megatron_arguments(self) -> dict[str, Setting]:
        args = {
            flag: self.fields[name]._replace(spelling=name)
            for name, flag in _FLAGS.items()
            if name in self.fields
        }
        if groups := args.get("--num-query-groups"):
            args["--group-query-attention"] = Setting((), groups.span)
        return args


FindShape = Callable[[Text | None, bool], Shape]
"""Takes a model path, if one is stated, and whether it is the model being trained."""

"""A model's sizes, under the names that a Hugging Face config gives them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, Unknown
from specgen.core.values import Setting

EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")
FIELDS = (
    *("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("intermediate_size", "moe_intermediate_size", *EXPERTS, "max_position_embeddings"),
    *("linear_num_key_heads", "linear_num_value_heads"),
)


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

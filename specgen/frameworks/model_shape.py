"""A model's sizes, under the names that a Hugging Face config gives them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize
from specgen.core.values import Setting

EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")
FIELDS = (
    *("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("intermediate_size", "moe_intermediate_size", *EXPERTS, "max_position_embeddings"),
    *("linear_num_key_heads", "linear_num_value_heads", "vocab_size", "num_experts_per_tok"),
    *("n_shared_experts", "shared_expert_intermediate_size", "first_k_dense_replace"),
    *("decoder_sparse_step", "moe_layer_freq"),
    *("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"),
)
OTHER_FIELDS = (
    "tie_word_embeddings",
    "mlp_only_layers",
    "rope_theta",
    "rms_norm_eps",
    "quantization_config",
)
"""Those that are no whole number. Their one word is the value in JSON."""


class Shape(NamedTuple):
    fields: Mapping[str, Setting]
    missing: str = ""
    """Why there is no config. Empty when there is one."""
    model_type: str = ""
    nested: bool = False
    """The language model is one part of a multimodal one."""
    table: Note | None = None
    """Set where the sizes come from specgen's table. It points at the model's name."""

    @property
    def has_experts(self) -> bool:
        return not self.fields.keys().isdisjoint(EXPERTS)

    def overridden(self, values: Mapping[str, Setting]) -> Shape:
        """Return a copy with other values for some fields. A zero removes its field."""
        fields = {**self.fields, **values}
        return self._replace(fields={n: each for n, each in fields.items() if each.words != ("0",)})

    def lacks(self, name: str) -> str:
        """Return why a size is unknown."""
        if self.table:
            return f"specgen's table of shapes does not give {name}; give --hf-config"
        return self.missing or f"the model's config.json does not state {name}"

    def optional(self, *names: str) -> Size | None:
        """Return the first of `names` that the config states."""
        for name in names:
            if (setting := self.fields.get(name)) is not None:
                if setting.unknown:
                    raise UnknownSize(f"{name} is unknown: {setting.unknown}")
                note = Note(f"{name} is {setting.words[0]}", setting.span)
                return Size(int(setting.words[0]), (note,))
        if self.missing:
            raise UnknownSize(self.missing)
        return None

    def size(self, *names: str) -> Size:
        if (size := self.optional(*names)) is None:
            raise UnknownSize(self.lacks(names[0]))
        return size

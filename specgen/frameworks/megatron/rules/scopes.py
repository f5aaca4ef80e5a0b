"""Which launches reach the code of a late check. A script of one's own may never run it."""

from __future__ import annotations

from specgen.core.sizes import UnknownSize
from specgen.frameworks.megatron.claim import is_pretraining
from specgen.frameworks.megatron.rules.parsing import is_partial
from specgen.frameworks.megatron.sizes import Sizes

_OTHER_MODELS = ("--spec", "--use-legacy-models", "--heterogeneous-layers-config-path")


def pretrains(m: Sizes) -> bool:
    """Whether one of Megatron's own scripts trains. A whole config is taken to be for one."""
    if not m.trains or m.launch.mode != "pretraining":
        return False
    if not m.launch.entry:
        return not is_partial(m.args)
    if m.entry_name.startswith("pretrain_") and not is_pretraining(m.launch.entry):
        raise UnknownSize(f"{m.entry_name} may set it itself")
    return is_pretraining(m.launch.entry)


def ignores_pattern(m: Sizes) -> bool:
    """These scripts build no hybrid model. Up to 0.16, one that does needs a `--spec`."""
    if not m.launch.entry and m.release <= 16:
        return not m["--spec"]
    return m.entry_name in ("pretrain_gpt.py", "pretrain_bert.py", "pretrain_t5.py")


def layer_pattern(m: Sizes) -> str | None:
    """The pattern of a hybrid model, if one is built."""
    return str(m[m.hybrid_flag]) if m.hybrid_flag and not ignores_pattern(m) else None


def has_expert_layer(m: Sizes) -> bool:
    if not m.experts:
        return False
    if pattern := layer_pattern(m):
        return "E" in pattern
    frequency = m["--moe-layer-freq"]
    return not isinstance(frequency, list) or 1 in frequency


def has_dense_mlp(m: Sizes) -> bool:
    if pattern := layer_pattern(m):
        return "-" in pattern
    if "mamba" in " ".join(m["--spec"] or ()):
        return bool(m["--hybrid-mlp-ratio"])
    frequency = m["--moe-layer-freq"] or 1
    return not m.experts or (0 in frequency if isinstance(frequency, list) else frequency > 1)


def trains_gpt(m: Sizes) -> bool:
    """Whether it trains a GPT whose layers the flags choose."""
    is_gpt = m.entry_name == "pretrain_gpt.py" if m.launch.entry else not m.hybrid_flag
    return is_gpt and pretrains(m) and not any(m[flag] for flag in _OTHER_MODELS)


def trains_experts(m: Sizes) -> bool:
    """Whether Megatron's own expert layers run, in a GPT or a hybrid model."""
    return has_expert_layer(m) and (pretrains(m) if layer_pattern(m) else trains_gpt(m))

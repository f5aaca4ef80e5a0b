"""The rule that every framework with Hydra's overrides shares."""

from __future__ import annotations

from specgen.core.diagnostics import Diagnostic
from specgen.core.registry import define
from specgen.frameworks.config.overrides import Override

OVERRIDE = define(
    "hydra-override",
    "error",
    """Hydra refuses an override, so the job stops before any worker starts.

The value must fit Hydra's grammar. `key=value` needs a key that exists, and `+key=value` one that
does not. In verl the `megatron` keys exist only once Megatron is selected, which `actor.strategy`
does not do:

    python3 -m verl.trainer.main_ppo actor_rollout_ref.actor.megatron.tensor_model_parallel_size=2

Add `model_engine=megatron`, correct the key, or use `++key=value`, which accepts both. Every key is
looked up where the project holds the whole config; elsewhere, only the keys that rules read.""",
    subject="Launch scripts",
)


def check_addition(override: Override, old: str | None) -> list[Diagnostic]:
    """`+key=value`, where the key holds `old`."""
    # Hydra takes null and ??? for missing, and merges a list or a mapping.
    free = old is None or old.lower() in ("null", "???") or "${" in old
    if free or override.value.text.startswith(("[", "{")) or override.value.unknown:
        return []
    key = override.key
    message = f"{key} exists already, so Hydra refuses to add it with +"
    return [OVERRIDE.at(override.span, message, hint=f"write {key}=... or ++{key}=...")]

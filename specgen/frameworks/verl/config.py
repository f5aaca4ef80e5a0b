"""verl's config: Hydra's, with the defaults that its dataclasses add."""

from __future__ import annotations

from specgen.core.registry import define
from specgen.frameworks.config.config import Config
from specgen.frameworks.verl.defaults import IMPLIED, INFERENCE, REWARD, ROLLOUT, TEACHERS

BAD_VALUE = define(
    "verl-value",
    "error",
    """A size that verl computes with is not a whole number.

Hydra passes `None` and the empty text left by an empty shell variable on as strings, and verl
fails when it first multiplies them:

    actor_rollout_ref.actor.megatron.expert_tensor_parallel_size=None

Write `null` for "unset", or give a number.""",
    subject="verl",
)


class VerlConfig(Config):
    reader = "verl"
    value_rule = BAD_VALUE

    def implied(self, key: str) -> str:
        if key.startswith(TEACHERS):
            suffix = key.partition(".inference.")[2]
            return (INFERENCE | IMPLIED).get(suffix, "null")
        suffix = key.removeprefix(ROLLOUT).removeprefix(REWARD + "rollout.")
        return IMPLIED.get(suffix, "null")

    def short(self, key: str) -> str:
        return key.removeprefix("actor_rollout_ref.")

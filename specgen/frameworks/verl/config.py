"""verl's config: Hydra's, with the defaults that its dataclasses add."""

from __future__ import annotations

from specgen.frameworks.config.config import Config
from specgen.frameworks.verl.defaults import IMPLIED, INFERENCE, REWARD, ROLLOUT, TEACHERS


class VerlConfig(Config):
    reader = "verl"

    def implied(self, key: str) -> str:
        if key.startswith(TEACHERS):
            suffix = key.partition(".inference.")[2]
            return (INFERENCE | IMPLIED).get(suffix, "null")
        suffix = key.removeprefix(ROLLOUT).removeprefix(REWARD + "rollout.")
        return IMPLIED.get(suffix, "null")

    def short(self, key: str) -> str:
        return key.removeprefix("actor_rollout_ref.")

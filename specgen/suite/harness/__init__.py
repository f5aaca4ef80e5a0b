"""What stands between a job and its trainer. The `driver` key of specgen.yaml chooses it."""

from __future__ import annotations

from specgen.project.settings import Settings
from specgen.suite.harness.base import Harness
from specgen.suite.harness.megatron_lm.harness import MegatronLM
from specgen.suite.harness.plain import Plain


def harness_type(settings: Settings) -> type[Harness]:
    return MegatronLM if settings.harness == "megatron-lm" else Plain

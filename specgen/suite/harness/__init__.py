"""What stands between a job and its trainer. The `driver` key of specgen.yaml chooses it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from specgen.project.settings import Settings
from specgen.suite.harness.base import Harness
from specgen.suite.harness.megatron_lm.harness import MegatronLM
from specgen.suite.harness.plain import Plain

if TYPE_CHECKING:
    from specgen.suite.harness.rules import HarnessRules


def harness_type(settings: Settings) -> type[Harness]:
    return MegatronLM if settings.harness == "megatron-lm" else Plain


def harness_rules(harness: Harness) -> HarnessRules:
    """Load the harness's own rules. Most commands do not need them."""
    from specgen.suite.harness.megatron_lm.rules import MegatronLMRules
    from specgen.suite.harness.rules import HarnessRules

    return MegatronLMRules(harness) if isinstance(harness, MegatronLM) else HarnessRules()

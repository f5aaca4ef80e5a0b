"""What a harness requires of recipes and configs, beyond what specgen itself does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from specgen.core.diagnostics import Diagnostic
from specgen.core.registry import define
from specgen.frameworks.framework import Launch
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.recipe import Recipe

MISSING_KEY = define(
    "missing-key",
    "error",
    """A model config lacks a key that its mode or test type needs.

    Inference and RL have no default metrics. A resume test that does not load a checkpoint
    trains from scratch twice, and passes without resuming.

        MODE: inference
        TEST_TYPE: frozen-start

    Add what the message names: here, `METRICS: [generated_tokens]`.
    """,
    subject="Test cases",
)


class HarnessRules:
    """A harness without rules of its own uses this class as it is."""

    def check_recipe(self, recipe: Recipe) -> Iterable[Diagnostic]:
        return ()

    def lost_jobs(self, recipe: Recipe) -> Iterable[tuple[str, str]]:
        """The id of each job that its CI never runs as written, and why."""
        return ()

    def check_job(self, job: Job, config: ModelConfig | None) -> Iterable[Diagnostic]:
        return ()

    def check_start(
        self, job: Job, config: ModelConfig, launches: Sequence[Launch]
    ) -> Iterable[Diagnostic]:
        """Check the ways in which its CI starts the job otherwise than the recipe says."""
        return ()

    def check_config(self, config: ModelConfig) -> Iterable[Diagnostic]:
        return ()

    def check_flags(
        self, config: ModelConfig, launches: Sequence[MegatronLaunch]
    ) -> Iterable[Diagnostic]:
        return ()

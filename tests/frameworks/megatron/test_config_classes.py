"""Other frameworks' settings against the source of Megatron Core's config classes."""

import pytest

from tests.support import write_tree

CLASS = "mcore/megatron/core/transformer/transformer_config.py"
SOURCE = {
    CLASS: """\
from dataclasses import dataclass

@dataclass
class TransformerConfig:
    num_layers: int = 0
    transformer_impl: str = "transformer_engine"
    moe_router_dtype: str = None
    recompute_granularity: str = None
    recompute_method: str = None

    def __post_init__(self):
        assert self.num_layers > 0, "the framework sets this"
        if self.transformer_impl == "inference_optimized":
            assert self.moe_router_dtype == "fp32", "the router must be in fp32"
        if self.recompute_granularity == "full" and self.recompute_method is None:
            raise ValueError("full needs a method")
""",
}
RECIPE = """\
policy:
  model_name: Qwen/Qwen3-30B-A3B
  megatron_cfg: {enabled: true, expert_model_parallel_size: 4, moe_router_dtype: fp64}
  generation:
    backend: megatron
    mcore_generation_config: {%s}
cluster: {num_nodes: 2, gpus_per_node: 8}
"""
OPTIMIZED = "transformer_impl: inference_optimized"
VERL = (
    "python -m verl.trainer.main_ppo --config-name=ppo_megatron_trainer "
    "+actor_rollout_ref.actor.megatron.override_transformer_config.moe_router_dtype=%s "
    "+actor_rollout_ref.actor.megatron.override_transformer_config.transformer_impl="
    "inference_optimized actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=1\n"
)


@pytest.fixture
def refusals(specgen, tmp_path):
    def validate(name, text, source="mcore"):
        root = write_tree(tmp_path, SOURCE | {name: text})
        report = specgen(root, "validate", name, "--megatron-source", source, "--format=json").json
        found = [*report["diagnostics"], *report["unchecked"]]
        own = (each for each in found if each["rule"] == "source-assertion")
        return [each for each in own if "Megatron" in (each.get("message") or each["reason"])]

    return validate


def test_the_generation_model_takes_the_policys_settings(refusals):
    (found,) = refusals("recipe.yaml", RECIPE % OPTIMIZED)
    assert "generation model" in found["message"]
    assert found["message"].endswith("the router must be in fp32")
    assert (found["line"], found["related"][-1]["path"]) == (3, CLASS)
    assert refusals("recipe.yaml", RECIPE % f"{OPTIMIZED}, moe_router_dtype: fp32") == []
    assert refusals("recipe.yaml", RECIPE % "") == []


def test_without_the_source_the_settings_are_listed_as_not_checked(refusals):
    (found,) = refusals("recipe.yaml", RECIPE % OPTIMIZED, "none")
    assert "moe_router_dtype" in found["reason"]


@pytest.mark.parametrize(("dtype", "count"), [("fp64", 1), ("fp32", 0), ("$(cat dtype)", 0)])
def test_verls_overrides_reach_the_class(refusals, dtype, count):
    assert len(refusals("run.sh", VERL % dtype)) == count


@pytest.mark.parametrize(
    ("more", "count"), [("", 1), ("--recompute_method uniform", 0), ("$(cat more)", 0)]
)
def test_ms_swifts_flags_reach_the_class(refusals, more, count):
    script = f"NPROC_PER_NODE=8 megatron sft --recompute_granularity full {more}\n"
    assert len(refusals("run.sh", script)) == count


@pytest.mark.parametrize(("more", "count"), [("", 1), ("--recompute-method uniform", 0)])
def test_slimes_flags_reach_the_class(refusals, more, count):
    script = (
        "python3 train.py --actor-num-nodes 1 --actor-num-gpus-per-node 8 --colocate "
        f"--rollout-batch-size 8 --recompute-granularity full {more}\n"
    )
    assert len(refusals("run.sh", script)) == count

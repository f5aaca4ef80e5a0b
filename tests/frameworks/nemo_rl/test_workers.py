"""What NeMo-RL's workers refuse: by specgen's rules, and by NeMo-RL's own source."""

import pytest

from tests.support import write_tree

BASE = """
    grpo: {num_prompts_per_step: 8, num_generations_per_prompt: 8, filter: {enabled: false}}
    policy:
      model_name: Qwen/Qwen3-8B
      train_global_batch_size: 64
      train_micro_batch_size: 1
      max_total_sequence_length: 4096
      make_sequence_length_divisible_by: 4
      sequence_packing: {enabled: false}
      dynamic_batching: {enabled: false, sequence_length_round: 64}
      dtensor_cfg:
        {enabled: true, tensor_parallel_size: 2, context_parallel_size: 2, cpu_offload: false}
      generation:
        backend: vllm
        top_p: 1.0
        max_new_tokens: ${policy.max_total_sequence_length}
        colocated: {enabled: true}
        vllm_cfg: {tensor_parallel_size: 1, max_model_len: 4096}
    cluster: {num_nodes: 4, gpus_per_node: 8}
"""
SOURCE = {
    "nemo_rl/algorithms/grpo.py": """
        from pydantic import BaseModel, Field
        from elsewhere import log

        class Filter(BaseModel):
            enabled: bool = False
            spare_batches: int = 0

        class Grpo(BaseModel, extra="allow"):
            filter: Filter | None = Field(default_factory=Filter)

        class MasterConfig(BaseModel, extra="allow"):
            grpo: Grpo
            policy: dict

        def setup(master_config, tokenizer, processor=None):
            log(master_config.policy)
            if master_config.grpo.filter.enabled:
                assert master_config.grpo.filter.spare_batches > 0, "a filter needs spare batches"
    """,
    "nemo_rl/models/policy/lm_policy.py": """
        from nemo_rl.groups import RayWorkerBuilder

        class Policy:
            def __init__(self, cluster, config, tokenizer, processor=None):
                RayWorkerBuilder("nemo_rl.worker.Worker", config)
    """,
    "nemo_rl/groups.py": "class RayWorkerBuilder: ...",
    "nemo_rl/worker.py": """
        import ray, torch, transformers

        @ray.remote(max_restarts=0)
        class Worker:
            def __init__(self, config):
                transformers.load(config)
                cp = config["dtensor_cfg"]["context_parallel_size"]
                if config["dtensor_cfg"]["cpu_offload"] and cp > 1:
                    raise ValueError("no offload with CP")
    """,
    "nemo_rl/models/generation/vllm/vllm_generation.py": """
        class VllmGeneration:
            def __init__(self, cluster, config):
                assert "model_name" in config
                assert 0 < config["top_p"] <= 1, "top_p is out of range"
    """,
}
DTENSOR, PADDING = "policy.dtensor_cfg.", "policy.make_sequence_length_divisible_by=2"
LONG = "policy.generation.vllm_cfg.max_model_len=8192"


@pytest.fixture
def check(specgen, tmp_path):
    def run(overrides, files=None, path="base.yaml"):
        write_tree(tmp_path, {"base.yaml": BASE, **(files or {})})
        report = specgen(tmp_path, "validate", path, "--format=json", "--", *overrides.split()).json
        return [(each["severity"], each["rule"], each["message"]) for each in report["diagnostics"]]

    return run


@pytest.mark.parametrize(
    ("rule", "fails", "passes"),
    [
        (
            "nemo-rl-backend",
            f"+{DTENSOR}sequence_parallel=true",
            f"+{DTENSOR}sequence_parallel=true {DTENSOR}tensor_parallel_size=1",
        ),
        (
            "nemo-rl-backend",
            "policy.sequence_packing.enabled=true",
            f"policy.sequence_packing.enabled=true {DTENSOR}context_parallel_size=1",
        ),
        ("nemo-rl-padding", PADDING, f"{PADDING} policy.dynamic_batching.enabled=true"),
        ("nemo-rl-padding", PADDING, f"{PADDING} +teachers=[a]"),
        ("nemo-rl-length", LONG, f"{LONG} +policy.generation.vllm_cfg.async_engine=true"),
        ("nemo-rl-cluster", "+cluster.segment_size=3", "+cluster.segment_size=2"),
    ],
)
def test_rules_without_source(check, rule, fails, passes):
    assert [each[:2] for each in check(fails)] == [("error", rule)]
    assert check(passes) == []


def test_a_length_that_leaves_room_for_a_prompt_is_a_warning(check):
    [(severity, rule, _)] = check(f"{LONG} policy.generation.max_new_tokens=2048")
    assert (severity, rule) == ("warning", "nemo-rl-length")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("grpo.filter.enabled=true", "a filter needs spare batches"),
        (f"{DTENSOR}cpu_offload=true", "no offload with CP"),
        ("policy.generation.top_p=1.5", "top_p is out of range"),
    ],
)
def test_the_source_refuses(check, overrides, message):
    assert check("", SOURCE) == []
    assert check(overrides) == [("error", "source-assertion", f"NeMo-RL refuses this: {message}")]


def test_an_edit_of_the_source_changes_the_verdict(check):
    assert check("policy.generation.top_p=1.5", SOURCE)
    path = "nemo_rl/models/generation/vllm/vllm_generation.py"
    assert check("policy.generation.top_p=1.5", {path: SOURCE[path].replace("<= 1", "<= 2")}) == []


def test_a_misspelt_key_of_a_recipe(check):
    def child(key):
        text = f"defaults: base.yaml\npolicy:\n  dtensor_cfg: {{{key}: 1}}\n"
        return [each[1] for each in check("", {**SOURCE, "child.yaml": text}, "child.yaml")]

    assert child("tensor_paralel_size") == ["nemo-rl-key"]
    assert child("tensor_parallel_size") == child("another_option") == []


def test_a_number_in_quotes_is_not_taken_for_a_number(check):
    path = "nemo_rl/models/generation/vllm/vllm_generation.py"
    wants_text = SOURCE[path].replace('0 < config["top_p"] <= 1', 'config["top_p"] == "1"')
    source = SOURCE | {path: wants_text}
    assert check("", source | {"base.yaml": BASE.replace("top_p: 1.0", "top_p: '1'")}) == []
    assert check("", source | {"base.yaml": BASE.replace("top_p: 1.0", "top_p: 1")})


def test_a_key_that_the_set_up_reads_and_nothing_sets(check):
    path = "nemo_rl/models/generation/vllm/vllm_generation.py"
    source = {
        **SOURCE,
        path: SOURCE[path].replace('assert "model_name" in config', 'p = config["min_p"]'),
    }
    source |= {"examples/base.yaml": BASE}
    message = "NeMo-RL reads the key min_p, but the recipe lacks it"
    assert check("", source, "examples/base.yaml") == [("warning", "source-assertion", message)]
    assert check("+policy.generation.min_p=1", source, "examples/base.yaml") == []
    assert check("", source) == []  # Its entry script may be the user's own.
    assert check("", {"examples/run_grpo.py": 'config["min_p"] = 1'}, "examples/base.yaml") == []

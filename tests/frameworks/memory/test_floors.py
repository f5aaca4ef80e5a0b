"""The lower bounds of rollout engines and of FSDP."""

import json

import pytest

from tests.shell.helpers import ACTOR, ROLLOUT, diagnostics, layouts, unchecked, verl
from tests.support import write_tree

MODEL = "actor_rollout_ref.model.path=Qwen/Qwen3-32B "
TP, FSDP = ROLLOUT + "tensor_model_parallel_size=", ACTOR + "fsdp_config."
TWO = f"{MODEL} trainer.n_gpus_per_node=2 "
ENGINE = f"{MODEL} trainer.nnodes=4 {TP}1 "
SLIME = "python3 train.py --actor-num-gpus-per-node 8 --colocate --hf-checkpoint /m/Qwen3-32B "
SHARE = "--sglang-mem-fraction-static 0.7 "
NEMO = """
policy:
  model_name: Qwen/Qwen3-32B
  dtensor_cfg: {_v2: false, enabled: true, cpu_offload: false}
  optimizer: {name: torch.optim.AdamW}
  generation:
    backend: vllm
    vllm_cfg: {precision: bfloat16, tensor_parallel_size: 2, gpu_memory_utilization: 0.6}
cluster: {num_nodes: 1, gpus_per_node: 8}
"""
VLLM = "policy.generation.vllm_cfg."


def too_large(root, script, card=80):
    found = diagnostics(root, script, gpu_memory=card)
    return [each.message for each in found if each.rule == "out-of-memory"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (verl(MODEL), None),
        (verl(TWO), "optimizer state of the actor need 244.1 GiB"),
        (verl(f"{TWO}{FSDP}param_offload=True {FSDP}optimizer_offload=True"), "244.1 GiB"),
        (verl(f"{TWO}{FSDP}model_dtype=bf16"), "122.0 GiB"),
        (verl(f"{MODEL}{FSDP}fsdp_size=4"), "122.0 GiB"),
        (verl(f"{TWO}{ACTOR}strategy=fsdp2 {FSDP}offload_policy=True"), None),
        (verl(f"{TWO}actor_rollout_ref.model.lora_rank=32"), None),
        (verl(f"{TWO}{ACTOR}optim.optimizer=AdamW8bit"), None),
        (verl(f"{TWO}{FSDP}model_dtype=$TYPE"), None),
        (verl(f"{TWO}trainer.val_only=True"), None),
        (verl(ENGINE), "rollout need 61.0 GiB on each GPU, and it may take 0.5 of the card"),
        (verl(f"{ENGINE}{ROLLOUT}gpu_memory_utilization=0.8"), None),
        (verl(f"{ENGINE}{ROLLOUT}gpu_memory_utilization=$SHARE"), None),
        (verl(f"{ENGINE}{ROLLOUT}quantization=fp8"), None),
        (verl(f"{ENGINE}+{ROLLOUT}engine_kwargs.vllm.cpu_offload_gb=40"), None),
        (verl(f"{ENGINE}+{ROLLOUT}engine_kwargs.vllm.max_num_seqs=40"), "61.0 GiB"),
        (SLIME + SHARE, "may take 0.7 of the card, or 56.0 GiB"),
        (SLIME, None),
        (SLIME + SHARE + "--rollout-num-gpus-per-engine 2", None),
        (SLIME + SHARE + "--sglang-quantization fp8", None),
    ],
)
def test_what_certainly_does_not_fit(tmp_path, script, words):
    found = too_large(tmp_path, script)
    assert [words in each for each in found] == ([True] if words else []), found


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("", None),
        ("cluster.gpus_per_node=4", "policy need 122.0 GiB"),
        ("cluster.gpus_per_node=4 policy.dtensor_cfg.cpu_offload=true", None),
        ("cluster.gpus_per_node=4 +policy.dtensor_cfg.lora_cfg.enabled=true", None),
        (f"{VLLM}tensor_parallel_size=1", "generation need 61.0 GiB"),
        (f"{VLLM}tensor_parallel_size=1 {VLLM}precision=fp8", None),
    ],
)
def test_nemo_rl(tmp_path, overrides, words):
    script = f"uv run examples/run_grpo.py --config grpo.yaml {overrides}"
    found = too_large(write_tree(tmp_path, {"grpo.yaml": NEMO}), script)
    assert [words in each for each in found] == ([True] if words else []), found


def test_the_count_stays_below_the_published_number_of_parameters(tmp_path):
    [found] = diagnostics(tmp_path, verl(ENGINE), gpu_memory=80)
    count = int(found.related[0].message.split()[3].replace(",", ""))
    assert 32_762_123_264 - count == 64 * 2 * 128  # the norms of queries and keys are left out


def test_a_quantised_checkpoint_is_not_checked(tmp_path):
    sizes = {"num_hidden_layers": 80, "hidden_size": 8192, "num_attention_heads": 64}
    config = {"model_type": "llama", "intermediate_size": 28672, "vocab_size": 128256, **sizes}
    script = verl("actor_rollout_ref.model.path=m trainer.nnodes=8")
    assert too_large(write_tree(tmp_path, {"m/config.json": json.dumps(config)}), script)
    write_tree(tmp_path, {"m/config.json": json.dumps(config | {"quantization_config": {"b": 4}})})
    assert too_large(tmp_path, script) == []
    assert "quantised" in unchecked(tmp_path, script, gpu_memory=80)["out-of-memory"]


def test_without_a_card_only_what_fits_no_card_is_reported(tmp_path):
    assert too_large(tmp_path, verl(TWO), card=None) == []
    [message] = too_large(tmp_path, verl(f"{MODEL} trainer.n_gpus_per_node=1 {TP}1"), card=None)
    assert "the largest card" in message


def test_layout_shows_the_bounds_and_validate_what_they_leave_out(tmp_path):
    [layout] = layouts(tmp_path, verl(MODEL), gpu_memory=80)
    actor, rollout = (dict(role.details)["memory"] for role in layout.roles)
    assert actor.startswith("at least 61.0 GiB of weights, gradients and optimizer state")
    assert rollout.endswith("it may take 0.5 of the card, or 40.0 GiB")
    assert "KV cache" in unchecked(tmp_path, verl(MODEL), gpu_memory=80)["memory-estimate"]

"""Where a model's shape comes from, and what it tells Megatron's rules and the memory estimate."""

import json

import pytest

from specgen.frameworks.hf_config import _table
from tests.shell.helpers import GRID, diagnostics, layouts, rules, unchecked, verl
from tests.support import write_tree


def launch(model, overrides=""):
    return verl(f"model_engine=megatron actor_rollout_ref.model.path={model} {overrides}")


@pytest.mark.parametrize("model", ["Qwen/Qwen2.5-7B-Instruct", "$DATA/models/qwen2.5-7b/"])
def test_a_finding_says_that_the_shape_is_from_the_table(tmp_path, model):
    (found,) = diagnostics(tmp_path, launch(model, f"{GRID}pipeline_model_parallel_size=8"))
    assert found.message == "PP 8 does not divide 28 layers"
    assert (
        "Qwen/Qwen2.5-7B in specgen's table, from its model provider" in found.related[-1].message
    )


def test_so_does_a_finding_about_missing_experts(tmp_path):
    (found,) = diagnostics(tmp_path, launch("Qwen/Qwen3-8B", f"{GRID}expert_model_parallel_size=2"))
    assert found.rule == "ep-needs-experts" and "specgen's table" in found.related[-1].message


@pytest.mark.parametrize("model", ["Qwen2.5-7B-pruned", "dummy_models/Qwen2.5-7B", "$M"])
def test_another_model_is_not_taken_for_a_public_one(tmp_path, model):
    script = launch(model, f"{GRID}pipeline_model_parallel_size=8")
    assert rules(tmp_path, script) == [] and "layers-pp" in unchecked(tmp_path, script)


def test_and_one_about_memory(specgen, tmp_path):
    write_tree(tmp_path, {"run.sh": launch("Qwen/Qwen3-32B")})
    result = specgen(tmp_path, "validate", "run.sh", "--gpu-memory=80", "--format=json")
    (found,) = result.json["diagnostics"]
    assert found["rule"] == "out-of-memory" and "specgen's table" in found["related"][-1]["message"]


def test_a_local_config_wins(tmp_path):
    write_tree(tmp_path, {"Qwen2.5-7B/config.json": '{"num_hidden_layers": 8}'})
    assert rules(tmp_path, launch("Qwen2.5-7B", f"{GRID}pipeline_model_parallel_size=8")) == []


def test_only_the_model_itself_has_the_window_of_the_table(tmp_path):
    long = "data.max_prompt_length=60000 actor_rollout_ref.rollout.max_model_len=70000"
    assert "rollout-context-length" in rules(tmp_path, launch("Qwen/Qwen3-8B", long))
    assert "rollout-context-length" not in rules(tmp_path, launch("/models/Qwen3-8B", long))


@pytest.mark.parametrize(
    ("more", "found"),
    [
        ({"moe_num_experts": 64}, []),
        ({"ffn_config": {"moe_num_experts": 16}}, []),
        ({"enable_moe_block": False, "num_experts": None}, ["ep-needs-experts"]),
    ],
)
def test_experts_under_an_unknown_key_are_unknown(tmp_path, more, found):
    write_tree(tmp_path, {"m/config.json": json.dumps({"hidden_size": 64} | more)})
    assert rules(tmp_path, launch("m", f"{GRID}expert_model_parallel_size=2")) == found


@pytest.mark.parametrize(
    ("model", "billions"),
    [
        ("Qwen3-8B", 8.2),
        ("Qwen2.5-0.5B", 0.5),
        ("Qwen3-30B-A3B", 30.5),
        ("Moonlight-16B-A3B", 16.0),
        ("Mixtral-8x7B-v0.1", 46.7),
        ("DeepSeek-V3", 671.0),
    ],
)
def test_the_table_gives_the_published_number_of_parameters(specgen, tmp_path, model, billions):
    write_tree(tmp_path, {"run.sh": launch(model)})
    actor = specgen(tmp_path, "layout", "run.sh", "--format=json").json["launches"][0]["roles"][0]
    assert round(actor["memory"]["parameters"] / 1e9, 1) == billions


def test_every_row_is_a_whole_model():
    for model, _, config in _table().values():
        heads = config["num_attention_heads"]
        assert config["num_hidden_layers"] and config["hidden_size"], model
        assert heads % config.get("num_key_value_heads", heads) == 0, model


@pytest.mark.parametrize(
    ("model", "overrides", "savings"),
    [
        ("Qwen3-8B", f"{GRID}param_offload=False", ()),
        ("Qwen3-8B", f"{GRID}optimizer_offload=True", ("offload",)),
        ("Qwen3-8B", "actor_rollout_ref.model.lora.rank=16", ("LoRA",)),
        ("Qwen3.5-27B", "", ("the architecture qwen3_5",)),
    ],
)
def test_what_may_lower_the_state_is_named(tmp_path, model, overrides, savings):
    (shown,) = layouts(tmp_path, launch(model, overrides))
    assert shown.roles[0].megatron.state_savings == savings

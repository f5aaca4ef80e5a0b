"""verl's rules: a failing launch and a near miss for each, then the faults that people reported."""

import json

import pytest

from specgen.core.diagnostics import SpecgenError
from specgen.validate.rules.catalogue import all_rules
from tests.shell.helpers import ACTOR, GRID, ROLLOUT, diagnostics, layouts, rules, unchecked, verl
from tests.support import write_tree

MEGATRON = "model_engine=megatron"
TP, PP, CP, EP = (
    f"{GRID}{axis}_parallel_size"
    for axis in ("tensor_model", "pipeline_model", "context", "expert_model")
)
ETP, VPP = GRID + "expert_tensor_parallel_size", GRID + "virtual_pipeline_model_parallel_size"
R_TP, R_DP, R_EP = (f"{ROLLOUT}{axis}_parallel_size" for axis in ("tensor_model", "data", "expert"))
BATCH, MINI = "data.train_batch_size", ACTOR + "ppo_mini_batch_size"
MICRO, SCORE = ACTOR + "ppo_micro_batch_size_per_gpu", ROLLOUT + "log_prob_micro_batch_size_per_gpu"
FIXED = f"{ACTOR}use_dynamic_bsz=False {MICRO}=1 {SCORE}=1"
ULYSSES = ACTOR + "ulysses_sequence_parallel_size"
DYNAMIC_CP = f"{MEGATRON} {GRID}dynamic_context_parallel=True"
REWARD = "reward.reward_model."
TEACHER = "+distillation.teacher_models."
SEPARATE = f"trainer.v1.trainer_mode=separate_async {ROLLOUT}checkpoint_engine.backend=nccl"
SPLIT = ROLLOUT + "disaggregation."
OVERRIDDEN = f"+{GRID}override_transformer_config."
MODEL = {
    "num_hidden_layers": 46,
    "hidden_size": 6656,
    "num_attention_heads": 52,
    "num_key_value_heads": 4,
    "intermediate_size": 8192,
    "max_position_embeddings": 4096,
}

# The rule, what both launches share, what fails, and what passes in its place.
CASES = [
    ("hydra-override", "", f"{ACTOR}strategy=megatron {TP}=2", f"{MEGATRON} {TP}=2"),
    ("hydra-override", "", f"{ACTOR}{MEGATRON}", MEGATRON),
    ("hydra-override", "", "model_engine=fsdp", "model_engine=dp"),
    ("hydra-override", MEGATRON, f"{ACTOR}fsdp_config.param_offload=1", f"+{ACTOR}fsdp_config.x=1"),
    ("hydra-override", MEGATRON, f"+{TP}=2", f"++{TP}=2 +{ETP}=1"),
    ("hydra-override", "", "+a.b=1 +a.b=2", "+a.b=1 a.b=2"),
    ("hydra-override", "", "trainer.n_gpu_per_node=4", "trainer.n_gpus_per_node=4"),
    ("hydra-override", "", f"{ROLLOUT}tensor_parallel_size=4", f"{R_TP}=4"),
    ("hydra-override", "", "trainer.logger=console,wandb", "trainer.logger=[console,wandb]"),
    ("hydra-override", "", "trainer.nnodes", "'~trainer.logger'"),
    ("verl-engine-field", MEGATRON, f"+{GRID}expert_tensor_paralel_size=1", f"+{GRID}seed=1"),
    ("verl-value", MEGATRON, f"{ETP}=None", f"{ETP}=null"),
    ("verl-value", "", "trainer.nnodes=${N:-}", "trainer.nnodes=${N:-1}"),
    ("world-size", MEGATRON, f"{TP}=2 {CP}=3", f"{TP}=2 {CP}=4"),
    ("world-size", f"{MEGATRON} {TP}=2", f"{TP}=3", f"{TP}=3 {TP}=4"),
    (
        "expert-world-size",
        f"{MEGATRON} trainer.nnodes=2 {TP}=2 {PP}=2 {EP}=8 "
        f"+actor_rollout_ref.model.override_config.num_experts=8",
        "",
        f"{ETP}=1",
    ),
    ("verl-mbridge", MEGATRON, f"{GRID}use_mbridge=False", f"{GRID}use_mbridge=True"),
    ("verl-virtual-pipeline", MEGATRON, f"{VPP}=1", f"{VPP}=1 {PP}=2"),
    ("verl-dynamic-context", DYNAMIC_CP, "", f"{GRID}max_seqlen_per_dp_cp_rank=512"),
    (
        "verl-dynamic-context",
        f"{DYNAMIC_CP} {GRID}max_seqlen_per_dp_cp_rank=9 {TP}=4",
        f"{PP}=2",
        "",
    ),
    ("verl-role-layouts", f"{MEGATRON} {TP}=2", "critic.enable=True", f"{ACTOR}use_kl_loss=True"),
    ("verl-fsdp-grid", f"{ULYSSES}=4", "trainer.n_gpus_per_node=6", ""),
    ("verl-fsdp-grid", f"{ULYSSES}=2", "actor_rollout_ref.model.use_remove_padding=False", ""),
    ("verl-fsdp-grid", "", f"{ACTOR}fsdp_config.fsdp_size=3", f"{ACTOR}fsdp_config.fsdp_size=9"),
    ("verl-split-heads", "", f"{ULYSSES}=8", f"{ULYSSES}=4"),
    (
        "verl-split-heads",
        f"{MEGATRON} +actor_rollout_ref.model.override_config.linear_num_key_heads=2",
        f"{CP}=4",
        f"{CP}=2",
    ),
    ("verl-train-batch", FIXED, f"{BATCH}=128", f"{BATCH}=256"),
    ("verl-train-batch", f"{MEGATRON} {FIXED} {MINI}=8", f"{BATCH}=12", f"{BATCH}=16"),
    ("verl-train-batch", "trainer.use_v1=False", f"{BATCH}=384", f"{BATCH}=512"),
    ("verl-mini-batch", f"{MINI}=4", f"{ROLLOUT}n=3", f"{ROLLOUT}n=2"),
    ("verl-micro-batch", FIXED, f"{MICRO}=null", ""),
    ("verl-micro-batch", FIXED, f"{ACTOR}ppo_micro_batch_size=8", ""),
    (
        "verl-micro-batch",
        FIXED,
        f"{ACTOR}use_kl_loss=True",
        "actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=3",
    ),
    (
        "verl-micro-batch",
        FIXED,
        "algorithm.adv_estimator=gae",
        "algorithm.adv_estimator=gae critic.enable=False",
    ),
    ("verl-micro-batch", FIXED, f"{MICRO}=64", f"{MICRO}=32"),
    ("verl-micro-batch", FIXED, f"{SCORE}=3", f"{SCORE}=128"),
    ("verl-micro-batch", f"{MEGATRON} {FIXED} {PP}=2 {VPP}=23", f"{MICRO}=64", f"{MICRO}=32"),
    ("verl-micro-batch", f"{SCORE}=1", f"{ROLLOUT}log_prob_use_dynamic_bsz=False", ""),
    ("verl-token-limit", f"{ACTOR}ppo_max_token_len_per_gpu=512", "", f"{ULYSSES}=2"),
    ("rollout-world-size", f"{R_TP}=4", f"{R_DP}=4", f"{R_DP}=2"),
    (
        "rollout-world-size",
        f"trainer.n_gpus_per_node=6 {MINI}=12 {BATCH}=12 trainer.nnodes=2 {R_TP}=4",
        f"{R_DP}=3",
        f"{R_DP}=3 {R_TP}=2",
    ),
    ("rollout-world-size", f"{SEPARATE} {ROLLOUT}nnodes=1", f"{ROLLOUT}n_gpus_per_node=3", ""),
    (
        "rollout-expert-parallel",
        "",
        f"+{ROLLOUT}moe_tensor_parallel_size=2",
        f"{ROLLOUT}name=trtllm +{ROLLOUT}moe_tensor_parallel_size=2",
    ),
    ("rollout-engine", "", f"{ROLLOUT}pipeline_model_parallel_size=2", ""),
    ("rollout-engine", "", f"{ROLLOUT}mode=sync", f"{ROLLOUT}mode=async"),
    ("rollout-engine", "", f"{ROLLOUT}name=null", f"{ROLLOUT}name=sglang"),
    (
        "rollout-engine",
        f"trainer.nnodes=2 {SPLIT}enabled=True",
        f"{SPLIT}decode_replicas=7",
        f"{SPLIT}decode_replicas=3",
    ),
    ("rollout-model-shape", f"{R_TP}=4 {R_DP}=2", f"{ROLLOUT}name=sglang", ""),
    (
        "rollout-model-shape",
        "",
        f"{R_EP}=2",
        f"{R_EP}=2 '+actor_rollout_ref.model.override_config={{num_experts:8}}'",
    ),
    ("rollout-context-length", "", f"{ROLLOUT}max_model_len=4097", f"{ROLLOUT}max_model_len=4096"),
    ("layers-pp", f"{MEGATRON} {PP}=4", "", f"{OVERRIDDEN}num_layers_in_last_pipeline_stage=10"),
    (
        "layers-pp",
        f"{MEGATRON} {PP}=4 {OVERRIDDEN}account_for_loss_in_pipeline_split=True",
        "",
        f"{OVERRIDDEN}account_for_embedding_in_pipeline_split=True",
    ),
    (
        "verl-resource-pool",
        f"{REWARD}enable=True {REWARD}enable_resource_pool=True",
        "",
        f"{REWARD}nnodes=1",
    ),
    (
        "verl-resource-pool",
        "distillation.enabled=True distillation.nnodes=1",
        "distillation.n_gpus_per_node=3",
        "",
    ),
    (
        "verl-resource-pool",
        f"distillation.enabled=True distillation.nnodes=1 {TEACHER}a.num_replicas=1",
        f"{TEACHER}b.num_replicas=1",
        f"{TEACHER}b.num_replicas=3",
    ),
    ("verl-async", SEPARATE, "", f"{ROLLOUT}nnodes=1"),
    ("verl-async", f"{SEPARATE} {ROLLOUT}nnodes=1", f"{BATCH}=512", ""),
]


def with_model(root, **fields):
    (root / "config.json").write_text(json.dumps(MODEL | fields, indent=1))
    return {"hf_config": str(root / "config.json")}


@pytest.mark.parametrize(("rule", "common", "fails", "passes"), CASES)
def test_rule(tmp_path, rule, common, fails, passes):
    assert rules(tmp_path, verl(f"{common} {fails}"), **with_model(tmp_path)) == [rule]
    assert rules(tmp_path, verl(f"{common} {passes}"), **with_model(tmp_path)) == []


def test_every_rule_has_cases_and_an_example():
    own = [rule for rule in all_rules().values() if rule.subject in ("verl", "Launch scripts")]
    elsewhere = {"broken-continuation", "hard-coded-path", "script-not-followed", "unused-option"}
    elsewhere |= {"unknown-trainer", "visible-devices", "missing-source", "launch-not-checked"}
    elsewhere |= {"script-encoding", "unbound-variable", "allocation", "engine-placement"}
    elsewhere |= {"checkpoint", "data-files", "missing-file", "ray-json"}
    assert {rule.id for rule in own} - {case[0] for case in CASES} == elsewhere
    assert all("\n\n    " in rule.doc for rule in own)


def test_a_one_gpu_run_trips_on_the_default_rollout_tp(tmp_path):
    (found,) = diagnostics(tmp_path, verl("trainer.n_gpus_per_node=1"))
    assert (found.rule, found.severity, str(found.span)) == (
        "rollout-world-size",
        "error",
        "run.sh:3:25",
    )
    assert found.message == (
        "a rollout replica takes 2 GPUs, which does not divide the 1 training GPU: "
        "rollout TP defaults to 2"
    )
    assert found.hint == f"set {R_TP}=1"


def test_a_token_cap_below_the_longest_sequence(tmp_path):
    script = verl(
        f"data.max_prompt_length=8192 data.max_response_length=32768 "
        f"{ACTOR}ppo_max_token_len_per_gpu=16384"
    )
    (found,) = diagnostics(tmp_path, script)
    assert (found.rule, found.severity, found.span.line) == ("verl-token-limit", "warning", 5)
    assert "16384" in found.message and "40960" in found.message


def test_prompt_and_response_exceed_the_window(tmp_path):
    script = verl("data.max_prompt_length=1024 data.max_response_length=4000")
    (found,) = diagnostics(tmp_path, script, **with_model(tmp_path))
    assert found.message == "prompt + response = 5024 exceeds the model's context window of 4096"
    assert str(found.related[-1].span) == "config.json:7:29"
    assert "--hf-config" in unchecked(tmp_path, script)["rollout-context-length"]


def test_rollout_ep_equals_tp_times_dp(tmp_path):
    script = verl(f"trainer.nnodes=8 {R_TP}=8 {R_DP}=8 {R_EP}=${{EP:-64}}")
    assert rules(tmp_path, script) == []
    assert rules(tmp_path, script, env={"EP": "8"}) == ["rollout-expert-parallel"]


def test_vllm_refuses_52_heads_on_8_gpus(tmp_path):
    (found,) = diagnostics(tmp_path, verl(f"{R_TP}=8"), **with_model(tmp_path))
    assert (found.rule, found.hint) == ("rollout-model-shape", "choose from 1, 2, 4")


def test_the_depth_of_a_checkpoint_needs_its_config(tmp_path):
    script = verl(f"{MEGATRON} trainer.nnodes=8 {TP}=8 {PP}=4 {EP}=16 {ETP}=1")
    model = with_model(
        tmp_path, num_attention_heads=96, num_key_value_heads=8, n_routed_experts=128
    )
    assert rules(tmp_path, script, **model) == ["layers-pp"]
    assert rules(tmp_path, script) == []
    assert "layers-pp" in unchecked(tmp_path, script)


def test_tp_above_the_kv_groups_depends_on_the_release(tmp_path):
    script, model = (
        verl(f"{MEGATRON} {TP}=8"),
        with_model(tmp_path, num_attention_heads=16, num_key_value_heads=2),
    )
    assert rules(tmp_path, script, release=15, **model) == ["query-groups-tp"]
    assert rules(tmp_path, script, release=18, **model) == []


def test_a_generation_host_is_not_a_training_host(tmp_path):
    overrides = (
        f"{MEGATRON} actor_rollout_ref.hybrid_engine=False rollout.nnodes=1 {TP}=2 {PP}=2 {CP}=4"
    )
    script = verl(overrides, "verl.experimental.one_step_off_policy.main_ppo")
    assert rules(tmp_path, script) == ["world-size"]


def test_the_fully_asynchronous_trainer(tmp_path):
    module = "verl.experimental.fully_async_policy.fully_async_main"
    assert [found.rule for found in diagnostics(tmp_path, verl("", module))] == ["verl-async"] * 2
    assert rules(tmp_path, verl(f"{BATCH}=0 actor_rollout_ref.hybrid_engine=false", module)) == []


def test_a_generation_server_has_only_a_rollout(tmp_path):
    script = verl(f"{R_TP}=16", "verl.trainer.main_generation_server")
    assert rules(tmp_path, script) == ["rollout-world-size"]
    assert [role.name for role in layouts(tmp_path, script)[0].roles] == ["rollout"]


def test_supervised_runs_take_their_size_from_torchrun(tmp_path):
    script = (
        "torchrun --nproc-per-node 6 -m verl.trainer.sft_trainer engine=megatron "
        "engine.context_parallel_size=2"
    )
    (found,) = diagnostics(tmp_path, script)
    assert found.message == "the train batch 256 is not a multiple of DP 3, so verl trains on 255"


def test_layout_shows_each_role_and_its_batches(tmp_path):
    overrides = (
        f"{MEGATRON} {FIXED} {TP}=2 {BATCH}=48 {MINI}=24 {MICRO}=2 {ROLLOUT}n=4 "
        f"algorithm.use_kl_in_reward=1"
    )
    ((_, _, (actor, reference, rollout), _),) = layouts(tmp_path, verl(overrides))
    assert actor[:9] == ("actor", 8, 2, 1, 1, 1, 2, 4, 4)
    assert reference[1:9] == actor[1:9]
    assert dict(actor.details)["mini-batch"] == "24 prompts x 4 = 96 sequences, 24 per rank"
    assert dict(actor.details)["micro-batch"] == "2 sequences per rank, 12 in turn"
    assert dict(rollout.details)["replicas"] == "4 of 2 GPUs each, on the training GPUs"


def test_an_unknown_value_leaves_only_its_own_rules_unchecked(tmp_path):
    script = verl(f"{MEGATRON} {TP}=$(probe) {R_TP}=3")
    assert rules(tmp_path, script) == ["rollout-world-size"]
    assert "$(probe)" in unchecked(tmp_path, script)["world-size"]


def test_a_recipes_defaults_come_from_its_own_file(tmp_path):
    script = verl("trainer.n_gpus_per_node=4 trainer.nnodes=1", "recipe.dapo.main_dapo")
    assert rules(tmp_path, script) == []
    assert "dapo_trainer" in unchecked(tmp_path, script)["rollout-world-size"]
    config = (
        "defaults: [ppo_trainer, _self_]\nactor_rollout_ref:\n  rollout: "
        "{tensor_model_parallel_size: 8}"
    )
    write_tree(tmp_path, {"recipe/dapo/config/dapo_trainer.yaml": config})
    (found,) = diagnostics(tmp_path, script)
    assert (found.span.path, found.span.line) == ("recipe/dapo/config/dapo_trainer.yaml", 3)


def test_a_checkout_knows_every_key(tmp_path):
    keys = """
        algorithm: {adv_estimator: gae}
        actor_rollout_ref: {actor: {use_dynamic_bsz: false}, rollout: {name: '???', options: {}}}
        trainer: {save_freq: -1, resume: null}
    """
    script = verl(
        f"trainer.save_every=1 +trainer.save_freq=1 +trainer.resume=a {ROLLOUT}options.x=1"
    )
    assert rules(tmp_path, script) == []
    write_tree(tmp_path, {"verl/trainer/config/_generated_ppo_trainer.yaml": keys})
    assert [found.span.line for found in diagnostics(tmp_path, script)] == [3, 4, 6]


@pytest.mark.parametrize(
    "files",
    [
        {"specgen.yaml": "hf_configs: {'Org/Big*': shapes}", "shapes/config.json": ""},
        {"Org/Big-1/config.json": ""},
        {
            "hub/models--Org--Big-1/refs/main": "abc",
            "hub/models--Org--Big-1/snapshots/abc/config.json": "",
        },
    ],
)
def test_a_config_is_mapped_or_found_on_disk(tmp_path, monkeypatch, files):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    script = verl(f"actor_rollout_ref.model.path=Org/Big-1 {R_TP}=8")
    assert rules(tmp_path, script) == []
    nested = json.dumps({"vision_config": {"num_attention_heads": 16}, "text_config": MODEL})
    write_tree(tmp_path, {name: text or nested for name, text in files.items()})
    assert rules(tmp_path, script) == ["rollout-model-shape"]


@pytest.mark.parametrize("text", ["{", "[]", '{"a": 1}', "[" * 100_000], ids=len)
def test_a_given_config_that_is_none_is_refused(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(SpecgenError, match=r"config\.json:1"):
        rules(tmp_path, verl(), hf_config=str(tmp_path))

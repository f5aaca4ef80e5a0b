"""Scripts for a verl or a Megatron other than the newest, and settings that cannot be seen."""

import pytest

from specgen.core.diagnostics import errors_in
from specgen.frameworks.framework import Caller, Context
from specgen.project.project import find_project
from specgen.validate.scripts import check_script
from tests.shell.helpers import (
    ACTOR,
    GRID,
    MODEL_FLAGS,
    ROLLOUT,
    diagnostics,
    layouts,
    rules,
    unchecked,
    verl,
)
from tests.support import git, write_tree

CONFIG = "verl/trainer/config/"
KEYS = """
algorithm: {adv_estimator: gae}
trainer: {nnodes: 1, n_gpus_per_node: 8}
actor_rollout_ref:
  actor:
    use_dynamic_bsz: false
    megatron:
      tensor_model_parallel_size: 1
      expert_model_parallel_size: 1
      expert_tensor_parallel_size: 1
  rollout:
    name: vllm
    mode: async
    tensor_model_parallel_size: 1
    log_prob_use_dynamic_bsz: ${oc.select:actor_rollout_ref.actor.use_dynamic_bsz,false}
"""
MEGATRON = "--config-name=ppo_megatron_trainer"
WIDE = f"{GRID}tensor_model_parallel_size=2 {GRID}expert_model_parallel_size=8"


@pytest.mark.parametrize("name", ["_generated_ppo_megatron_trainer", "ppo_megatron_trainer"])
def test_defaults_are_the_checkouts_own(tmp_path, name):
    wide, lone = verl(f"{MEGATRON} {WIDE}"), verl(f"{MEGATRON} trainer.n_gpus_per_node=1")
    assert rules(tmp_path, wide) == ["expert-world-size"]
    assert rules(tmp_path, lone) == ["rollout-world-size"]
    write_tree(tmp_path, {f"{CONFIG}{name}.yaml": KEYS, CONFIG + "model_engine/dp.yaml": ""})
    assert rules(tmp_path, wide) == rules(tmp_path, lone) == []
    assert layouts(tmp_path, wide)[0].roles[0].etp == 1


def test_rules_that_have_changed_are_unchecked_in_an_older_checkout(tmp_path):
    script = verl(f"{ROLLOUT}mode=sync {ROLLOUT}tensor_model_parallel_size=3")
    write_tree(tmp_path, {"verl/version/version": "0.10.0.dev\n"})
    assert rules(tmp_path, script) == ["rollout-engine", "rollout-world-size"]
    write_tree(tmp_path, {"verl/version/version": "0.6.1\n"})
    assert rules(tmp_path, script) == ["rollout-world-size"]
    assert "verl 0.6.1" in unchecked(tmp_path, script)["rollout-engine"]


def test_engines_are_the_checkouts_own(tmp_path):
    assert rules(tmp_path, script := verl("model_engine=mindspeed")) == ["hydra-override"]
    write_tree(tmp_path, {CONFIG + "model_engine/mindspeed.yaml": ""})
    assert rules(tmp_path, script) == []


def test_a_recipe_names_its_config_in_its_module(tmp_path):
    script = verl("env.count=2", "recipe.robot.main_ppo")
    keys = KEYS.replace("megatron:", "fsdp_config:")
    write_tree(tmp_path, {CONFIG + "_generated_ppo_trainer.yaml": keys})
    assert rules(tmp_path, script) == []
    module = '@hydra.main(config_path="conf", config_name="arm", version_base=None)\n'
    layer = "defaults: [ppo_trainer, _self_]\nenv: {count: 1}\n"
    write_tree(tmp_path, {"recipe/robot/main_ppo.py": module, "recipe/robot/conf/arm.yaml": layer})
    assert rules(tmp_path, script) == []
    assert rules(tmp_path, script.replace("count", "cuont")) == ["hydra-override"]


def test_a_recipe_may_have_no_train_batch(tmp_path):
    script = verl("data.train_batch_size=0", "recipe.fully_async_policy.fully_async_main")
    assert rules(tmp_path, script) == []


def test_an_unread_config_does_not_hide_a_grid_that_the_script_states(tmp_path):
    stated = f"{WIDE} {GRID}pipeline_model_parallel_size=1 trainer.nnodes=1"
    script = verl(f"{stated} trainer.n_gpus_per_node=8 ETP", "recipe.dapo.main_dapo")
    whole = script.replace("ETP", GRID + "expert_tensor_parallel_size=2")
    assert rules(tmp_path, whole) == ["expert-world-size"]
    assert rules(tmp_path, partial := script.replace("ETP", "")) == []
    assert "expert-world-size" in unchecked(tmp_path, partial)


@pytest.mark.parametrize("plug", ["hydra.searchpath=[pkg://x]", "actor@actor_rollout_ref.actor=x"])
def test_keys_that_are_not_looked_up_are_listed(tmp_path, plug):
    write_tree(tmp_path, {CONFIG + "_generated_ppo_trainer.yaml": KEYS})
    assert "hydra-override" not in unchecked(tmp_path, verl())
    assert "search path" in unchecked(tmp_path, verl(plug))["hydra-override"]


def test_a_misspelled_variable_is_empty_and_the_callers_is_unknown(tmp_path):
    script = "gen_tp=${gen_tp:-2}\n" + verl(f"{ROLLOUT}tensor_model_parallel_size=$gen_tpp")
    assert rules(tmp_path, script) == ["verl-value"]
    assert rules(tmp_path, script, env={"gen_tpp": "2"}) == []
    assert rules(tmp_path, script + "echo $gen_tp\n") == []
    assert rules(tmp_path, "export " + script) == []


def test_a_space_after_a_backslash_is_named(tmp_path):
    (found,) = diagnostics(tmp_path, verl().rstrip() + " \\ \n")
    assert "backslash" in found.message


def test_slime_is_not_failed_by_a_release_that_it_does_not_pin(tmp_path):
    script = (
        f"python3 train.py --actor-num-nodes 1 {MODEL_FLAGS} "
        "--mtp-num-layers 1 --use-rotary-position-embeddings --pipeline-model-parallel-size 3"
    )

    def severities():
        return {each.rule: each.severity for each in diagnostics(tmp_path, script, release=None)}

    assert severities() == {"mtp-position-embedding": "warning", "world-size": "error"}
    write_tree(tmp_path, {"specgen.yaml": "megatron: '0.20'"})
    assert severities()["mtp-position-embedding"] == "error"


def test_a_file_that_does_not_train_needs_no_sequence_parallelism(tmp_path):
    script = "torchrun --nproc-per-node 2 serve.py --tensor-model-parallel-size 2 --num-experts 8"
    assert rules(tmp_path, script + " --num-layers 2") == []
    assert rules(tmp_path, script + " --num-layers 2 --lr 1e-4") == ["moe-tp-needs-sp"]


@pytest.mark.parametrize(
    "script",
    [
        'ssh host "cd /w && torchrun --nproc-per-node 8 pretrain_gpt.py FLAGS"',
        "ssh host torchrun --nproc-per-node 8 pretrain_gpt.py FLAGS",
        "read -r -d '' A <<EOF || true\n\nFLAGS\nEOF\ntorchrun --nproc 8 pretrain_gpt.py $A",
    ],
)
def test_a_launch_is_found_in_remote_commands_and_here_documents(tmp_path, script):
    flags = MODEL_FLAGS + " --pipeline-model-parallel-size 3"
    assert rules(tmp_path, script.replace("FLAGS", flags)) == ["world-size"]


@pytest.mark.parametrize("command", ["site-run --gpus 8 -- python pretrain_gpt.py", "$LAUNCH"])
def test_an_unknown_launcher_hides_only_the_world_size(tmp_path, command):
    script = f"{command} {MODEL_FLAGS} --pipeline-model-parallel-size 5"
    assert rules(tmp_path, script) == ["layers-pp"]
    assert "world-size" in unchecked(tmp_path, script)


def test_an_unknown_command_is_told_by_its_overrides(tmp_path):
    keys = "data.train_batch_size=8 model.path=m trainer.total_epochs=1 engine=megatron"
    (launch,) = layouts(tmp_path, f"$COMMAND {keys} engine.tensor_model_parallel_size=2")
    assert (launch.roles[0].world, launch.roles[0].tp) == (None, 2)
    assert layouts(tmp_path, "pkill -9 -u me -f python pretrain_gpt.py") == []


def test_another_parser_may_accept_a_value(tmp_path):
    script = f"torchrun --nproc 8 pretrain_gpt.py {MODEL_FLAGS} --normalization rmsnorm"
    assert rules(tmp_path, script) == ["bad-value"]
    for other in script.replace("pretrain_gpt", "finetune"), script + " --deepspeed":
        assert "bad-value" not in rules(tmp_path, other)
        assert "rmsnorm" in unchecked(tmp_path, other)["bad-value"]
    write_tree(tmp_path, {"megatron/core/package_info.py": "MAJOR = 0\nMINOR = 2\n"})
    script += " --pipeline-model-parallel-size 3"
    assert rules(tmp_path, script, release=None) == ["world-size"]


def test_a_config_in_another_folder_is_not_verls_own(tmp_path):
    script = verl(f"{MEGATRON} +trainer.nnodes=1", "recipe.own.main")
    assert rules(tmp_path, script) == ["hydra-override"]
    assert rules(tmp_path, script.rstrip() + " --config-path=copies") == []


def test_an_older_verl_gives_the_reference_the_sizes_of_the_actor(tmp_path):
    own = "actor_rollout_ref.ref.megatron.tensor_model_parallel_size=3"
    script = verl(f"{MEGATRON} {ACTOR}use_kl_loss=True {GRID}tensor_model_parallel_size=2 {own}")
    assert "world-size" in rules(tmp_path, script)
    write_tree(tmp_path, {"verl/version/version": "0.3.0\n"})
    assert rules(tmp_path, script) == []
    assert [role.tp for role in layouts(tmp_path, script)[0].roles[:2]] == [2, 2]


def test_a_copy_of_verl_in_a_subfolder_tells_its_own_release(tmp_path):
    def errors():
        _, found = check_script("copy/examples/run.sh", Context(find_project(tmp_path), Caller()))
        return [each.rule for each in errors_in(found)]

    script = verl(f"{ROLLOUT}mode=sync")
    write_tree(tmp_path, {"copy/verl/trainer/main_ppo.py": "", "copy/examples/run.sh": script})
    assert errors() == ["rollout-engine"]
    write_tree(tmp_path, {"copy/verl/version/version": "0.4.1\n"})
    assert errors() == []


def test_a_placeholder_that_the_entry_script_replaces_is_not_judged(tmp_path):
    script = f"torchrun --nproc 1 convert.py {MODEL_FLAGS} --num-attention-heads 1"
    script += " --group-query-attention --num-query-groups 8"
    write_tree(tmp_path, {"convert.py": "if args.num_query_groups == 8:\n    args.seed = 1\n"})
    assert rules(tmp_path, script) == ["heads-query-groups"]
    write_tree(tmp_path, {"convert.py": "if ready:\n    args.num_attention_heads = model.heads\n"})
    assert rules(tmp_path, script) == []
    assert "sets the value itself" in unchecked(tmp_path, script)["heads-query-groups"]


def test_a_fork_without_settings_has_the_flags_that_its_source_defines(tmp_path):
    parser = "parser.add_argument('--stage')\nparser = deepspeed.add_config_arguments(parser)\n"
    flags = f"{MODEL_FLAGS} --stage 1 --deepspeed_config d.json --stages 2"
    script = f"torchrun --nproc 8 pretrain_gpt.py {flags}"
    write_tree(tmp_path, {"megatron/arguments.py": parser, "examples/run.sh": script})
    git(tmp_path, "init")
    _, found = check_script("run.sh", Context(find_project(tmp_path / "examples"), Caller()))
    (warning,) = (each for each in found if each.rule == "unknown-flag")
    assert warning.message.endswith("has no flag --stages")


@pytest.mark.parametrize("more", ["[[ $# -gt 0 ]]", "(( $# ))", '[ -n "$1" ]', "getopts m: flag"])
def test_a_loop_over_the_arguments_may_add_a_missing_flag(tmp_path, more):
    program = "import argparse\nparser = argparse.ArgumentParser()\n"
    program += "parser.add_argument('--model', required=True)\nparser.parse_args()\n"
    write_tree(tmp_path, {"fit.py": program})
    launch = 'torchrun --nproc 2 fit.py "${REST[@]}"'
    assert rules(tmp_path, f"REST=()\n{launch}") == ["trainer-argument"]
    script = f'REST=()\nwhile {more}; do REST+=("$1"); shift; done\n{launch}'
    assert rules(tmp_path, script) == []


def test_a_checkouts_only_copy_of_verl_is_its_source(tmp_path):
    script = verl(f"{ROLLOUT}mode=sync")
    git(tmp_path, "init")
    copy = {"verl/trainer/main_ppo.py": "", "verl/version/version": "0.7.0\n"}
    write_tree(tmp_path / "copy", copy)
    assert rules(tmp_path, script) == []
    write_tree(tmp_path / "second", copy)
    assert rules(tmp_path, script) == ["rollout-engine"]


def test_a_megatron_from_before_core_is_not_judged_by_a_later_one(tmp_path):
    script = f"torchrun --nproc 8 pretrain_gpt.py {MODEL_FLAGS} --checkpoint-activations"
    assert rules(tmp_path, script, release=None) == ["removed-flag"]
    write_tree(tmp_path, {"megatron/arguments.py": ""})
    assert rules(tmp_path, script, release=None) == []
    assert "older" in unchecked(tmp_path, script, release=None)["removed-flag"]


def test_a_wrapper_leaves_every_override_to_its_caller(tmp_path):
    start = "python3 -m verl.trainer.main_ppo"
    assert "verl-micro-batch" in rules(tmp_path, start)
    assert "verl-micro-batch" in rules(tmp_path, f'{start} data.seed=1 "$@"')
    assert rules(tmp_path, f'{start} "$@"') == []


@pytest.mark.parametrize(
    ("rule", "overrides"),
    [
        ("verl-token-limit", "data.max_response_length=32768"),
        (
            "verl-micro-batch",
            f"{ACTOR}use_dynamic_bsz=False {ACTOR}ppo_micro_batch_size_per_gpu=1 "
            f"{ROLLOUT}log_prob_micro_batch_size_per_gpu=7",
        ),
    ],
)
def test_a_launch_that_only_validates_splits_no_training_batch(tmp_path, rule, overrides):
    assert rules(tmp_path, verl(overrides)) == [rule]
    assert rules(tmp_path, verl(overrides + " trainer.val_only=True")) == []

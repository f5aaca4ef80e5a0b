"""Forks, and projects that keep a framework in their own way, get no false finding."""

import pytest

from tests.frameworks.megatron.toy_megatron import ARGUMENTS, NEW_CHECKS, SOURCE
from tests.projects import CONFIG, FILES, project
from tests.shell.helpers import MODEL_FLAGS, diagnostics, rules, unchecked, verl
from tests.support import git, write_tree


@pytest.fixture
def errors(specgen, tmp_path):
    def run(*words):
        found = specgen(tmp_path, "validate", *words, "--format=json").json["diagnostics"]
        return [each["rule"] for each in found if each["severity"] == "error"]

    return run


def test_a_renamed_nemo_rl_package_decides_which_rules_hold(errors, tmp_path):
    recipe = "cluster: {num_nodes: 1, gpus_per_node: 8}\npolicy:\n  dtensor_cfg: {enabled: false}\n"
    write_tree(tmp_path, {"tune.yaml": recipe})
    assert errors("tune.yaml") == ["nemo-rl-backend"]
    write_tree(tmp_path, {"tuner/distributed/virtual_cluster.py": ""})
    assert errors("tune.yaml") == []
    write_tree(tmp_path, {"tuner/models/policy/lm_policy.py": "# Please either set"})
    assert errors("tune.yaml") == ["nemo-rl-backend"]


def test_a_later_rule_does_not_judge_a_number_that_the_source_replaces(specgen, errors, tmp_path):
    files = FILES | SOURCE
    odd = (CONFIG, "  --num-layers", "  --ffn-hidden-size: 1023\n  --num-layers")
    project(tmp_path, odd, files=files)
    assert errors() == ["moe-ffn-etp"]
    pads = ARGUMENTS, NEW_CHECKS, "    args.ffn_hidden_size += 1\n"
    project(tmp_path, odd, pads, files=files)
    assert errors() == []
    assert "this Megatron changes --ffn" in specgen(tmp_path, "validate", "-v").stdout


def test_a_new_check_on_old_flags_is_an_error_only_if_the_release_is_known(tmp_path):
    fused = "--cross-entropy-loss-fusion --cross-entropy-fusion-impl te"
    script = f"torchrun --nproc_per_node 8 pretrain_gpt.py {MODEL_FLAGS} {fused}\n"
    (stated,), (guessed,) = (diagnostics(tmp_path, script, release=n) for n in (19, None))
    assert (stated.rule, stated.severity) == ("cross-entropy-te", "error")
    assert (guessed.rule, guessed.severity) == ("cross-entropy-te", "warning")
    assert "0.18 and older" in guessed.hint


def test_false_leaves_a_flag_out_if_the_projects_launcher_says_so(errors, tmp_path):
    write_tree(tmp_path, {"models/tiny.yaml": FILES[CONFIG] + "  --finetune: false\n"})
    launcher = "FLAGS=$(yq '.MODEL_ARGS | to_entries | .[]\n{}' \"$1\")\n"
    write_tree(tmp_path, {"submit.sh": launcher.format("")})
    assert errors("models/tiny.yaml") == ["bad-value"]
    write_tree(tmp_path, {"submit.sh": launcher.format('| select(.value != "false")')})
    assert errors("models/tiny.yaml") == []


def test_what_is_left_to_fill_in_is_unknown(tmp_path):
    assert rules(tmp_path, verl("'data.val_files=[<data>/a.parquet,<data>/b.parquet]'")) == []
    script = "NODES={}\n" + verl("trainer.nnodes=$NODES")
    assert rules(tmp_path, script.format("two")) == ["verl-value"]
    assert rules(tmp_path, script.format("TO_BE_FILLED")) == []
    assert "filled in" in str(unchecked(tmp_path, script.format("TO_BE_FILLED")))


def test_a_key_of_an_unknown_array_is_not_read_as_arithmetic(tmp_path):
    script = "set -u\ndeclare -A SIZES=([7-large]=2)\n{}\necho ${{table[7-large]}}\n" + verl()
    assert rules(tmp_path, script.format("table=(1 2)")) == ["unbound-variable"]
    assert rules(tmp_path, script.format("declare -n table=SIZES")) == []


def test_a_pattern_is_no_missing_entry(tmp_path):
    write_tree(tmp_path, {"checks/test_a_gpu.py": ""})
    assert rules(tmp_path, "uv run pytest checks/test_b_gpu.py\n" + verl()) == ["missing-entry"]
    assert rules(tmp_path, "uv run pytest checks/test_*_gpu.py\n" + verl()) == []


def test_root_is_the_images_folder_where_slime_is_in_a_subfolder(tmp_path):
    git(tmp_path, "init", "-q")
    script = "DATA=/root/data\nOUT=/home/trainer/out\n" + verl()
    assert [each.span.line for each in diagnostics(tmp_path, script)] == [1, 2]
    write_tree(tmp_path, {"vendor/slime/utils/arguments.py": ""})
    assert [each.span.line for each in diagnostics(tmp_path, script)] == [2]


@pytest.mark.parametrize("words", ["your checkpoint folder", "FILL IN YOUR PATH", "the save path"])
def test_words_to_the_reader_are_no_value(tmp_path, words):
    launch = f"torchrun --nproc_per_node 8 pretrain_gpt.py {MODEL_FLAGS} --load $FROM\n"
    assert rules(tmp_path, f'FROM="/data/old runs"\n{launch}') == ["bad-value"]
    assert rules(tmp_path, f'FROM="{words}"\n{launch}') == []


def test_no_rule_is_certain_once_the_entry_patches_megatron(tmp_path):
    flags = "--pipeline-model-parallel-size 5 --stage-sizes 4,5,5,5,5"
    script = f"torchrun --nproc_per_node 5 pretrain_gpt.py {MODEL_FLAGS} {flags}\n"
    write_tree(tmp_path, {"pretrain_gpt.py": "from megatron.training import pretrain\n"})
    assert rules(tmp_path, script) == ["layers-pp", "unknown-flag"]
    write_tree(tmp_path, {"pretrain_gpt.py": "from chip import megatron_adaptor\n"})
    assert rules(tmp_path, script) == []
    assert "patches Megatron" in unchecked(tmp_path, script)["layers-pp"]


def test_a_forks_own_flag_may_lift_a_rule_where_its_source_is_not_followed(errors, tmp_path):
    files, odd = FILES | SOURCE, (CONFIG, "batch-size: 32", "batch-size: 30")
    lost = ARGUMENTS, NEW_CHECKS, "    import vendor\n    vendor.adjust(args)\n"
    project(tmp_path, odd, lost, files=files)
    assert errors() == ["global-batch"]
    own = CONFIG, "  --num-layers", "  --warm-steps: 1\n  --num-layers"
    project(tmp_path, odd, lost, own, files=files)
    assert errors() == []


def test_a_refusal_does_not_confirm_the_rules_after_it_in_a_fork(errors, tmp_path):
    edits = [
        (CONFIG, "  --num-layers", "  --warm-steps: 1\n  --num-layers"),
        (CONFIG, "seq-length: 128", "seq-length: 256"),
        (ARGUMENTS, NEW_CHECKS, "    if args.warm_steps == 1:\n        raise ValueError('few')\n"),
        (
            ARGUMENTS,
            "    model_size =",
            "    import vendor\n    vendor.fit(args)\n    model_size =",
        ),
    ]
    project(tmp_path, *edits, files=FILES | SOURCE)
    assert errors() == ["source-assertion"]


def test_recipes_for_jet_are_left_alone_in_a_copy_of_megatron(errors, tmp_path):
    recipe = "spec:\n  script: run {1 if fast else 0}\nproducts: [{test_case: [a], fast: [true]}]\n"
    write_tree(tmp_path, {"copy/tests/jet_recipes/a.yaml": recipe})
    assert "undoubled-brace" in errors(".")
    write_tree(tmp_path, {"copy/tests/python_test_utils/common.py": ""})
    assert errors(".") == []


def test_a_caller_may_give_the_setting_that_a_check_misses(errors, tmp_path):
    trainer = """import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--data")
parser.add_argument("--model")
args = parser.parse_args()
if args.data == "chat":
    assert args.model, "chat data needs a model"
assert args.data != "none", "there is no data"
"""
    start = "torchrun --nproc-per-node 2 train.py --data"
    scripts = {"a.sh": f"{start} chat", "b.sh": f'{start} chat "$@"', "c.sh": f'{start} none "$@"'}
    write_tree(tmp_path, {"train.py": trainer, **scripts})
    assert list(map(errors, scripts)) == [["source-assertion"], [], ["source-assertion"]]

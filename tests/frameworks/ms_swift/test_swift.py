"""ms-swift's `megatron` command."""

import pytest

from tests.shell.helpers import diagnostics, layouts, rules, unchecked
from tests.support import write_tree

TP, PP, EP = (f"--{axis}_model_parallel_size" for axis in ("tensor", "pipeline", "expert"))
GRPO = "--rlhf_type grpo --num_generations 8"


def swift(flags, task="sft", env="NPROC_PER_NODE=4"):
    return f"{env} megatron {task} --model Qwen/Qwen3-30B-A3B --sequence_parallel true {flags}\n"


@pytest.mark.parametrize(
    ("rule", "fails", "passes"),
    [
        ("world-size", f"{PP} 3", f"{TP} 2 {EP} 4"),
        ("expert-world-size", f"{PP} 2 {EP} 4", f"{PP} 2 {EP} 2"),
        ("global-batch", "--micro_batch_size 8", "--micro-batch-size=4"),
        ("moe-tp-needs-sp", f"{TP} 2 --sequence_parallel false", f"{TP} 2 --sequence_parallel"),
        (
            "uneven-stages",
            f"{PP} 4 --decoder_last_pipeline_num_layers 2",
            f"{PP} 4 --decoder_last_pipeline_num_layers 3",
        ),
        ("swift-options", "--decoder_first_pipeline_num_layers 48", f"{PP} 1"),
        (
            "swift-options",
            f"{PP} 2 --freeze_parameters_ratio 0.5",
            f"{PP} 2 --freeze_parameters_ratio 1",
        ),
        ("swift-options", "--tp_comm_overlap true", f"--tp_comm_overlap true {TP} 2"),
        ("swift-generation-batch", GRPO, f"{GRPO} --steps_per_generation 2"),
        (
            "swift-generation-batch",
            f"{GRPO} --generation_batch_size 40",
            f"{GRPO} --generation_batch_size 64",
        ),
        (
            "swift-generation-batch",
            f"{GRPO} --generation_batch_size 64 --steps_per_generation 2",
            f"{GRPO} --generation_batch_size 64 --steps_per_generation 4",
        ),
    ],
)
def test_rules(tmp_path, rule, fails, passes):
    assert rules(tmp_path, swift(fails)) == [rule]
    assert rules(tmp_path, swift(passes)) == []


def test_the_world_comes_from_the_environment(tmp_path):
    (shown,) = layouts(tmp_path, swift(f"{TP} 2", env="NNODES=2 NPROC_PER_NODE=8"))
    assert shown.roles[0][1:8] == (16, 2, 1, 1, 1, 1, 8)
    assert "NPROC_PER_NODE" in unchecked(tmp_path, swift(f"{PP} 3", env=""))["world-size"]
    direct = f"torchrun --nproc_per_node 4 swift/cli/_megatron/sft.py {PP} 3"
    assert rules(tmp_path, direct) == ["world-size"]


def test_an_export_has_no_batch(tmp_path):
    assert rules(tmp_path, swift("", "export", env="NPROC_PER_NODE=3")) == []


def test_flags_in_a_file(tmp_path):
    write_tree(tmp_path, {"sft.yaml": "ENV: {NPROC_PER_NODE: 4}\ntensor_model_parallel_size: 3\n"})
    (found,) = diagnostics(tmp_path, "megatron sft sft.yaml")
    assert (found.rule, found.span.path, found.span.line) == ("world-size", "sft.yaml", 2)
    assert rules(tmp_path, f"megatron sft sft.yaml {TP} 2") == []
    assert "could not be read" in unchecked(tmp_path, "megatron sft gone.yaml")["megatron-rules"]


def test_a_misspelled_size_does_not_pass_in_silence(tmp_path):
    script = "NPROC_PER_NODE=8 megatron sft --model Qwen/Qwen3-8B --tensor_parallel_size 3"
    assert "is it --tensor_model_parallel_size?" in unchecked(tmp_path, script)["megatron-rules"]

"""Checkpoints, data and tokenizers that are on this machine.

The names are those that Megatron's `get_checkpoint_name`, torch.distributed.checkpoint and verl's
FSDPCheckpointManager write.
"""

import pickle

import pytest

from tests.shell.helpers import MODEL_FLAGS, diagnostics, verl
from tests.support import write_tree

GPT = f"CUDA_DEVICE_MAX_CONNECTIONS=1 torchrun --nproc-per-node 8 pretrain_gpt.py {MODEL_FLAGS} "
TRACKER = {"ckpt/latest_checkpointed_iteration.txt": "20"}
TP, PP = "--tensor-model-parallel-size", "--pipeline-model-parallel-size"
DISTRIBUTED = {
    "metadata.json": '{"sharded_backend": "torch_dist"}',
    ".metadata": pickle.dumps(["__0_0.distcp", "__1_0.distcp"]),
    "__0_0.distcp": "",
    "__1_0.distcp": "",
}


def ranks(*names):
    return TRACKER | {f"ckpt/iter_0000020/mp_rank_{name}/model_optim_rng.pt": "" for name in names}


def distributed(without=""):
    return TRACKER | {f"ckpt/iter_0000020/{n}": v for n, v in DISTRIBUTED.items() if n != without}


def expect(root, files, script, rule, words):
    found = diagnostics(write_tree(root, files), script)
    texts = [f"{each.message}; {each.hint}" for each in found if each.rule == rule]
    assert [words in text for text in texts] == ([True] if words else []), texts


@pytest.mark.parametrize(
    ("files", "flags", "words"),
    [
        ({}, "", None),
        ({"ckpt/log.txt": ""}, "", None),
        (ranks("00"), "", None),
        (ranks("00"), f"{TP} 2", "holds mp_rank_00, but TP 2 x PP 1"),
        (ranks("00", "01"), "", "but TP 1 x PP 1 x EP 1 reads mp_rank_00"),
        (ranks("00_000", "00_001", "01_000", "01_001"), f"{TP} 2 {PP} 2", None),
        (ranks("00_000", "00_001"), "--num-experts 4 --expert-model-parallel-size 2", None),
        (ranks("00"), f"{TP} $TP", None),
        (ranks("00"), f"{TP} 2 --ckpt-step 10", None),
        (ranks("00"), f"{TP} 2 --use-checkpoint-args --use-mp-args-from-checkpoint-args", None),
        (distributed(), f"{TP} 4", None),
        (distributed(), "--ckpt-format torch", "--auto-detect-ckpt-format"),
        (distributed(), "--ckpt-format torch --auto-detect-ckpt-format", None),
        (distributed(".metadata"), "", "has no .metadata"),
        (distributed("__1_0.distcp"), "", "lacks __1_0.distcp"),
        (TRACKER, "", "has no folder iter_0000020"),
        (dict.fromkeys(TRACKER, ""), "", "has no iteration"),
        ({"ckpt/__0_0.distcp": ""}, "", "give the folder above it"),
        ({"ckpt/model.safetensors": ""}, "", "Hugging Face"),
        ({"ckpt/iter_0000020/x": ""}, "", "loads nothing"),
        ({"ckpt/iter_0000020/x": ""}, "--save ckpt", None),
    ],
)
def test_a_megatron_checkpoint(tmp_path, files, flags, words):
    expect(tmp_path, files, f"{GPT} --load ckpt {flags}", "checkpoint", words)


def test_a_path_is_found_from_the_working_folder_and_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    expect(tmp_path, ranks("00"), f"cd /job\n{GPT} --load ckpt {TP} 2", "checkpoint", None)
    expect(tmp_path, {}, f"cd /job\n{GPT} --load $HOME/ckpt {TP} 2", "checkpoint", "but TP 2")


@pytest.mark.parametrize(
    ("saved", "overrides", "words"),
    [
        (range(8), "", None),
        (range(8), "trainer.nnodes=2", "saved by 8 GPUs, and cannot be loaded by 16"),
        (range(8), "trainer.nnodes=2 trainer.resume_mode=disable", None),
        (range(8), "trainer.nnodes=2 trainer.default_local_dir=other", None),
        (range(4), "", "lacks the model of rank 4, 5, 6, 7"),
        (
            range(8),
            "trainer.nnodes=2 trainer.default_local_dir=other trainer.resume_mode=resume_path "
            "trainer.resume_from_path=ckpt/global_step_20",
            "saved by 8 GPUs",
        ),
        (range(8), "trainer.nnodes=2 ++trainer.default_local_dir=$PWD/ckpt", "saved by 8 GPUs"),
        (
            range(8),
            "trainer.resume_mode=resume_path trainer.resume_from_path=ckpt",
            "no folder actor",
        ),
        ((), "", "ckpt has no folder global_step_20/actor"),
    ],
)
def test_the_fsdp_shards_of_verl(tmp_path, saved, overrides, words):
    files = {f"ckpt/global_step_20/actor/model_world_size_8_rank_{rank}.pt": "" for rank in saved}
    script = verl(f"trainer.default_local_dir=ckpt {overrides}")
    expect(tmp_path, TRACKER | files, script, "checkpoint", words)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--data-path 0.5 d/web_text_document 0.5 /cluster/text", None),
        ("--data-path d/absent", None),
        ("--data-path d/web_text_document.bin", "give the prefix d/web_text_document"),
        ("--train-data-path 1 d/web", "give the prefix d/web_text_document"),
        ("--data-path d", "give the prefix d/web_text_document"),
        ("--data-path d/half", "has no .idx file"),
        ("--data-path d/web.jsonl --sft", None),
        ("--tokenizer-type GPT2BPETokenizer --vocab-file d/vocab --merge-file d/x", "d/x does not"),
        ("--tokenizer-type GPT2BPETokenizer --vocab-file d/y --merge-file d/x", None),
        ("--tokenizer-type Llama2Tokenizer --tokenizer-model d", "is a folder"),
        ("--tokenizer-type HuggingFaceTokenizer --tokenizer-model d", None),
        ("--tokenizer-type HuggingFaceTokenizer --tokenizer-model e", "no file of a tokenizer"),
        ("--tokenizer-type Llama2Tokenizer --tokenizer-model d/lfs", "LFS pointer"),
    ],
)
def test_data_and_tokenizer(tmp_path, flags, words):
    names = ("web_text_document.bin", "web_text_document.idx", "half.bin", "vocab")
    files = {f"d/{name}": "" for name in names} | {
        "e/config.json": "",
        "d/lfs": "version https://git-lfs.github.com/",
    }
    expect(tmp_path, files, GPT.replace("--mock-data", "") + flags, "data-files", words)

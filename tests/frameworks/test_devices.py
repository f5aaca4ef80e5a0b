"""More GPUs asked for than the script makes visible."""

import pytest

from tests.shell.helpers import MODEL_FLAGS, diagnostics, verl

MEGATRON = f"torchrun --nproc-per-node 4 pretrain_gpt.py {MODEL_FLAGS}"
VERL = verl("trainer.n_gpus_per_node=4")
SWIFT = "NPROC_PER_NODE=4 megatron sft --model m"
TWO = "export CUDA_VISIBLE_DEVICES=0,1\n"


@pytest.mark.parametrize(
    ("script", "severities"),
    [
        *((TWO + launch, ["error"]) for launch in (MEGATRON, VERL, SWIFT)),
        ("export ASCEND_RT_VISIBLE_DEVICES=0,1\n" + VERL, ["error"]),
        ("ray start --head\n" + TWO + VERL, ["warning"]),
        (TWO + "ray start --head\n" + VERL, ["error"]),
        (TWO + "torchrun --nproc-per-node 4 fit.py", ["warning"]),
        (TWO + "ray job submit -- " + VERL, ["warning"]),
        (TWO + verl("trainer.n_gpus_per_node=4 trainer.nnodes=2"), ["warning"]),
        ("#SBATCH --nodes=1\n" + TWO + "srun " + MEGATRON, ["warning"]),
        ("export CUDA_VISIBLE_DEVICES=4,5,6,7\n" + MEGATRON, []),
        ("CUDA_VISIBLE_DEVICES=0,1\n" + MEGATRON, []),
        ("export CUDA_VISIBLE_DEVICES=0,$(probe)\n" + MEGATRON, []),
        (TWO + "export HIP_VISIBLE_DEVICES=0,1,2,3\n" + MEGATRON, []),
    ],
)
def test_visible_devices(tmp_path, script, severities):
    (tmp_path / "fit.py").touch()
    found = [each for each in diagnostics(tmp_path, script) if each.rule == "visible-devices"]
    assert [each.severity for each in found] == severities
    assert all("shows 2 GPUs, but the launch takes 4" in each.message for each in found)

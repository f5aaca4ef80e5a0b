"""A launch against what `#SBATCH` and `ray start` give it."""

import pytest

from tests.shell.helpers import MODEL_FLAGS, ROLLOUT, diagnostics, unchecked, verl

SBATCH = "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --gpus-per-node=4\n"
RAY = "ray start --head --num-gpus {}\n"
GPT = f"srun torchrun --nnodes {{}} --nproc-per-node {{}} pretrain_gpt.py {MODEL_FLAGS}"
REWARD = "reward.reward_model."


def sized(nodes, gpus, more=""):
    return verl(f"trainer.nnodes={nodes} trainer.n_gpus_per_node={gpus} {more}")


def slime(actor, rollout, engine=2, more=""):
    return (
        f"python3 train.py --actor-num-nodes 1 --actor-num-gpus-per-node {actor} "
        f"--rollout-num-gpus {rollout} --rollout-num-gpus-per-engine {engine} {more}"
    )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (SBATCH + sized(2, 4), None),
        (SBATCH + '#SBATCH --comment="was -N 9 before"\n' + sized(2, 4), None),
        (SBATCH + sized("$SLURM_NNODES", "$SLURM_GPUS_PER_NODE"), None),
        (SBATCH + sized(1, 4), "leaves 4 of the 8 from #SBATCH idle"),
        (SBATCH + "vllm serve judge &\n" + sized(1, 4), None),
        (SBATCH + sized(1, 4) + sized(1, 2), None),
        (SBATCH + sized(4, 4), "takes 16 GPUs, but #SBATCH gives 8"),
        (SBATCH + sized(1, 8), "takes 8 GPUs on a node, but #SBATCH gives 4"),
        (
            SBATCH
            + sized(1, 4, f"{REWARD}enable=True {REWARD}enable_resource_pool=True")[:-1]
            + f" {REWARD}nnodes=1 {REWARD}n_gpus_per_node=4",
            None,
        ),
        ("#SBATCH -N 2 --gres=gpu:h100:8\n" + GPT.format(2, 8), None),
        ("#SBATCH -N 2 --gres=gpu:h100:8\n" + GPT.format(4, 8), "but #SBATCH gives 16"),
        ("#SBATCH -N 2 --exclusive\n" + GPT.format(1, 8), "1 node, but #SBATCH gives 2"),
        ("#SBATCH -N 2 --exclusive\n" + GPT.format(2, 4), None),
        ("#SBATCH -N2 -G 8\n" + GPT.format(2, 8), "but #SBATCH gives 8"),
        ("#SBATCH -N 1 --gres=tmp:9G,gpu:4\n" + GPT.format(1, 8), "but #SBATCH gives 4"),
        ("#SBATCH -N 1 --gres=gpu:a:4,gpu:b:4\n" + GPT.format(1, 8), None),
        ("#SBATCH -N 1 --ntasks-per-node=2 --gpus-per-task=2\n" + GPT.format(1, 8), "gives 4"),
        (SBATCH + f"for s in 1 2; do {GPT.format(1, 4)} --seed $s & done; wait", None),
        (SBATCH + "srun torchrun --nnodes 2 --nproc-per-node 8 fit.py", "but #SBATCH gives 4"),
        (SBATCH + "srun torchrun --nnodes 2 --nproc-per-node 1 fit.py", None),
        (SBATCH + "srun --ntasks-per-node 32 python fit.py", None),
        (RAY.format(4) + sized(1, 8), "8 GPUs on a node, but ray start gives 4"),
        (RAY.format(8) + slime(4, 4), None),
        (RAY.format(8) + slime(2, 4), None),
        (RAY.format(4) + slime(4, 4), "takes 8 GPUs, but ray start gives 4"),
        (RAY.format(4) + slime(4, 4, more="--colocate"), None),
        (RAY.format(8) + slime(4, 4, more="--colocate"), "leaves 4 of the 8"),
        (RAY.format(4) + 'ssh b "ray start --address a --num-gpus 4"\n' + slime(4, 4), None),
        (RAY.format(8) + slime(8, 8), None),
        (slime(4, 12, 4), "start at GPU 4 of a node of 8"),
        (slime(4, 12, 4, "--num-gpus-per-node 4"), None),
        (slime(8, 12, 3), "engines of 3 GPUs do not fit the borders of nodes of 8"),
        (sized(2, 6, f"{ROLLOUT}tensor_model_parallel_size=4"), "borders of nodes of 6"),
        (sized(2, 6, f"{ROLLOUT}tensor_model_parallel_size=2"), None),
    ],
)
def test_a_launch_against_its_allocation(tmp_path, script, message):
    (tmp_path / "fit.py").touch()
    own = ("allocation", "engine-placement")
    found = [each.message for each in diagnostics(tmp_path, script) if each.rule in own]
    assert [message in each for each in found] == ([True] if message else []), found


def test_nodes_that_may_join_later_are_not_checked(tmp_path):
    assert "more nodes must join" in unchecked(tmp_path, RAY.format(8) + sized(2, 8))["allocation"]

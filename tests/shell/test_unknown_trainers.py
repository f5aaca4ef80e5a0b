"""Checking nothing never looks like success."""

import pytest

from tests.shell.helpers import findings, unchecked
from tests.support import write_tree


@pytest.mark.parametrize(
    "script",
    [
        "torchrun --nproc-per-node 8 recipe.py model.tensor_model_parallel_size=3",
        "python -m torchtitan.train --parallelism.tensor_parallel_degree=3",
        "python -m other.main ++trainer.n_gpus_per_node=6",
        "uv run train.py cluster.num_nodes=2",
        "srun own-trainer fit --pp-size 3",
        "deepspeed --num_gpus 8 train.py --tp 3",
        "python train.py --tensor-parallel 3",
        "own-trainer fit --pp-size 3",
        "torchrun --nproc-per-node 8 fit.py --config big.toml",
        "srun bash -c 'cd /work && uv run python fit.py'",
        "mpirun -np 4 own-trainer fit",
        "accelerate launch fit.py",
        "ray job submit -- python fit.py",
        'IMAGE=""\nif [ -z "$IMAGE" ]; then echo set it; exit 1; fi\nsrun python fit.py',
        "NPROC_PER_NODE=4 own-trainer fit --a 1 --b 2 --c 3 --d 4 --e 5",
    ],
)
def test_an_unknown_trainer_is_listed(tmp_path, script):
    assert list(unchecked(tmp_path, script)) == ["unknown-trainer"]


@pytest.mark.parametrize(
    "script",
    [
        "pip install -e . && pytest tests",
        "srun hostname; srun mkdir -p logs; srun bash -c 'make; python -m pip list'",
        "python prepare.py --config big.toml",
        "ray start --head --num-gpus 8",
        "salloc --gpus-per-node 8",
        "export NPROC_PER_NODE=4; pip install --upgrade torch",
        "grep -r tensor_parallel_size=2 .",
    ],
)
def test_a_script_without_a_launch_stays_quiet(tmp_path, script):
    assert findings(tmp_path, script) is None


def test_a_folder_in_which_nothing_can_be_read_is_listed(specgen, tmp_path):
    files = {"a/x.yaml": "size: 3", "a/x.sh": "make", "ab/run.sh": "python x.py --tp-size 2"}
    (write_tree(tmp_path, files) / "empty").mkdir()
    report = specgen(tmp_path, "validate", "a", "ab", "empty", "--format=json").json
    assert [each["path"] for each in report["unchecked"]] == ["a", "ab/run.sh", "empty"]

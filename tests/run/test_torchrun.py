"""A rendered torchrun launch on 2 CPU ranks. SPECGEN_TEST_TORCH names a folder with torchrun."""

import os
import subprocess

import pytest

from tests.run.cluster import loopback_only, running_cluster
from tests.run.projects import CONFIG, golden, log, project
from tests.support import COMMAND

TORCH = os.environ.get("SPECGEN_TEST_TORCH")
pytestmark = pytest.mark.skipif(not TORCH, reason="set SPECGEN_TEST_TORCH to torchrun's folder")

TRAINER = """
    import os, sys
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor([float(sys.argv[2]) * (dist.get_rank() + 1)])
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} on {os.environ.get('SLURMD_NODENAME')}")
    if dist.get_rank() == 0:
        with open(os.environ["OUTPUT_PATH"] + "/metrics.csv", "w") as out:
            out.write(f"step,lm loss\\n1,{total.item()}\\n2,{total.item() / 2}\\n")
    dist.destroy_process_group()
"""


def launch(root, size, prefix, *options):
    files = {
        "train.py": TRAINER,
        "test_cases/m/a/model_config.yaml": CONFIG,
        "golden_values/m/a/default_default.json": golden(3, 1.5),
    }
    job = {"entrypoint": "train.py", "time_limit": 240, **size}
    project(root, {"a": job}, "slurm: {master_addr: 127.0.0.1}", files)
    env = {"PATH": f"{TORCH}:{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    command = [*prefix, *COMMAND, "run", "--out", "out", *options]
    assert subprocess.run(command, cwd=root, env=os.environ | env).returncode == 0
    return log(root, "a")


def test_two_ranks_on_this_machine(tmp_path):
    # torchrun's store listens on every address.
    with loopback_only() as prefix:
        assert "rank 1 on" in launch(tmp_path, {"ranks_per_node": 2}, prefix, "--gpus", "0")


def test_one_rank_on_each_of_two_nodes(tmp_path):
    with running_cluster() as cluster:
        said = launch(tmp_path, {"nodes": 2}, cluster.prefix, "--executor", "slurm")
    assert "rank 0 on n1" in said and "rank 1 on n2" in said

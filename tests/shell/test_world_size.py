"""Launches behind wrappers, and Megatron's own flags."""

import json

import pytest

from specgen.core.values import World
from specgen.shell.rules.home_paths import check_paths
from tests.shell.helpers import MODEL_FLAGS, diagnostics, layouts, rules, unchecked
from tests.support import shared, write_tree

GPT = f"pretrain_gpt.py {MODEL_FLAGS}"
HEADER = "#!/bin/bash\n#SBATCH -N 4 --ntasks-per-node=2 # two each\n#SBATCH --gres=gpu:h100:8\n"


@pytest.mark.parametrize(
    ("script", "world"),
    [
        (f"torchrun {GPT}", 1),
        (f"torchrun --nnodes 2:2 --standalone --nproc_per_node=8 {GPT}", 16),
        (f"torchrun --nnodes 1:4 --nproc-per-node 8 {GPT}", None),
        (f"torchrun --nproc-per-node gpu {GPT}", None),
        (f"torchrun $OPTIONS {GPT}", None),
        (f"/opt/venv/bin/python3.12 -u -m torch.distributed.launch --nproc_per_node 4 {GPT}", 4),
        (f"nohup uv run --python python3 -m torch.distributed.run --nproc-per-node 4 {GPT} &", 4),
        (f"$PROFILER timeout 5 torchrun --nproc-per-node 2 $REPO/{GPT} | tee log", 2),
        (f"mpirun -np 6 python {GPT}", 6),
        (f"env WORLD_SIZE=3 python {GPT}", 3),
        (f"python {GPT}", None),
        (f"{HEADER}srun -l python {GPT}", 8),
        (f"{HEADER}srun -N1 python {GPT}", 2),
        (f'{HEADER}C="cd /x; python -u $REPO/{GPT}"\nsrun --mpi=pmix sh -xc "$C"', 8),
        (
            f"{HEADER}srun bash -c 'torchrun --nnodes $SLURM_NNODES "
            f"--nproc-per-node $SLURM_GPUS_ON_NODE {GPT}'",
            32,
        ),
        (f"true\n#SBATCH -n 4\nsrun python {GPT}", None),
        (f"N=3\nsbatch <<EOF\n#!/bin/bash\n#SBATCH --ntasks=$N\nsrun python {GPT}\nEOF", 3),
        (f"N=2; export G=4; bash -c 'torchrun --nnodes ${{N:-1}} --nproc-per-node $G {GPT}'", 4),
        (f"ray job submit -- python3 train.py --actor-num-nodes 2 {MODEL_FLAGS}", 16),
    ],
    ids=lambda value: str(value).replace(MODEL_FLAGS, ""),
)
def test_world_size(tmp_path, script, world):
    assert [launch.roles[0].world for launch in layouts(tmp_path, script)] == [world]


def test_a_child_script_gets_the_callers_values(tmp_path):
    write_tree(tmp_path, {"job.sh": f"torchrun --nnodes ${{N:-1}} --nproc-per-node $1 {GPT}"})
    found = layouts(tmp_path, "N=2 bash job.sh 4\n./job.sh 3")
    assert [launch.roles[0].world for launch in found] == [8, 3]


def test_a_value_keeps_its_place_through_a_string_and_a_child_shell(tmp_path):
    script = (
        f'PP=5\nARGS="\n  --pipeline-model-parallel-size $PP"\nbash -c "torchrun '
        f'--nproc-per-node 5 {GPT} $(echo $ARGS)"'
    )
    (found,) = diagnostics(tmp_path, script)
    assert (found.rule, str(found.span)) == ("layers-pp", "run.sh:1:4")


def test_the_callers_values(tmp_path):
    script = (
        f'torchrun --nproc-per-node $1 {GPT} --pipeline-model-parallel-size ${{PP:-2}} "${{@:2}}"'
    )
    assert "$1" in unchecked(tmp_path, script)["world-size"]
    assert rules(tmp_path, script, arguments=("3",)) == ["world-size"]
    assert rules(tmp_path, script, arguments=("3",), env={"PP": "3"}) == []
    assert rules(tmp_path, script, arguments=("2", "--num-layers", "7")) == ["layers-pp"]
    assert rules(tmp_path, script, world=World(3, "1 node x 3")) == ["world-size"]


def test_extra_arguments(tmp_path):
    launch = f"torchrun --nproc-per-node 3 {GPT} --pipeline-model-parallel-size 2 --bf16 "
    assert rules(tmp_path, launch + "$EXTRA --load $DIR") == ["world-size"]
    assert layouts(tmp_path, launch + "$(cat more)")[0].roles[0].tp is None
    assert rules(tmp_path, 'torchrun pretrain_gpt.py "$@"') == []
    assert rules(tmp_path, "torchrun pretrain_gpt.py") == ["required-arg"]


def test_slime_expert_grid_needs_two_hosts(tmp_path):
    script = (
        f"python3 train.py --actor-num-nodes ${{N:-1}} --actor-num-gpus-per-node 8 {MODEL_FLAGS} "
        "--num-experts 64 --pipeline-model-parallel-size 2 --expert-model-parallel-size 8 "
        "--expert-tensor-parallel-size 1 --colocate"
    )
    assert rules(tmp_path, script) == ["expert-world-size"]
    assert rules(tmp_path, script, env={"N": "2"}) == []


@pytest.mark.parametrize(
    ("line", "warns"),
    [
        ("A=/root", True),
        ('A="/home/ann/data" B=/root/x', True),
        ("A=${A:-/root/x}", True),
        ("PATH=$PATH:/home/a.b/bin", True),
        ("A=/rootfs /data/root/x /mnt/home/ann /home/ /home/$USER", False),
        ('A=${B}/root "$B"/root $(pwd)/root ~/root https://x.org/home/page', False),
        ("A=1 # was /root/x", False),
    ],
)
def test_hard_coded_path(line, warns):
    assert [found.span.line for found in check_paths("a.sh", "\n" + line)] == [2] * warns


def test_the_reference_scripts(specgen):
    folder = shared("launch-scripts")
    for script, want in json.loads((folder / "expected.json").read_text()).items():
        result = specgen(folder, "validate", script, "--format", "json")
        assert result.status == (want["verdict"] == "error"), script
        (launch,) = specgen(folder, "layout", script, "--format", "json").json["launches"]
        sizes = ("world", "tp", "pp", "cp", "ep", "etp")
        assert [launch["roles"][0][key] for key in sizes] == [want[key] for key in sizes], script


@pytest.mark.parametrize(
    "options",
    [
        "--nnode=2 --nproc_per_node=8",
        "--nn 2 --np 8",
        "--nnodes 2 --nproc_per 8 --stand",
        "-r3 --nnodes 2 -t3 --nproc-per-node 8",
        "--node 0 --nnodes=2 --max-r 3 --nproc=8",
    ],
)
def test_torchrun_takes_prefixes_and_attached_values(tmp_path, options):
    [launch] = layouts(tmp_path, f"torchrun {options} pretrain_gpt.py {MODEL_FLAGS}")
    assert launch.roles[0].world == 16

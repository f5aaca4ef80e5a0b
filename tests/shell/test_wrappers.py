"""What a wrapper changes: the number of ranks, the variables, and whether a launch is seen."""

import pytest

from tests.shell.helpers import MODEL_FLAGS, findings, layouts, rules, unchecked
from tests.support import write_tree

GPT = f"pretrain_gpt.py {MODEL_FLAGS}"
HEADER = "#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=1\n"
TP = "--tensor-model-parallel-size"
LAUNCH = f"torchrun --nproc_per_node 8 {GPT} {TP}"
INNER = f"bash -c '{LAUNCH} ${{TP:-3}}'"


def brief(value):
    return str(value).replace(MODEL_FLAGS, "")


@pytest.mark.parametrize(
    "launcher",
    [
        "srun accelerate launch --num_machines 2",
        "srun deepspeed --no_ssh --num_gpus 8",
        "srun $LAUNCHER",
        "srun --no-kill $LAUNCHER",
        "srun -l $LAUNCHER --nproc_per_node 8",
        "srun $(cat launcher) python",
        "srun --mpi=pmix colossalai run --nproc_per_node 8",
        "srun -l horovodrun -np 16 python",
        "srun -N2 env A=1 site-run python",
        "srun singularity exec --nv image.sif site-run",
        "srun python -m deepspeed.launcher.launch",
        "srun python site_launcher.py",
        "srun mpirun python",
        "srun ./bind.sh python",
        "mpirun -np 2 deepspeed",
        "WORLD_SIZE=2 deepspeed",
    ],
)
def test_a_launcher_behind_another_makes_the_world_unknown(tmp_path, launcher):
    script = f"{HEADER}{launcher} {GPT} {TP} 8 --pipeline-model-parallel-size 2"
    assert rules(tmp_path, script) == []
    assert "world-size" in unchecked(tmp_path, script)


def test_a_python_file_that_is_given_another_is_a_launcher(tmp_path):
    script = f"{HEADER}srun python spawn.py %s train.py {MODEL_FLAGS} {TP} 8"
    assert rules(tmp_path, script % "--gpus 8") == []
    assert rules(tmp_path, script % "--config") == ["world-size"]


@pytest.mark.parametrize(
    "launcher",
    [
        "srun",
        "srun $SRUN_OPTIONS python",
        "srun -p batch -l --output $(pwd)/log --container-image $IMAGE python -u",
        "srun timeout 5h uv run",
        "srun apptainer exec --nv --bind /a:/a image.sif python",
        "srun env A=1 numactl --cpunodebind 0 nsys profile -o out python",
        "mpirun --mca btl tcp -x A -np 2 python",
    ],
)
def test_other_wrappers_keep_the_world(tmp_path, launcher):
    assert rules(tmp_path, f"{HEADER}{launcher} {GPT} {TP} 8") == ["world-size"]


@pytest.mark.parametrize(
    ("script", "tp"),
    [
        (f"docker run --gpus all -e TP=4 img {INNER}", 4),
        (f"podman run --env=TP=4 img {INNER}", 4),
        (f"export TP=4; docker run -e TP img {INNER}", 4),
        (f"export TP=4; docker run -e PP=2 img {INNER}", 3),
        (f"docker run -eTP=4 img {INNER}", None),
        (f"docker run --env-file job.env img {INNER}", None),
        (f"docker run --env-file job.env -e TP=4 img {INNER}", 4),
        (f"docker run $(cat options) img {INNER}", None),
        (f"apptainer exec --env A=1,TP=4 img {INNER}", 4),
        (f"APPTAINERENV_TP=4 apptainer exec -e img {INNER}", 4),
        (f"srun --export=ALL,TP=4 {INNER}", 4),
        (f"srun --export ALL,PP=4 {INNER}", 3),
        (f"TP=4 srun --export=NONE {INNER}", 3),
        (f"TP=4 srun --export=TP {INNER}", 4),
        (f"TP=2 srun --export=ALL,TP=4 {INNER}", None),
        (f"srun --export=ALL,$(cat more) {INNER}", None),
        (f'#SBATCH --export="ALL,TP=4"\n{INNER}', 4),
        (f"#SBATCH --export=ALL,TP='4'\n{INNER}", 4),
        ("sbatch --export=ALL,TP=4 job.sh", 4),
        (f"mpirun -np 1 -x TP=4 {INNER}", 4),
        (f"mpirun -np 1 -genv TP 4 {INNER}", None),
        (f"TP=4 env -u TP {INNER}", 3),
        (f"env $(cat job.env) {INNER}", None),
        ("TP=4 ssh host bash job.sh", 3),
        ("ssh host TP=4 'bash job.sh'", None),
        (f"echo 4 | xargs -I{{}} {LAUNCH} {{}}", None),
        (f"echo 4 | xargs -I % bash -c '{LAUNCH} %'", None),
        (f"echo 4 | xargs {LAUNCH}", None),
        (f"echo a | xargs -I{{}} {LAUNCH} 4 --load {{}}", 4),
        (f"parallel {LAUNCH} {{1}} ::: 2 4", None),
        (f"find . -name '*.bin' -exec {LAUNCH} 4 --load {{}} \\;", 4),
    ],
    ids=brief,
)
def test_what_a_wrapper_hands_on(tmp_path, script, tp):
    write_tree(tmp_path, {"job.sh": f"{LAUNCH} ${{TP:-3}}"})
    assert [launch.roles[0].tp for launch in layouts(tmp_path, script)] == [tp]
    assert bool(rules(tmp_path, script)) == (tp == 3)


@pytest.mark.parametrize("wrap", ["--wrap ", "--wrap="])
def test_a_wrapped_job_is_followed(tmp_path, wrap):
    script = f'sbatch -n 6 {wrap}"srun python {GPT} {TP} $TP"'
    assert rules(tmp_path, script, env={"TP": "4"}) == ["world-size"]
    assert rules(tmp_path, script, env={"TP": "2"}) == []


@pytest.mark.parametrize(
    "script",
    [
        f'tmux new -d "{LAUNCH} 3"',
        f'tmux send-keys -t job "cd /x && A=1 {LAUNCH} 3 | tee log" Enter',
        f'su u -c "{LAUNCH} 3"',
        f'sudo su u --command="{LAUNCH} 3"',
        f'$SUBMIT "{LAUNCH} 3"',
        f"at now <<EOF\nnohup {LAUNCH} 3\nEOF",
        f"ssh host <<EOF\nnohup {LAUNCH} 3\nEOF",
        f"site-run {GPT}",
        f'python submit.py --command "{LAUNCH} 3"',
        f"if ((${{GO:-0}})); then\n  srun -l python -u {GPT}\nfi",
        f"bash missing.sh {TP} 3",
        f"cat > job <<EOF\nsrun python \\\n{GPT}\nEOF\nsbatch job",
        f'{LAUNCH} 2\nsu u -c "{LAUNCH} 3"',
    ],
    ids=brief,
)
def test_a_launch_that_is_not_followed_is_listed(tmp_path, script):
    assert rules(tmp_path, script) == []
    assert "script-not-followed" in unchecked(tmp_path, script)


@pytest.mark.parametrize(
    "script",
    [
        f'echo "{LAUNCH} 3"',
        f'echo "Usage:\n  {LAUNCH} 3"',
        f"usage() {{\n  cat <<EOF\n  {LAUNCH} 3\nEOF\n}}",
        "python -m pylint pretrain_gpt.py\npython convert.py --workers 2",
        f"/bin/echo {LAUNCH} 3",
        f'grep -r -- "{LAUNCH}" .',
        f"grep -e {TP} run.log",
        'sudo pkill -f "python pretrain_gpt.py"',
        'ssh host pkill -f "python pretrain_gpt.py"',
        'ps aux | grep "python pretrain_gpt.py" | xargs kill',
        'notify "finished python pretrain_gpt.py"',
        "cp pretrain_gpt.py /backup; python -V; black pretrain_gpt.py --check",
        "tmux new -d 'python server.py'; bash missing.sh",
        "find . -name python -newer pretrain_gpt.py",
    ],
    ids=brief,
)
def test_naming_a_launch_is_not_starting_one(tmp_path, script):
    assert findings(tmp_path, script) is None

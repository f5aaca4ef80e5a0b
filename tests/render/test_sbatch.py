"""The text of sbatch scripts. tests/run submits them to a real Slurm, which has no pyxis."""

import json

import pytest

from tests.render.test_bash import ARGV, HOSTILE, bash, shellcheck, suite

ALLOCATION = {"SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_ID": "7", "SLURM_NODEID": "0"}


@pytest.fixture
def sbatch(specgen, tmp_path):
    def call(spec, slurm, **settings):
        text = json.dumps({"slurm": slurm, **settings})
        root = suite(tmp_path, {"script": "true", **spec}, settings=text)
        result = specgen(root, "render", "--target", "slurm", "--out", "out")
        return next((root / "out").iterdir()) if result.status == 0 else result

    return call


def directives(script):
    return [line[8:] for line in script.read_text().splitlines() if line.startswith("#SBATCH ")]


def with_srun(script, srun):
    root = script.parent.parent
    (root / "bin").mkdir()
    (root / "bin/srun").write_text(srun)
    (root / "bin/srun").chmod(0o755)
    return bash(script, root, OUTPUT_PATH=f"{root}/o", **ALLOCATION)


def test_directives_come_from_the_job_and_its_platform(sbatch):
    slurm = {
        "account": 1234,
        "partition": "batch",
        "directives": ["--exclusive", "-C {platforms}", "--comment='a b'"],
        "platforms": {"h100": {"partition": "hopper"}, "a100": {"partition": "ampere"}},
    }
    script = sbatch({"nodes": 2, "gpus": 4, "time_limit": 61, "platforms": "h100"}, slurm)
    assert directives(script) == [
        *("--job-name=m.one.h100", "--nodes=2", "--ntasks-per-node=1", "--time=2", "--no-requeue"),
        *("--gres=gpu:4", "--account=1234", "--partition=hopper", "--exclusive", "-C h100"),
        '--comment="a b"',
    ]
    shellcheck(script)


@pytest.mark.parametrize(
    ("spec", "extra", "expected"),
    [
        ({"gpus": 0, "ranks_per_node": 3}, [], "--cpus-per-task=3"),
        ({"gpus": 2}, ["--gpus-per-node=h100:{gpus}"], "--gpus-per-node=h100:2"),
        ({"gpus": 2}, ["--gres=scratch:10"], "--gres=gpu:2,scratch:10"),
        ({"gpus": 2}, ["--gres 'gpu_tmp:1,nic:2'"], "--gres=gpu:2,gpu_tmp:1,nic:2"),
        ({"gpus": 2}, ["--gres=nic:1,gpu:h100:2"], "--gres=nic:1,gpu:h100:2"),
        ({"gpus": 2}, ["--gres=card:{gpus}"], "--gres=card:2"),
        ({"gpus": 2}, ["--gres=none"], "--gres=none"),
    ],
)
def test_gpus_are_asked_for_at_most_once(sbatch, spec, extra, expected):
    assert directives(sbatch(spec, {"directives": extra}))[5:] == [expected]


def test_an_image_gets_pyxis_flags_and_its_artifacts_as_mounts(sbatch):
    spec = {"artifacts": {"/data": "text/{model}", "/abs": "/srv/x"}, "image": "dev"}
    slurm = {
        "image": "registry#pyt:{image}",
        "artifacts": "$HOME/my store",
        "mounts": ["/a:/b:ro"],
        "srun_options": ["--mpi pmix", "--export=ALL,A=b c"],
    }
    script = sbatch(spec, slurm)
    root = script.parent.parent
    assert json.loads(with_srun(script, ARGV).stdout)[1:8] == [
        "--container-image=registry#pyt:dev",
        "--no-container-mount-home",
        f"--container-workdir={root}",
        f"--container-mounts={root}:{root},{root}/o:{root}/o,{root}/my store/text/m:/data,"
        "/srv/x:/abs,/a:/b:ro",
        *("--mpi", "pmix", "--export=ALL,A=b c"),
    ]
    shellcheck(script)


def test_the_rendezvous_outlasts_what_a_container_sets(sbatch):
    body = "echo $MASTER_ADDR $MASTER_PORT $SPECGEN_PORT_RANGE"
    script = sbatch({"script": body}, {"image": "x.sqsh"}, run={"ports": 10})
    # As under pyxis, where the variables of the image and of enroot's hooks win.
    pyxis = "export MASTER_ADDR=hook MASTER_PORT=61007 SPECGEN_PORT_RANGE=image"
    srun = f'#!/bin/bash\nwhile [[ $1 == -* ]]; do shift; done\n{pyxis}\nexec "$@"\n'
    assert with_srun(script, srun).stdout == "127.0.0.1 20007 61000,61010\n"


def test_a_step_that_asks_for_another_resource_keeps_its_gpus(sbatch):
    script = sbatch({"gpus": 2}, {"srun_options": ["--gres=nic:1"]})
    assert json.loads(with_srun(script, ARGV).stdout)[1] == "--gres=gpu:2,nic:1"


def test_container_only_jobs_need_the_checkout_and_are_freed_only_in_a_container(sbatch):
    assert "env SPECGEN_ALLOW_HOST=1" not in sbatch({}, {}, container_only=True).read_text()
    refused = sbatch({}, {"image": "x.sqsh", "mounts": ["/data:/data"]}, container_only=True)
    assert refused.status == 2 and '"$PWD:$PWD" to `slurm.mounts`' in refused.stderr
    text = sbatch({}, {"image": "x.sqsh", "mounts": ["$PWD:/src"]}, container_only=True).read_text()
    assert "env SPECGEN_ALLOW_HOST=1" in text and "--container-writable" in text
    assert "--container-workdir=/src" in text


def test_no_body_breaks_out_of_the_batch_script(sbatch):
    body = "cat <<'END'\nSPECGEN_END\n#SBATCH --nodes=9\n$(touch pwned)\nEND\nexit 3"
    script = sbatch({"script": body, "name": "".join(HOSTILE[:6])}, {})
    done = with_srun(script, '#!/bin/sh\nshift\nexec "$@"\n')
    assert (done.returncode, done.stdout) == (3, "SPECGEN_END\n#SBATCH --nodes=9\n$(touch pwned)\n")
    assert not (script.parent.parent / "pwned").exists()


@pytest.mark.parametrize(
    ("spec", "slurm", "message"),
    [
        ({}, {"account": "a\ntouch pwned"}, "cannot be written on an #SBATCH line"),
        ({"x": "a\nb"}, {"directives": ["--comment={x}"]}, "cannot be written"),
        ({}, {"directives": ["exclusive"]}, "an sbatch option"),
        ({}, {"partiton": "a"}, "did you mean 'partition'"),
        ({}, {"max_queued": 0}, "a whole number from 1"),
        ({"artifacts": {"/d": "x"}}, {"image": "i"}, "slurm.artifacts"),
        ({"artifacts": {"/d": "/x,/:/host"}}, {"image": "i"}, "pyxis splits mounts"),
    ],
)
def test_faulty_settings_are_named(sbatch, spec, slurm, message):
    result = sbatch(spec, slurm)
    assert result.status == 2 and message in result.stderr and ".yaml:1:" in result.stderr

"""Projects whose jobs assume a throw-away container. Every script here is the test's own."""

import json
import os

import pytest

from tests.run.projects import CONFIG, golden, log, project, results, statuses
from tests.support import write_tree

CARELESS = 'rm -f "$HOME/.netrc"; mkdir shared || exit; sleep 0.1; rmdir shared'
# Like a container engine, it hands on nothing of the environment.
ENGINE = 'printf "%s\\n" "$1" "$2"; shift 2; exec env -i PATH="$PATH" "$@"'


@pytest.fixture
def netrc(tmp_path_factory, monkeypatch):
    home = write_tree(tmp_path_factory.mktemp("home"), {".netrc": "kept"})
    monkeypatch.setenv("HOME", str(home))
    return home / ".netrc"


def checkout(root, scripts, files=None):
    """Laid out as Megatron-LM is, so that its preset is in force without a specgen.yaml."""
    for case, script in scripts.items():
        row = {"environment": ["dev"], "scope": ["mr"], "platforms": ["dgx_h100"]}
        recipe = {
            "spec": {"name": case, "model": "m", "gpus": 1, "nodes": 1, "script": script},
            "products": [{"test_case": [case], "products": [row]}],
        }
        write_tree(root, {f"tests/test_utils/recipes/{case}.yaml": json.dumps(recipe)})
    return write_tree(root, files or {})


def test_the_megatron_preset_refuses_a_host(run, netrc, tmp_path):
    root = checkout(tmp_path, {"a": CARELESS})
    result = run(root, "--gpus", 2)
    assert result.status == 2
    assert "delete ~/.netrc" in result.stderr and "--allow-host" in result.stderr
    assert not (root / "out").exists()
    dry = run(root, "--gpus", 2, "--dry-run")
    assert dry.status == 0 and "a real run would stop" in dry.stderr


def test_allow_host_runs_one_at_a_time_with_a_scratch_home(run, netrc, tmp_path):
    root = checkout(tmp_path, dict.fromkeys("abc", CARELESS))
    assert run(root, "--gpus", 4, "--allow-host").status == 0
    assert list(statuses(root).values()) == ["passed"] * 3
    assert netrc.exists()
    assert all("throw-away" in script.read_text() for script in root.glob("out/*/job.sh"))


@pytest.mark.parametrize(
    "launcher",
    [
        """|\n  bash engine.sh '"device=$CUDA_VISIBLE_DEVICES"' \\\n    image:{tag}""",
        """[bash, engine.sh, '"device=$CUDA_VISIBLE_DEVICES"', "image:{tag}"]""",
    ],
)
def test_a_launcher_starts_the_job(run, tmp_path, launcher):
    script = 'echo "$OUTPUT_PATH $SPECGEN_ALLOW_HOST ${MASTER_PORT:+port}"; exit 6'
    job = {"script": script, "gpus": 2, "tag": "a b"}
    settings = f"container_only: true\nlauncher: {launcher}\n"
    root = project(tmp_path, {"a": job}, settings, {"engine.sh": ENGINE})
    assert run(root, "--gpus", 2).status == 1
    result = results(root)["a"]
    assert result["exit_code"] == 6
    assert (root / "out" / result["log"]).read_text().splitlines()[:3] == [
        '"device=0,1"',
        "image:a b",
        f"{root}/out/{result['id']}/output 1 port",
    ]


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ("", ["--allow-host"], "which is another folder"),
        ("launcher: docker run -v /a:/opt/megatron-lm-legacy x", [], "mounts nothing"),
        ("launcher: docker run -v $PWD:/opt/megatron-lm x", [], None),
        ("launcher: docker run -v $PWD:/opt/megatron-lm x", ["--with-setup"], "your checkout"),
        ("launcher: docker run x", ["--with-setup"], None),
        ("launcher: ./start", [], "specgen cannot see if it does"),
        ("slurm: {image: x, mounts: '$PWD:/src'}", ["--executor=slurm"], "$PWD:/opt/megatron-lm"),
        ("slurm: {image: x, mounts: '/a:/opt/megatron-lm'}", ["--executor=slurm"], "no mount"),
        ("slurm: {image: x, mounts: '$PWD:/opt/megatron-lm'}", ["--executor=slurm"], None),
    ],
)
def test_a_job_runs_on_the_checkout_or_is_refused(run, tmp_path, settings, options, said):
    root = checkout(tmp_path, {"a": "cd /opt/megatron-lm"}, {"specgen.yaml": settings})
    recipe = root / "tests/test_utils/recipes/a.yaml"
    setup = '"script_setup": "git clone x /opt/megatron-lm", "script"'
    recipe.write_text(recipe.read_text().replace('"script"', setup))
    result = run(root, "--dry-run", *options)
    assert said in result.stderr if said else "checkout" not in result.stderr, result.stderr


def test_jobs_with_one_lock_take_turns(run, specgen, tmp_path):
    alone = {"script": "mkdir shared; sleep 0.2; rmdir shared", "gpus": 1, "time_limit": 60}
    jobs = {"x1": alone, "x2": alone, "y": alone | {"script": "true"}}
    root = project(tmp_path, jobs, "run: {test_cases: {'x*': {lock: folder}}}")
    assert run(root, "--gpus", 4).status == 0
    planned = specgen(root, "plan", "--gpus", 4, "--format", "json").json["jobs"]
    assert sorted(job["start"] for job in planned) == [0, 0, 60]


def test_a_repository_that_git_refuses_is_named(run, tmp_path):
    root = project(tmp_path, {"a": "true"}, files={".git": "gitdir: gone"})
    assert "will not record their commit, because git" in run(root, "--dry-run").stderr


def test_a_launcher_that_does_not_run_the_job_does_not_pass_it(run, tmp_path):
    root = project(tmp_path, {"a": "true"}, "launcher: echo")
    assert run(root).status == 1
    assert results(root)["a"]["reason"] == "the launcher ended without running the job"
    project(root, {}, "launcher: no-such-engine")
    assert run(root).status == 1 and "no-such-engine" in log(root, "a")


@pytest.mark.parametrize(
    ("launcher", "message"),
    [("docker 'run", "no closing quotation"), ("docker {imgae}", "unknown placeholder")],
)
def test_a_faulty_launcher_is_named(run, tmp_path, launcher, message):
    result = run(project(tmp_path, {"a": "true"}, f"launcher: {launcher}"))
    assert result.status == 2 and message in result.stderr and "specgen.yaml:1:11" in result.stderr


@pytest.mark.parametrize(
    ("stored", "stage"), [((3, 9, 9), "comparison"), ((3,), "job"), ((3, 2, 1), "job")]
)
def test_a_harness_that_exits_1_over_a_mismatch_leaves_usable_results(
    run, netrc, tmp_path, stored, stage
):
    case = "tests/functional_tests/test_cases/m/a"
    path = f"{case}/golden_values_dev_dgx_h100.json"
    script = f"""
        TRAINING_PARAMS_PATH={case}/model_config.yaml GPUS_PER_NODE=1 GOLDEN_VALUES_PATH={path}
        cp stored.json "$OUTPUT_PATH/{os.path.basename(path)}"
        exit 1
    """
    files = {f"{case}/model_config.yaml": CONFIG, path: golden(3, 2, 1)}
    root = checkout(tmp_path, {"a": script}, files | {"stored.json": golden(*stored)})
    assert run(root, "--gpus", 1, "--allow-host").status == 1
    assert results(root)["a"]["failed_stage"] == stage

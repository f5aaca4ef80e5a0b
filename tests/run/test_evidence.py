"""A run passes only for today's files and this machine, and loses or leaks nothing."""

import json
import os
import signal
import subprocess
import time
import zipfile

import pytest

from specgen.files.secrets import Secrets
from tests.run.cluster import until
from tests.run.projects import CONFIG, GATE, background, golden, log, losses, project, statuses
from tests.support import COMMAND, commit_all, write_tree

COMPARE = ("golden", "compare", "--results", "out")
UPDATE = ("golden", "update", "--results", "out", "--yes", "--accept-shift")
CONFIG_PATH, GOLDEN = "test_cases/m/a/model_config.yaml", "golden_values/m/a/default_default.json"


@pytest.fixture
def root(tmp_path):
    files = {CONFIG_PATH: CONFIG, GOLDEN: golden(3, 2), "lib.py": "", "env.sh": "", "h.yaml": ""}
    files["train.sh"] = f". ./env.sh; echo >> starts; {losses(3, 2)}"
    return project(tmp_path, {"a": "bash train.sh --config h.yaml"}, files=files)


def edit(root, name, line="# edited"):
    (root / name).write_text(f"{(root / name).read_text()}\n{line}\n")


@pytest.mark.parametrize("name", ["train.sh", "env.sh", "h.yaml", CONFIG_PATH])
def test_results_end_with_an_edit_of_the_jobs_own_files(specgen, run, root, name):
    assert run(root).status == 0
    edit(root, name, "BEFORE_SCRIPT: echo" if name == CONFIG_PATH else "# edited")
    for command in COMPARE, UPDATE:
        result = specgen(root, *command)
        assert (result.status, f"{name} changed after" in result.stdout) == (1, True)
    run(root, "--rerun-failed")
    assert (root / "starts").read_text() == "\n\n"


def test_the_results_of_a_merge_commit_refresh_goldens(specgen, run, root):
    commit_all(root)
    run(root)
    edit(root, "lib.py")
    (root / GOLDEN).unlink()
    commit_all(root)
    assert (specgen(root, *UPDATE).status, specgen(root, *COMPARE).status) == (0, 0)


def test_a_file_that_the_job_writes_is_not_its_input(specgen, run, root):
    project(root, {"a": "echo $RANDOM$RANDOM > last.json; bash train.sh"})
    assert [run(root).status, run(root).status, specgen(root, *COMPARE).status] == [0, 0, 0]


@pytest.mark.parametrize("in_git", [True, False])
def test_an_edit_of_untracked_source_ends_a_resume(run, root, in_git):
    if in_git:
        commit_all(root)
    write_tree(root, {"new.py": ""})
    run(root)
    record = root / "out/run.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    assert "keep: passed" in run(root, "--dry-run").stdout
    edit(root, "new.py")
    assert "is not resumed" in run(root, "--dry-run").stdout


def test_a_hidden_crash_fails_a_job_that_compares_nothing(run, tmp_path):
    crash = "python3 -c 'raise ValueError' || true; echo finished"
    run(project(tmp_path, {"a": crash, "b": f"{crash}; seq 20"}))
    assert statuses(tmp_path) == {"a": "failed", "b": "passed"}


def test_one_machine_stands_for_one_gpu_platform(specgen, run, root, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    spec = {"model": "m", "gpus": 1, "script": "bash train.sh"}
    recipe = {"spec": spec, "products": [{"test_case": ["a"], "platforms": ["a100", "h100"]}]}
    write_tree(root, {"test_cases/recipes/000.yaml": json.dumps(recipe)})
    for platform in "a100", "h100":
        run(root, "--platform", platform)
    assert "one machine ran the jobs of a100, h100" in specgen(root, *UPDATE).stdout
    assert not list(root.glob("golden_values/m/a/*100.json"))
    for platform in "a100", "h100":
        assert specgen(root, *UPDATE, "--platform", platform).status == 0
    assert [run(root).status, run(root, "--platform=h100").status] == [1, 0]


def test_a_run_in_which_every_job_skips_tested_nothing(run, tmp_path):
    jobs = {"a": "exit 5", "b": "true", "big": {"script": "true", "gpus": 8}}
    root = project(tmp_path, jobs, "run: {skip_exit_code: 5}")
    assert [run(root).status, run(root, "--dry-run").status] == [0, 0]
    assert run(root, "--test-case=a").status == 1
    assert run(root, "--test-case=a", "--allow-all-skipped").status == 0
    assert run(root, "--test-case=big", "--allow-all-skipped").status == 1
    assert run(root, "--test-case=big", "--dry-run").status == 1


@pytest.mark.parametrize("name", ["report.html", "junit.xml", "run.json", "m.a/output/model.pt"])
def test_a_file_that_specgen_did_not_write_stays(run, root, name):
    write_tree(root, {f"out/{name}": "mine", "out/notes": "mine"})
    assert run(root, "--fresh").status == 2
    assert (root / "out" / name).read_text() == "mine"
    (root / "out" / name).unlink()
    assert [run(root).status, run(root).status] == [0, 0]


def test_a_file_in_the_place_of_the_baseline_stays(specgen, root):
    write_tree(root, {"specgen-baseline.json": "mine"})
    assert specgen(root, "validate", "--update-baseline").status == 2
    assert (root / "specgen-baseline.json").read_text() == "mine"


def test_a_last_line_without_its_end_is_whole_only_if_the_job_is_known_to_have_ended(
    specgen, run, tmp_path
):
    script = "printf 'step,lm loss\\n1,3.25\\n2,2.5' > $OUTPUT_PATH/metrics.csv"
    root = project(tmp_path, {"a": script}, files={CONFIG_PATH: CONFIG, GOLDEN: golden(3.25, 2.5)})
    assert (run(root).status, specgen(root, *COMPARE).status) == (0, 0)
    for command in (("compare", GOLDEN), ("extract",)):
        alone = specgen(root, "golden", *command, "out/m.a/output/metrics.csv")
        assert alone.status == 1 and "may be cut off" in alone.stdout + alone.stderr


def test_no_secret_is_left_in_the_results(run, root, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hidden-1")
    monkeypatch.setenv("INDEX", "https://me:hidden-2@example.invalid")
    script = "set -x; . ./env.sh; : $HF_TOKEN $INDEX $MY_API_KEY $DB_PASSWORD shown; exit 1"
    files = {
        "env.sh": "export MY_API_KEY=hidden-3",
        CONFIG_PATH: CONFIG + "ENV_VARS: {DB_PASSWORD: hidden-4}",
    }
    assert run(project(root, {"a": script}, files=files), "--retries=1").status == 1
    assert "******** shown" in log(root, "a")
    assert not [
        p for p in (root / "out").rglob("*") if p.is_file() and b"hidden-" in p.read_bytes()
    ]


def test_no_secret_is_on_the_disk_when_specgen_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hidden-1")
    halves = "printf hid; sleep 0.05; echo den-1"
    script = f"{halves}; set -x; MY_API_KEY=hidden-2; : $DB_PASSWORD ${{#DB_PASSWORD}}; {GATE}"
    files = {CONFIG_PATH: CONFIG + "ENV_VARS: {DB_PASSWORD: hidden-3}"}
    root = project(tmp_path, {"a": script}, files=files)
    with background(root) as running:
        until(lambda: (root / "starts").exists() and "******** 8" in log(root, "a"))
        running.kill()
    (root / "open").touch()
    left = {path.name: path.read_bytes() for path in (root / "out/m.a").iterdir() if path.is_file()}
    assert "job.sh" in left and not [name for name in left if b"hidden-" in left[name]]


@pytest.mark.parametrize(
    "variable",
    ["MAX_TOKEN_LEN=163840", "INPUT_KEY=reward_model", "TOKENIZER=Llama3Tokenizer", "USE_TOKEN=1"],
)
def test_a_setting_is_no_secret(variable):
    assert Secrets([variable.split("=")]).masked(variable) == variable


def test_sigterm_leaves_no_temporary_file(run, root):
    run(root)
    with zipfile.ZipFile(root / "out.zip", "w") as archive:
        for path in (root / "out").rglob("*"):
            archive.write(path, path.relative_to(root))
        for number in range(3000):  # Unpacking these takes long enough to be interrupted.
            archive.writestr(f"out/m.a/output/shards/{number}", "")
    scratch = root / "scratch"
    scratch.mkdir()
    command = [*COMMAND, "-C", root, "golden", "compare", "--results", "out.zip"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as compare:
        while compare.poll() is None and not list(scratch.glob("*/out/out/m.a/output/shards")):
            time.sleep(0.001)
        compare.send_signal(signal.SIGTERM)
    assert list(scratch.iterdir()) == []

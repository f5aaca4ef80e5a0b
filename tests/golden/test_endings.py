"""Whole values do not make up for a job that died, wherever its end is recorded."""

import json
import shutil

import pytest

from tests.golden.samples import JOB, checkout, config, falling, leave, loss, project, save
from tests.support import write_tree

NAME = "golden_values_dev_dgx_h100.json"
GITHUB = "art/logs-my_Case-77-0a1b2c3d-0000"
GITLAB = "art/results/iteration=0/restart={}/assets/basic/my-case-dev-dgx-h100"
BEGINS = "[before the start of training step] datetime: now\n"
ENDS = BEGINS + "[exiting program at iteration 50] datetime: now\n"
GOOD = json.dumps(loss(falling()))


def repeat(number, log=ENDS, *codes, slurm_job="default"):
    """What one repeat leaves, with the exit status of each run that ended."""
    files = {f"logs/{number}/none_{slurm_job}/attempt_0/0/stdout.log": log}
    for run, code in enumerate(codes, 1):
        record = f".run_ci_barriers/{slurm_job}/repeat_{number}_run_{run}_status/node_0"
        files[record] = f"{code}\n"
    return files


def statuses(specgen, root, results="art"):
    commands = (["golden", "compare"], ["golden", "update", "--yes"], ["triage"])
    return {specgen(root, *command, "--results", results).status for command in commands}


@pytest.fixture
def root(tmp_path):
    (checkout(tmp_path) / NAME).write_text(GOOD)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "status"),
    [
        (repeat(1, ENDS, 0) | repeat(2, ENDS, 0), 0),
        (repeat(1, ENDS, 0) | repeat(2, BEGINS), 1),
        (repeat(1, ENDS, 0) | repeat(2, ""), 1),
        (repeat(1, ENDS, 0) | repeat(2, ENDS), 1),  # It hangs on its way out.
        (repeat(1, "", 0) | repeat(9, "", 0) | repeat(10, ""), 1),
        (repeat(1, ENDS, 0) | {".run_ci_barriers/default/repeat_1_run_1_start/node_1": ""}, 1),
        (repeat(1) | repeat(2), 0),  # Older test scripts record no status.
        (repeat(1) | repeat(2, BEGINS), 1),
        (repeat(1, ENDS, 1, slurm_job=99) | repeat(1, ENDS, 0, slurm_job=100), 0),
        (repeat(1, ENDS, 0, slurm_job=99) | repeat(1, ENDS, 1, slurm_job=100), 1),
    ],
)
def test_the_last_repeat_of_the_last_attempt_must_end(specgen, root, files, status):
    write_tree(root / GITHUB, {NAME: GOOD, **files})
    assert statuses(specgen, root) == {status}


def test_a_resume_test_must_end_its_second_run(specgen, tmp_path):
    (checkout(tmp_path, config(TEST_TYPE="ckpt-resume")) / NAME).write_text(GOOD)
    second = {NAME.replace(".json", "_2nd.json"): json.dumps(loss(falling(start=26)))}
    write_tree(tmp_path / GITHUB, {NAME: GOOD} | second | repeat(1, "", 0, 0) | repeat(2, "", 0))
    assert statuses(specgen, tmp_path) == {1}
    write_tree(tmp_path / GITHUB, repeat(2, "", 0, 0))
    assert statuses(specgen, tmp_path) == {0}


def test_a_job_that_compares_nothing_must_end_too(specgen, tmp_path):
    checkout(tmp_path, config(ENV_VARS={"SKIP_PYTEST": 1}))
    write_tree(tmp_path / GITHUB, repeat(1, BEGINS))
    [group] = specgen(tmp_path, "triage", "--results", "art", "--format", "json").json["groups"]
    assert group["kind"] == "timeout"


def test_one_platform_does_not_hide_the_crash_of_another(specgen, tmp_path):
    checkout(tmp_path, config(ENV_VARS={"SKIP_PYTEST": 1}), ("dgx_h100", "dgx_gb200"))
    for index, (code, crashed) in enumerate([(0, False), (1, True), (0, False)]):
        write_tree(tmp_path / f"{GITHUB}{index}", repeat(1, ENDS, code))
        report = specgen(tmp_path, "triage", "--results", "art", "--format", "json").json
        assert bool(report["groups"]) == crashed  # The third artifact is a second attempt.


@pytest.mark.parametrize(("last", "status"), [(GOOD, 0), (None, 1)])
def test_gitlabs_last_restart_counts(specgen, root, last, status):
    first = GOOD if status else json.dumps(loss(falling(20)))
    write_tree(root / GITLAB.format(2), {NAME: first})
    write_tree(root / GITLAB.format(10), {NAME: last} if last else {"jet_assets/a.log": ""})
    assert statuses(specgen, root) == {status}


@pytest.mark.parametrize(("code", "training", "status"), [(1, 0, 0), (1, 1, 1), (137, 0, 1)])
def test_only_a_failed_comparison_of_the_test_scripts_can_be_a_golden(
    specgen, tmp_path, code, training, status
):
    paths = "TRAINING_PARAMS_PATH=test_cases/gpt/a/model_config.yaml GOLDEN_VALUES_PATH=a.json"
    script = f'{paths} GPUS_PER_NODE=1; cp -r left/. "$OUTPUT_PATH"; exit {code}'
    root = project(tmp_path, script=script, gpus=1)
    (root / "specgen.yaml").write_text("driver: megatron-lm\n")
    save(root / "a.json", loss(falling(factor=1.001)))
    write_tree(root / "left", {"a.json": GOOD} | repeat(1, ENDS, training))
    [job] = specgen(root, "run", "--out", "out", "--gpus=1", "--format", "json").json["jobs"]
    assert job["failed_stage"] == ("job" if status else "comparison"), job["reason"]
    shutil.rmtree(root / "out" / JOB / "output/.run_ci_barriers")  # As GitHub's upload does.
    assert specgen(root, "golden", "update", "--results", "out", "--yes").status == status


def of_files(specgen, root, path):
    save(root / "golden.json", loss(falling()))
    commands = (["compare", "golden.json"], ["extract"], ["calibrate", "golden.json"])
    return {bool(specgen(root, "golden", *command, path).status) for command in commands}


@pytest.mark.parametrize(
    ("ended", "fails"),
    [
        ({"status": "failed", "failed_stage": "comparison"}, False),
        ({"status": "failed", "failed_stage": "job"}, True),
        ({"status": "timeout"}, True),
    ],
)
def test_a_named_file_of_a_job_that_died(specgen, tmp_path, ended, fails):
    leave(tmp_path, loss(falling()), **ended)
    assert of_files(specgen, tmp_path, f"results/{JOB}/output/metrics.json") == {fails}


def test_a_named_file_of_an_artifact_is_judged_by_its_repeat(specgen, tmp_path):
    files = dict.fromkeys([NAME, "tensorboard/1/m.json", "tensorboard/2/m.json"], GOOD)
    write_tree(tmp_path / GITHUB, files | repeat(1, ENDS, 0) | repeat(2, ENDS, 1))
    verdicts = [of_files(specgen, tmp_path, f"{GITHUB}/{name}") for name in files]
    assert verdicts == [{True}, {False}, {True}]


HYDRA = (
    "Error executing job with overrides: []\nTraceback (most recent call last):\nKeyError: 'x'\n"
    "Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
)
KILLED = "run.sh: line 3:   412 Killed                  python3 -m verl.trainer.main_ppo\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (KILLED, 1),
        ("Final validation metrics: None\n" + KILLED, 0),
        ("Status message: Job entrypoint command failed with exit code 137\n", 1),
        ("2026-08-22T10:00:00.0Z ##[error]The operation was canceled.\n", 1),
        (HYDRA + "Training completed\n", 1),
        ("Traceback (most recent call last):\nOSError: no upload\nTraining completed\n", 0),
    ],
)
def test_a_log_that_ends_in_the_words_of_a_shell_or_launcher(specgen, tmp_path, ending, status):
    steps = "".join(f"step:{step} - actor/loss:0.5\n" for step in (1, 2, 3))
    write_tree(tmp_path, {"train.log": steps + ending})
    assert specgen(tmp_path, "golden", "extract", "train.log").status == status


def test_a_script_that_says_training_is_done_does_not_hide_a_crash(specgen, tmp_path):
    root = project(tmp_path, config(metrics=[]), script="cat crash.txt; echo Training done")
    assert specgen(write_tree(root, {"crash.txt": HYDRA}), "run", "--out", "out").status == 1
    assert specgen(write_tree(root, {"crash.txt": ""}), "run", "--out", "out").status == 0


def test_triage_calls_the_job_of_a_killed_run_cancelled(specgen, tmp_path):
    leave(project(tmp_path), loss(falling()))
    save(tmp_path / "results" / JOB / "running.json", {"version": 1})
    report = specgen(tmp_path, "triage", "--results", "results", "--format", "json").json
    assert [group["kind"] for group in report["groups"]] == ["cancelled"]

"""The generated pipelines, started for real on the tiny example."""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from junitparser import JUnitXml

from tests.plan.suites import edit, emit, matrix, run_step, sized
from tests.support import REPOSITORY, commit_all, program, write_tree

GOOD, SPOILT = "tiny.tiny_lm_resume.dev.mr.cpu", "tiny.tiny_lm.dev.mr.cpu"


def example(root):
    """The example suite, with a learning rate that one test's golden does not match."""
    for folder in ("test_cases", "golden_values"):
        shutil.copytree(REPOSITORY / folder, root / folder)
    shutil.copy(REPOSITORY / "specgen.yaml", root)
    config = root / "test_cases/tiny/tiny_lm/model_config.yaml"
    spoilt, count = re.subn(r"--lr: .*", "--lr: 0.0123", config.read_text())
    assert count == 1
    config.write_text(spoilt)
    return root


def failures(junit):
    cases = [case for suite in JUnitXml.fromfile(str(junit)) for case in suite]
    assert cases
    return sum(not case.is_passed for case in cases)


def test_the_child_pipeline_under_gitlab_ci_local(specgen, tmp_path):
    root = example(tmp_path / "project")
    commit_all(root)
    write_tree(root, {"child.yml": emit(specgen, root, "gitlab", "--model", "tiny").encode()})
    done = subprocess.run(
        [program("gitlab-ci-local"), "--file", "child.yml", "--shell-isolation", "--no-color"],
        cwd=root,
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    verdicts = re.findall(r"(?m)^ *(PASS|FAIL) +(\S+)", done.stdout)
    assert sorted(verdicts) == [("FAIL", SPOILT), ("PASS", GOOD)], done.stdout + done.stderr
    assert done.returncode == 1
    reports = root.glob(".gitlab-ci-local/artifacts/*/specgen-results/junit.xml")
    assert sorted(bool(failures(report)) for report in reports) == [False, True]


@pytest.mark.parametrize(("code", "verdict"), [(0, "PASS"), (5, "FAIL")])
def test_a_gitlab_pipeline_in_which_every_test_skips_fails(specgen, tmp_path, code, verdict):
    cases = {"a": {"script": "exit 5", "gpus": 0}, "b": {"script": f"exit {code}", "gpus": 0}}
    root = sized(tmp_path / "project", cases, run={"skip_exit_code": 5})
    commit_all(root)
    write_tree(root, {"child.yml": emit(specgen, root, "gitlab").encode()})
    command = [program("gitlab-ci-local"), "--file", "child.yml", "--shell-isolation", "--no-color"]
    env = os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert re.findall(r"(?m)^ *(PASS|FAIL) +something was tested", done.stdout) == [verdict]


def test_gitlab_uploads_no_checkpoint_and_no_more_than_its_limit(specgen, tmp_path):
    files = {
        "checkpoints/i/meta": 1,
        "checkpoints/last": 1,
        "run/a.distcp": 1,
        "my dump": 2000,
        "kept.txt": 1,
    }
    script = "cd {artifacts_dir}; mkdir -p checkpoints/i run"
    for name, size in files.items():
        script += f"; head -c {size}K /dev/zero > '{name}'"
    ci = {"gitlab": {"upload_megabytes": 1}}
    root = sized(tmp_path / "project", {"a": {"script": script, "gpus": 0}}, ci=ci)
    commit_all(root)
    write_tree(root, {"child.yml": emit(specgen, root, "gitlab").encode()})
    command = [program("gitlab-ci-local"), "--file", "child.yml", "--shell-isolation"]
    env = os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "output/my dump" in done.stdout, done.stdout + done.stderr
    uploaded = root.glob(".gitlab-ci-local/artifacts/*/specgen-results/*/output/**/*")
    assert [path.name for path in uploaded if path.is_file()] == ["kept.txt"]


@pytest.mark.parametrize(("job", "status"), [(GOOD, 0), (SPOILT, 1)])
def test_the_workflow_runs_a_project_in_a_subfolder(specgen, tmp_path, job, status):
    root = example(tmp_path / "my suite")
    edit(root, "specgen.yaml", "\nrunners:", "\nci: {setup: touch prepared}\nrunners:")
    commit_all(tmp_path)
    _, install, run, upload = yaml.safe_load(emit(specgen, root, "github"))["jobs"]["test"]["steps"]
    (entry,) = matrix(specgen, root, "--job", job)
    assert run_step(install, tmp_path, GITHUB_PATH=str(tmp_path / "path")).returncode == 0
    done = run_step(run, tmp_path, JOBS=entry["jobs"], EXECUTOR=entry["executor"])
    assert done.returncode == status, done.stderr
    assert (tmp_path / "prepared").exists()
    assert bool(failures(tmp_path / upload["with"]["path"].splitlines()[0] / "junit.xml")) == bool(
        status
    )

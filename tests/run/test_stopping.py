"""Time limits, Ctrl-C and restarts: nothing is left running, and nothing is lost."""

import json
import random
import signal
import subprocess

import pytest

from specgen.run import process
from tests.run.cluster import until
from tests.run.projects import (
    GATE,
    background,
    is_up,
    processes_in,
    project,
    results,
    starts,
    statuses,
)
from tests.support import commit_all, write_tree

pytestmark = pytest.mark.usefixtures("nvidia_smi")

# In the group, in a session of their own as torchrun's workers are, and without an environment.
STRAYS = "sleep 300 & setsid sleep 300 & env -i sleep 300 &"


def test_a_time_limit_ends_all_that_the_job_started_and_nothing_else(run, monkeypatch, tmp_path):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.5)
    jobs = {
        "deaf": {"script": f"trap '' TERM; {STRAYS} sleep 300", "time_limit": 1, "gpus": 1},
        "sly": {"script": "trap 'exit 0' TERM; sleep 300 & wait", "time_limit": 1, "gpus": 1},
        "next": {"script": "sleep 1.8", "gpus": 1},
    }
    root = project(tmp_path, jobs)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=root) as bystander:
        assert run(root, "--gpus", 3).status == 1
        assert processes_in(root) == [bystander.pid]
    assert statuses(root) == {"deaf": "timeout", "sly": "timeout", "next": "passed"}
    assert results(root)["sly"]["reason"] == "ran past its time limit of 1s"


def crowd(root):
    """200 jobs, each of which fails if it finds one of its devices or its port in use."""
    script = f"""
        held=(${{CUDA_VISIBLE_DEVICES//,/ }})
        [ "${{#held[@]}}" = WANTED ] || exit 8
        held+=($MASTER_PORT)
        cd held && mkdir "${{held[@]}}" || exit 9
        cd ..
        {STRAYS}
        sleep 0.02
        cd held && rmdir "${{held[@]}}"
    """
    sizes = random.Random(6).choices([1, 1, 2, 4, 8], k=200)
    jobs = {
        f"j{index}": {"script": script.replace("WANTED", str(size)), "gpus": size}
        for index, size in enumerate(sizes)
    }
    (root / "held").mkdir()
    return project(root, jobs)


def test_200_jobs_never_share_a_device_also_across_ctrl_c(run, tmp_path):
    root = crowd(tmp_path)
    with background(root, "--gpus", 8) as first:
        until(lambda: len(list(root.glob("out/*/status.json"))) >= 60)
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 130
    assert processes_in(root) == []
    before = results(root)
    assert len(before) == 200
    assert {job["status"] for job in before.values()} == {"passed", "cancelled"}
    for lock in (root / "held").iterdir():
        lock.rmdir()
    assert run(root, "--gpus", 8).status == 0
    assert processes_in(root) == []
    assert set(statuses(root).values()) == {"passed"}
    after = results(root)
    assert all(after[case] == job for case, job in before.items() if job["status"] == "passed")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP])
def test_other_signals_stop_a_run_as_ctrl_c_does(tmp_path, number):
    root = project(tmp_path, {"a": f"{STRAYS} {GATE}"})
    with background(root) as running:
        until(lambda: is_up(root, "a"))
        running.send_signal(number)
        assert running.wait(60) == 130
    assert (statuses(root), processes_in(root)) == ({"a": "cancelled"}, [])
    assert "<error" in (root / "out/junit.xml").read_text()


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    root = project(tmp_path, {"a": f"trap '' TERM; {GATE}"})
    with background(root) as running:
        until(lambda: is_up(root, "a"))
        running.send_signal(signal.SIGINT)
        until(lambda: "ending 1 job" in (root / "said").read_text())
        running.send_signal(signal.SIGINT)
        assert running.wait(process.GRACE_SECONDS - 2) == 130
    assert processes_in(root) == []


@pytest.fixture
def killed(tmp_path):
    """A project whose run was killed after one pass and one failure, with a job still going."""
    jobs = {
        "ok": {"script": "echo >> starts", "gpus": 1, "time_limit": 900},
        "bad": {"script": "echo >> starts; false", "gpus": 1, "time_limit": 800},
        "slow": {"script": f"[ -e again ] || {{ {GATE}; }}", "gpus": 1, "time_limit": 60},
    }
    root = project(tmp_path, jobs, files={"train.py": "", ".gitignore": "out\n"})
    commit_all(root)
    with background(root, "--gpus", 1) as running:
        until(lambda: is_up(root, "slow") and starts(root) == 3)
        running.kill()
    assert processes_in(root)
    (root / "again").touch()
    yield root
    (root / "open").touch()


def test_a_killed_run_resumes_and_ends_its_orphans(run, killed):
    assert statuses(killed) == {"ok": "passed", "bad": "failed"}
    assert not (killed / "out/junit.xml").exists()
    assert run(killed, "--gpus", 1).status == 1
    assert statuses(killed) == {"ok": "passed", "bad": "failed", "slow": "passed"}
    assert (starts(killed), processes_in(killed)) == (3, [])
    assert not results(killed)["slow"]["flaky"]
    run(killed, "--gpus", 1)
    assert starts(killed) == 5


def test_results_of_other_code_are_not_resumed(run, killed):
    write_tree(killed, {"train.py": "edited"})
    assert "source files have changed" in run(killed, "--gpus", 1).stderr
    assert (starts(killed), processes_in(killed)) == (5, [])


def test_fresh_does_not_resume(run, killed):
    run(killed, "--gpus", 1, "--fresh")
    assert (starts(killed), processes_in(killed)) == (5, [])


def test_two_runs_do_not_share_a_folder(run, tmp_path):
    root = project(tmp_path, {"a": GATE})
    with background(root) as first:
        until(lambda: is_up(root, "a"))
        second = run(root)
        (root / "open").touch()
        assert first.wait(60) == 0
    assert second.status == 2 and "another `specgen run`" in second.stderr


def test_a_job_left_on_slurm_is_not_overwritten_by_a_local_run(run, tmp_path):
    record = json.dumps({"version": 1, "executor": "slurm"})
    result = run(project(tmp_path, {"a": "true"}, files={"out/m.a/running.json": record}))
    assert result.status == 2 and "--executor slurm may still be running m.a" in result.stderr

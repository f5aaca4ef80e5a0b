"""`specgen run` on this machine: devices, verdicts, retries and reports."""

import json
import os
import pty
import subprocess

import pytest
from junitparser import JUnitXml

from specgen.results.folder import read_durations
from tests.run.projects import CONFIG, golden, log, losses, project, results, statuses
from tests.support import COMMAND, commit_all, write_tree

SHOW = "echo $CUDA_VISIBLE_DEVICES"
GOLDEN = "golden_values/m/a/default_default.json"
COMPARED = {"test_cases/m/a/model_config.yaml": CONFIG, GOLDEN: golden(3, 2, 1)}


def junit(root):
    [suite] = JUnitXml.fromfile(str(root / "out/junit.xml"))
    return {case.name: case for case in suite}


def test_a_run_fills_the_results_folder(run, tmp_path):
    jobs = {"ok": "pwd; echo $OUTPUT_PATH", "bad": "echo boom >&2; exit 3", "big": {"gpus": 8}}
    jobs["big"]["script"] = "true"
    root = project(tmp_path, jobs)
    result = run(root, "--format", "json")
    assert result.status == 1
    assert result.json == json.loads((root / "out/run.json").read_text())
    ok, bad, big = result.json["jobs"]
    assert (ok["status"], ok["attempts"], ok["log"]) == ("passed", 1, "m.ok/job.log")
    assert "compares nothing" in ok["reason"]
    assert (bad["status"], bad["exit_code"], bad["failed_stage"]) == ("failed", 3, "job")
    assert (big["status"], big["attempts"], big["log"]) == ("skipped", 0, None)
    assert big["reason"] == "needs 8 GPUs, and this run has 0"
    assert log(root, "ok").splitlines()[:2] == [str(root), f"{root}/out/m.ok/output"]
    assert sorted(os.listdir(root / "out/m.ok")) == ["job.log", "job.sh", "output", "status.json"]
    cases = junit(root)
    assert cases["m.ok"].is_passed and cases["m.big"].is_skipped
    assert "boom" in cases["m.bad"].result[0].text
    assert "m.bad" in (root / "out/report.html").read_text()
    assert list(read_durations(root / "out")) == ["m.ok"]


def test_the_summary_has_the_tail_of_each_failure(run, tmp_path):
    result = run(project(tmp_path, {"ok": "echo quiet", "bad": "seq 1000; kill -9 $$"}))
    assert "exit status 137 (SIGKILL)" in result.stdout
    assert "| 1000\n" in result.stdout and "| 900\n" not in result.stdout
    assert "quiet" not in result.stdout + result.stderr
    assert result.stdout.endswith("2 jobs: 1 failed, 1 passed\n")


def test_all_skipped_fails_but_an_empty_plan_does_not(run, tmp_path):
    settings = "groups: {core: {select: {model: m}}}\nignore_paths: ['*.md']"
    root = project(tmp_path, {"a": {"script": "true", "nodes": 2}}, settings)
    result = run(root)
    assert result.status == 1 and "nothing was tested" in result.stderr
    assert "needs 2 nodes" in results(root)["a"]["reason"]
    for options in (["--label", "unrelated"], ["--changed", "README.md"]):
        result = run(root, *options, "--format", "json")
        assert (result.status, result.json["jobs"], junit(root)) == (0, [], {})
    assert run(root, "--model", "nothing").status == 1


def test_a_job_that_is_asked_for_by_id_must_run(run, tmp_path):
    root = project(tmp_path, {"a": "true", "b": {"script": "true", "gpus": 4}})
    assert run(root, "--job", "m.*").status == 0
    result = run(root, "--job", "m.a,m.b")
    assert result.status == 1 and "--job asks for m.b" in result.stderr


def test_a_metric_that_cannot_be_compared_is_shown_and_fails_the_job(run, tmp_path):
    config = {"test_cases/m/a/model_config.yaml": CONFIG.replace("lm loss", "lm loss, lm los")}
    root = project(tmp_path, {"a": losses(3, 2, 1)}, files=COMPARED | config)
    assert run(root).status == 1
    assert "lm los: cannot compare" in results(root)["a"]["reason"]


def test_a_dry_run_writes_nothing(run, tmp_path):
    root = project(tmp_path, {"a": "touch ran", "b": {"script": "true", "gpus": 4}})
    result = run(root, "--dry-run", "--gpus", 2)
    assert result.status == 0 and "1 of 2 jobs to run on 2 GPUs" in result.stdout
    planned = run(root, "--dry-run", "--format", "json").json["jobs"]
    assert [job["action"] for job in planned] == ["run", "skip"]
    assert not (root / "out").exists() and not (root / "ran").exists()


def test_an_error_in_a_selected_job_stops_the_run(run, tmp_path):
    config = "TEST_TYPE: regular\nMODEL_ARGS: {--tensor-model-parallel-size: 3}"
    jobs = {"a": {"entrypoint": "train.py", "gpus": 8}, "b": "touch ran"}
    root = project(tmp_path, jobs, files={"test_cases/m/a/model_config.yaml": config})
    result = run(root)
    assert result.status == 1 and "error[world-size]" in result.stderr
    assert not (root / "ran").exists()
    assert run(root, "--test-case", "b").status == 0


@pytest.mark.parametrize(
    ("visible", "program", "options", "expected"),
    [
        (None, "exit 9", ["--gpus", 2], "0,1"),
        (None, "echo 0; echo 1; echo 2", [], "0,1"),
        ("5, 3,7", "exit 9", [], "5,3"),
        ("4,4,6", "exit 9", ["--gpus", 2], "4,6"),
        ("GPU-8f6d-1a,MIG-GPU-77/1/0", "exit 9", [], "GPU-8f6d-1a,MIG-GPU-77/1/0"),
        ("0,-1,1", "exit 9", [], None),
        ("", "echo 0; echo 1", [], None),
        (None, "echo 0; echo 1", ["--gpus", 0], None),
        (None, "echo No devices were found; exit 6", [], None),
    ],
)
def test_where_gpus_come_from(
    run, nvidia_smi, monkeypatch, tmp_path, visible, program, options, expected
):
    nvidia_smi(program)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    root = project(tmp_path, {"gpu": {"script": SHOW, "gpus": 2}, "cpu": SHOW})
    assert run(root, *options).status == 0
    assert log(root, "cpu").startswith("\n")
    if expected is None:
        assert statuses(root)["gpu"] == "skipped"
    else:
        assert log(root, "gpu").splitlines()[0] == expected


def test_gpus_beyond_the_visible_ones_are_refused(run, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    result = run(project(tmp_path, {"a": "true"}), "--gpus", 2)
    assert result.status == 2 and "CUDA_VISIBLE_DEVICES lists 1 GPU" in result.stderr


def test_jobs_that_fit_run_side_by_side(run, tmp_path):
    meet = "touch here.$MASTER_PORT; until set -- here.*; [ $# = 3 ]; do sleep 0.02; done"
    jobs = {
        f"j{index}": {"script": f"{SHOW}; {meet}", "gpus": gpus, "time_limit": 20}
        for index, gpus in enumerate((1, 2, 1))
    }
    root = project(tmp_path, jobs)
    assert run(root, "--gpus", 4).status == 0
    devices = ",".join(log(root, case).splitlines()[0] for case in jobs)
    assert sorted(devices.split(",")) == ["0", "1", "2", "3"]


def test_cpu_jobs_are_bounded_by_cores(tmp_path):
    script = "mkdir core || exit; sleep 0.1; rmdir core"
    root = project(tmp_path, {case: {"script": script, "ranks_per_node": 2} for case in "abc"})
    one_core = {min(os.sched_getaffinity(0))}
    done = subprocess.run(
        [*COMMAND, "run", "--out", "out", "--gpus", "0"],
        cwd=root,
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
    )
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("script", "stage", "reason"),
    [
        (losses(3, 2, 1), None, "within tolerance"),
        (losses(3, 9, 1), "comparison", "step 2"),
        (losses(3, 2), "comparison", "incomplete"),
        ("true", "comparison", "no results"),
        (losses(3, 2, 1) + "; exit 1", "job", "exit status 1"),
    ],
)
def test_results_are_compared_with_the_golden(run, tmp_path, script, stage, reason):
    root = project(tmp_path, {"a": script}, files=COMPARED)
    assert run(root).status == int(stage is not None)
    assert results(root)["a"]["failed_stage"] == stage
    assert reason in results(root)["a"]["reason"]


def test_an_earlier_runs_output_cannot_pass_a_dead_job(run, tmp_path):
    root = project(tmp_path, {"a": f"[ -e dead ] || {losses(3, 2, 1)}"}, files=COMPARED)
    assert run(root).status == 0
    (root / "dead").touch()
    assert run(root).status == 1


@pytest.mark.parametrize("content", [None, "{}", "not JSON"])
def test_a_job_without_a_sound_golden_runs_but_does_not_pass(run, tmp_path, content):
    root = project(tmp_path, {"a": losses(3, 2, 1)}, files=COMPARED)
    (root / GOLDEN).unlink()
    if content:
        (root / GOLDEN).write_text(content)
    assert run(root).status == 1
    assert results(root)["a"]["failed_stage"] == "comparison"


def test_lightweight_is_said_aloud_and_never_inherited(run, monkeypatch, tmp_path):
    root = project(tmp_path, {"a": "echo $ENABLE_LIGHTWEIGHT_MODE"}, files=COMPARED)
    assert run(root, "--lightweight").status == 0
    assert results(root)["a"]["reason"] == "compares nothing, because of --lightweight"
    assert log(root, "a").startswith("true")
    monkeypatch.setenv("ENABLE_LIGHTWEIGHT_MODE", "true")
    assert run(root).status == 1 and log(root, "a").startswith("false")


def test_a_pass_on_retry_is_flaky(run, tmp_path):
    second = "[ -e tried ] || { touch tried $OUTPUT_PATH/old; echo first; exit 5; }"
    root = project(tmp_path, {"flaky": f"{second}; [ ! -e $OUTPUT_PATH/old ]", "bad": "false"})
    result = run(root, "--retries", 2)
    flaky, bad = results(root).values()
    assert (flaky["status"], flaky["attempts"], flaky["flaky"]) == ("passed", 2, True)
    assert "the first failed: exit status 5" in flaky["reason"]
    assert "passed (flaky)" in result.stdout and "flaky" in junit(root)["m.flaky"].system_out
    assert (root / "out/m.flaky/job.attempt-1.log").read_text().startswith("first")
    assert (bad["status"], bad["attempts"], bad["flaky"]) == ("failed", 3, False)


def test_an_allowed_failure_fails_nothing_else(run, tmp_path):
    allowed = {"script": "false", "allow_failure": True, "gpus": 1, "time_limit": 9000}
    root = project(tmp_path, {"a": allowed, "b": {"script": "true", "gpus": 1}})
    assert run(root, "--fail-fast", "--gpus", 1).status == 0
    assert statuses(root) == {"a": "failed", "b": "passed"}
    assert junit(root)["m.a"].is_skipped


def test_fail_fast_cancels_running_and_waiting_jobs(run, tmp_path):
    jobs = {
        "bad": {"script": "false", "gpus": 1},
        "slow": {"script": "sleep 60", "gpus": 1},
        "late": {"script": "true", "gpus": 1, "time_limit": 5},
    }
    root = project(tmp_path, jobs)
    assert run(root, "--fail-fast", "--gpus", 2).status == 1
    assert statuses(root) == {"bad": "failed", "slow": "cancelled", "late": "cancelled"}
    assert results(root)["late"]["reason"] == "--fail-fast, after m.bad"
    assert results(root)["late"]["attempts"] == 0


def test_rerun_failed_keeps_the_passes(run, tmp_path):
    root = project(tmp_path, {"ok": "echo >> runs", "bad": "bash fix.sh"})
    assert run(root, "--rerun-failed").status == 2
    commit_all(write_tree(root, {"fix.sh": "false", ".gitignore": "out"}))
    assert run(root).status == 1
    project(root, {"ok": "echo >> runs", "bad": "bash fix.sh", "new": "false"})
    write_tree(root, {"fix.sh": "true"})
    assert run(root, "--rerun-failed").status == 0
    assert statuses(root) == {"ok": "passed", "bad": "passed"}
    assert (root / "runs").read_text() == "\n"
    project(root, {"ok": "false"})
    assert run(root, "--rerun-failed").status == 1


def test_a_kept_pass_must_match_todays_golden(run, tmp_path):
    root = project(tmp_path, {"a": losses(3, 2, 1)}, files=COMPARED)
    assert run(root).status == 0
    write_tree(root, {GOLDEN: golden(3, 2, 7)})
    assert run(root, "--rerun-failed").status == 1


def test_follow_labels_every_line(run, tmp_path):
    script = r"printf 'one\n\033[31m10%%\r100%%\033[0m\n\033]0;title\a\377\nno end'; kill -9 $$"
    result = run(project(tmp_path, {"a": script, "b": "echo two"}), "--follow")
    relayed = [line for line in result.stderr.splitlines() if line.startswith("[m.a] ")]
    assert relayed[:3] == ["[m.a] one", "[m.a] 100%", "[m.a] \\x1b]0;title\\x07\ufffd"]
    assert relayed[3].startswith("[m.a] no end") and "[m.b] two\n" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


def test_hostile_names_and_logs_pass_through_every_report(run, tmp_path):
    name = "<script>'\"$(touch pwned)\n\x1b[31m]]>${{{{ x }}}}"
    script = r"printf '<script>\0\1\033[31m]]>'; head -c 300000 /dev/zero | tr '\0' x; false"
    root = project(tmp_path / "a b%j'$x", {"../up": {"script": script, "name": name}})
    result = run(root)
    assert result.status == 1 and "\x1b" not in result.stdout and len(result.stdout) < 5000
    [case] = junit(root).values()
    assert case.classname.startswith("<script>")
    assert "<script>" not in (root / "out/report.html").read_text()
    assert not list(tmp_path.rglob("pwned")) and not (root / "up").exists()


def test_a_terminal_gets_a_progress_bar(tmp_path):
    root = project(tmp_path, {"a": "sleep 0.4"})
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    command = [*COMMAND, "run", "--out", "out", "--gpus", "0"]
    with subprocess.Popen(command, cwd=root, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert b"0/1" in shown and b"\x1b[?25h" in shown


def test_an_unwritable_results_folder_is_an_error(specgen, tmp_path):
    root = project(tmp_path, {"a": "touch ran"})
    result = specgen(root, "run", "--gpus", 0, "--out", "specgen.yaml/out")
    assert result.status == 2 and not (root / "ran").exists()


def test_a_config_cannot_take_another_jobs_device_or_port(run, tmp_path):
    config = (
        "FRAMEWORK: other\nMETRICS: []\nENV_VARS: {CUDA_VISIBLE_DEVICES: 7, MASTER_PORT: 1, A: b}"
    )
    job = {"script": 'echo "$CUDA_VISIBLE_DEVICES $((MASTER_PORT > 1)) $A"', "gpus": 1}
    root = project(tmp_path, {"a": job}, files={"test_cases/m/a/model_config.yaml": config})
    assert run(root, "--gpus", 1).status == 0
    assert log(root, "a").startswith("0 1 b\n")

"""The `run` section: skipping, retrying only what is flaky, and ports."""

import pytest

from specgen.run import logs
from tests.run.projects import log, project, results, statuses

ONCE = "[ -e {0} ] || {{ touch {0}; echo '{1}'; exit 1; }}"


def test_an_exit_code_means_skipped_only_where_the_project_says_so(run, specgen, tmp_path):
    settings = "run: {skip_exit_code: 5, test_cases: {'strict*': {skip_exit_code: null}}}"
    jobs = {"a": "exit 5", "b": "exit 6", "strict_c": "exit 5"}
    root = project(tmp_path, jobs, settings)
    assert run(root, "--retries", 1).status == 1
    assert statuses(root) == {"a": "skipped", "b": "failed", "strict_c": "failed"}
    assert (results(root)["a"]["attempts"], results(root)["a"]["exit_code"]) == (1, 5)
    alone = run(root, "--job", "m.a")
    assert alone.status == 1 and "nothing was tested" in alone.stderr
    assert "<skipped" in (root / "out/junit.xml").read_text()
    assert specgen(root, "golden", "compare", "--results", "out").status != 0


def test_the_summary_says_that_nothing_was_tested(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    run(project(tmp_path, {"a": "exit 5"}, "run: {skip_exit_code: 5}"))
    assert "nothing was tested" in summary.read_text()


def test_settings_for_a_test_case_that_does_not_exist_are_named(run, tmp_path):
    settings = "run: {test_cases: {'ray*': {ports: 9}, 'rya*': {ports: 9}}}"
    said = run(project(tmp_path, {"ray": "true"}, settings), "--dry-run").stderr
    assert "no test case matches rya*\n" in said


def test_a_skip_does_not_hide_an_earlier_failure(run, tmp_path):
    root = project(
        tmp_path, {"a": ONCE.format("a", "boom") + "; exit 5"}, "run: {skip_exit_code: 5}"
    )
    assert run(root, "--retries", 1).status == 1
    assert "the first failed: exit status 1" in results(root)["a"]["reason"]


def test_only_listed_failures_are_retried(run, tmp_path):
    jobs = {
        "net": ONCE.format("net", "x: free(): invalid [pointer] y"),
        "bug": ONCE.format("bug", "free: invalid p"),
        "later": ONCE.format("later", "Read timed out") + "; exit 2",
    }
    root = project(tmp_path, jobs, "run: {retry_on: ['free(): invalid [pointer]', Read timed out]}")
    result = run(root, "--retries", 3)
    ended = {case: (job["status"], job["attempts"]) for case, job in results(root).items()}
    assert ended == {"net": ("passed", 2), "bug": ("failed", 1), "later": ("failed", 2)}
    assert "invalid [pointer]" in results(root)["net"]["reason"]
    assert "m.bug: not retried" in result.stderr


def test_a_text_is_found_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_CHUNK_BYTES", 4)
    for before in range(5):
        (tmp_path / "log").write_bytes(b"\xff" * before + "déjà vu\n".encode())
        assert logs.first_found(tmp_path / "log", ["vue", "déjà vu"]) == "déjà vu"


def test_jobs_that_run_together_have_ports_of_their_own(run, tmp_path):
    # Each holds a lock named after its range. Only two such ranges exist, so the third must wait.
    script = "p=$SPECGEN_PORT_RANGE; echo $p; mkdir $p && sleep 0.2 && rmdir $p"
    jobs = {name: {"script": script, "gpus": 1} for name in "abc"}
    root = project(tmp_path, jobs, "run: {ports: 2000}\nlauncher: env -i PATH=$PATH")
    assert run(root, "--gpus", 3).status == 0
    assert {log(root, name).split()[0] for name in "abc"} == {"61000,63000", "63000,65000"}


@pytest.mark.parametrize("line", ["skip_exit_code: 0", "ports: 5000", "retry_on: ['']"])
def test_a_value_that_would_hide_failures_or_never_fit_is_refused(run, tmp_path, line):
    result = run(project(tmp_path, {"a": "true"}, f"run:\n  {line}"))
    assert result.status == 2 and "specgen.yaml:2:" in result.stderr


def test_the_summary_for_github(run, monkeypatch, tmp_path):
    summary = tmp_path / "summary"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    root = project(tmp_path, {"a": "true", "b": "exit 3"})
    assert run(root).status == 1
    lines = summary.read_text().splitlines()
    assert lines[:2] == ["earlier", "### 2 jobs: 1 failed, 1 passed"]
    assert "| m.b | exit status 3 |" in lines[5]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "gone/summary"))
    result = run(root, "--job", "m.a")
    assert result.status == 0 and "cannot write the summary" in result.stderr

"""The repository's own suite, as its README runs it."""

from tests.run.projects import example, refresh_cycle, results


def test_run_fail_refresh_and_pass(run, specgen, tmp_path):
    refresh_cycle(tmp_path, run, specgen)


def test_without_gpus_the_mr_scope_runs_what_it_can_and_plan_learns_from_it(run, specgen, tmp_path):
    root = example(tmp_path)
    assert run(root, "--scope", "mr").status == 0
    for case, job in results(root).items():
        assert job["status"] == ("passed" if case.startswith("tiny") else "skipped")
    plan = specgen(root, "plan", "--model", "tiny", "--durations", "out", "--format", "json").json
    assert max(job["end"] for job in plan["jobs"]) < 120

"""Results that are cut short or out of date neither pass nor become a golden."""

import pytest

from tests.run.cluster import until
from tests.run.projects import (
    CONFIG,
    GATE,
    background,
    golden,
    is_up,
    losses,
    project,
    results,
    statuses,
)
from tests.support import commit_all, write_tree

COMPARE = ("golden", "compare", "--results", "out")
UPDATE = ("golden", "update", "--results", "out", "--yes", "--accept-shift")
GOLDEN = "golden_values/m/{}/default_default.json"


def suite(root, script, cases="a", config=CONFIG, **spec):
    files = {f"test_cases/m/{case}/model_config.yaml": config for case in cases}
    return project(root, {case: {"script": script, **spec} for case in cases}, files=files)


def assert_void(specgen, root, words):
    update = specgen(root, *UPDATE)
    assert (update.status, words in update.stdout) == (1, True), update.stdout
    assert not (root / "golden_values").exists()
    write_tree(root, {GOLDEN.format("a"): golden(3, 2)})
    compared = specgen(root, *COMPARE)
    assert (compared.status, words in compared.stdout) == (1, True), compared.stdout


def test_a_job_that_has_not_ended(specgen, tmp_path):
    root = suite(tmp_path, f"{losses(3, 2)}; {GATE}")
    with background(root) as run:
        until(lambda: is_up(root, "a"))
        assert_void(specgen, root, "has not ended")
        (root / "open").touch()
        run.wait(30)
    assert specgen(root, *COMPARE).status == 0


def test_a_lightweight_run(specgen, run, tmp_path):
    assert run(suite(tmp_path, losses(3, 2)), "--lightweight").status == 0
    assert_void(specgen, tmp_path, "lightweight mode")
    triage = ("triage", *COMPARE[2:], "--format", "json")
    assert specgen(tmp_path, *triage).json["groups"] == []
    run(suite(tmp_path, "echo '[rank0]: KeyError: 1'; exit 1"), "--lightweight")
    assert [group["cause"] for group in specgen(tmp_path, *triage).json["groups"]] == [
        "KeyError: 1"
    ]


def test_a_run_with_other_arguments(specgen, run, tmp_path):
    run(suite(tmp_path, losses(3, 2)))
    suite(tmp_path, losses(3, 2), config=CONFIG.replace("--lr: 1", "--lr: 2"))
    assert_void(specgen, tmp_path, "other arguments")


def test_mending_the_list_of_metrics_needs_no_new_run(specgen, run, tmp_path):
    run(suite(tmp_path, losses(3, 2), config=CONFIG.replace("lm loss", "total loss")))
    assert "only lm loss; list the ones to compare" in specgen(tmp_path, *UPDATE).stdout
    suite(tmp_path, losses(3, 2))
    assert specgen(tmp_path, *UPDATE).status == 0


def test_an_earlier_run_in_the_folder_counts_until_the_sources_change(specgen, run, tmp_path):
    root = suite(tmp_path, "bash train.sh", "ab")
    goldens = {GOLDEN.format(case): golden(3, 2) for case in "ab"}
    commit_all(write_tree(root, {"train.sh": losses(9, 9), **goldens}))
    run(root)
    assert specgen(root, *UPDATE, "--test-case=a").status == 0
    assert run(root, "--test-case=a").status == 0
    assert "from an earlier run" in specgen(root, *UPDATE, "--dry-run").stdout
    write_tree(root, {"train.sh": losses(3, 2)})
    run(root, "--test-case=a")
    assert specgen(root, *UPDATE).status == 0
    assert (root / GOLDEN.format("b")).read_text() == golden(3, 2)
    assert "m.b: the job was not in the last run" in specgen(root, *COMPARE).stdout


@pytest.mark.parametrize(
    "place", ["{root}/old.json", "../../../old.json", "$OUTPUT_PATH/../../../old.json"]
)
def test_results_outside_the_output_folder_are_not_read(run, tmp_path, place):
    suite(tmp_path, "true", results=place.format(root=tmp_path))
    write_tree(tmp_path, {"old.json": golden(3, 2), GOLDEN.format("a"): golden(3, 2)})
    assert run(tmp_path).status == 1
    assert "not under $OUTPUT_PATH" in results(tmp_path)["a"]["reason"]


def test_a_run_of_unstated_length_is_not_vouched_for(specgen, run, tmp_path):
    run(suite(tmp_path, losses(3, 2)))
    assert "check that the run reached its last step" in specgen(tmp_path, *UPDATE).stdout
    run(suite(tmp_path, losses(3)))
    assert "delete the golden first" in specgen(tmp_path, *UPDATE).stdout


def test_sources_are_told_apart_when_the_goldens_lie_elsewhere(run, tmp_path):
    root = project(tmp_path / "p", {"a": "true"}, "golden: ../g/{test_case}.json")
    commit_all(root)
    run(root)
    assert results(root)["a"]["source"]


def test_a_skipped_job_is_no_refusal(specgen, run, tmp_path):
    suite(tmp_path, losses(3, 2), "ab")
    project(tmp_path, {"a": {"script": "true", "gpus": 8}})
    run(tmp_path, "--gpus", 0)
    update = specgen(tmp_path, *UPDATE)
    assert (update.status, "1 job without results" in update.stdout) == (0, True)


def two_runs(second):
    first = f"OUTPUT_PATH+=/run_1; mkdir $OUTPUT_PATH; {losses(4, 3, 2, 1)}"
    return f"({first}); OUTPUT_PATH+=/run_2; mkdir $OUTPUT_PATH; {second}"


@pytest.mark.parametrize("second", ["true", losses(4, 3, 2), losses(4, 3, 2, "nan")])
def test_a_resume_test_whose_second_run_died_is_refused(specgen, run, tmp_path, second):
    run(suite(tmp_path, two_runs(second), config=CONFIG.replace("regular", "ckpt-resume")))
    assert specgen(tmp_path, *UPDATE).status == 1
    assert not (tmp_path / "golden_values").exists()


def test_a_second_run_that_started_anew_fails(run, tmp_path):
    suite(tmp_path, two_runs(losses(4, 3, 2, 1)), config=CONFIG.replace("regular", "ckpt-resume"))
    write_tree(tmp_path, {GOLDEN.format("a"): golden(4, 3, 2, 1)})
    result = run(tmp_path)
    assert (result.status, "loaded no checkpoint" in result.stdout) == (1, True)


@pytest.mark.parametrize("command", [("run", "--dry-run"), ("render",)])
def test_what_an_entrypoint_cannot_do_is_said(specgen, tmp_path, command):
    jobs = {"a": {"entrypoint": "train.py"}, "b": "true"}
    config = {"test_cases/m/a/model_config.yaml": CONFIG.replace("regular", "ckpt-resume")}
    recipe = project(tmp_path, jobs, files=config) / "test_cases/recipes/001.yaml"
    recipe.write_text(recipe.read_text().replace("true", "seq {n_repeat}"))
    said = specgen(tmp_path, *command, "--out=out", "--repeat=2").stderr
    assert "--repeat has no effect on m.a:" in said and "resumes nothing, so m.a must" in said
    assert "--repeat" not in specgen(tmp_path, *command, "--out=out").stderr


@pytest.mark.parametrize("edit", [{"config": CONFIG + "ENV_VARS: {SCALE: 2}"}, {"script": "true"}])
def test_a_run_with_other_variables_or_another_script(specgen, run, tmp_path, edit):
    run(suite(tmp_path, losses(3, 2)))
    suite(tmp_path, **{"script": losses(3, 2), **edit})
    assert_void(specgen, tmp_path, "other arguments, variables or script")


def test_the_suggested_refresh_repeats_what_the_run_set(specgen, run, tmp_path):
    recipe = suite(tmp_path, losses(3, "LAST"), last=2) / "test_cases/recipes/000.yaml"
    recipe.write_text(recipe.read_text().replace("LAST", "{last}"))
    assert "--accept-shift --set last=1" in run(tmp_path, "--set", "last=1").stderr
    assert specgen(tmp_path, *UPDATE).status == 1
    assert specgen(tmp_path, *UPDATE, "--set", "last=1").status == 0


def test_a_narrowed_rerun_leaves_the_other_failures_for_the_next(run, tmp_path):
    root = project(tmp_path, {"a": "test -e fixed", "b": "false"})
    run(root)
    (root / "fixed").touch()
    narrowed = run(root, "--rerun-failed", "--test-case=a")
    assert (narrowed.status, "leaves 1 job of the earlier run" in narrowed.stderr) == (0, True)
    assert run(root, "--rerun-failed").status == 1
    assert statuses(root) == {"a": "passed", "b": "failed"}


def test_a_pass_kept_from_other_sources_is_pointed_out(specgen, run, tmp_path):
    root = suite(tmp_path, "bash train.sh")
    commit_all(write_tree(root, {"train.sh": losses(3, 2), GOLDEN.format("a"): golden(3, 2)}))
    run(root)
    assert "kept result" not in run(root, "--rerun-failed").stderr
    commit_all(write_tree(root, {"lib.py": ""}))
    assert "changed since 1 kept result" in run(root, "--rerun-failed").stderr
    assert "kept these results from other code" in specgen(root, *COMPARE).stdout


@pytest.mark.parametrize(("script", "verdict"), [("false", "fail"), ("true", "skipped")])
def test_a_crash_fails_a_job_that_compares_nothing(specgen, run, tmp_path, script, verdict):
    run(suite(tmp_path, script, config=CONFIG + "ENV_VARS: {SKIP_PYTEST: 1}"))
    assert specgen(tmp_path, *COMPARE, "--format=json").json["jobs"][0]["verdict"] == verdict


def test_a_job_with_a_golden_does_not_lose_its_config_unnoticed(run, tmp_path):
    root = write_tree(suite(tmp_path, losses(9, 9)), {GOLDEN.format("a"): golden(3, 2)})
    (root / "test_cases/m/a/model_config.yaml").rename(root / "test_cases/m/a/model_config.yml")
    result = run(root)
    assert (result.status, "error[missing-config]" in result.stderr) == (1, True)


def test_calibrating_takes_no_runs_of_different_code(specgen, run, tmp_path):
    root = suite(tmp_path, "bash train.sh")
    commit_all(write_tree(root, {"train.sh": losses(3, 2)}))
    run(root)
    commit_all(write_tree(root, {"lib.py": ""}))
    specgen(root, "run", "--out", "later")
    result = specgen(root, "golden", "calibrate", "--results=out", "--results=later")
    assert (result.status, "different commits or tracked files" in result.stderr) == (1, True)


def test_the_number_of_repeats_does_not_make_results_stale(specgen, run, tmp_path):
    recipe = suite(tmp_path, losses(3, 2) + " # N", n_repeat=5) / "test_cases/recipes/000.yaml"
    recipe.write_text(recipe.read_text().replace("# N", "# {n_repeat}"))
    run(tmp_path)
    assert specgen(tmp_path, *UPDATE).status == 0

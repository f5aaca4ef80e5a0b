"""A base that is checked out from git, for a command and for jobs."""

import signal
import subprocess
import tempfile
import time

import pytest

from tests.support import COMMAND, commit_all, git, write_tree

RECIPE = """
    type: basic
    format_version: 1
    spec:
      name: "{test_case}"
      model: toy
      gpus: 0
      script: |-
        echo {test_case} >> RUNS
        printf 'step,iteration-time\\n1,9\\n2,%s\\n' $(cat {test_case}) > "$OUTPUT_PATH/metrics.csv"
    products:
      - test_case: CASES
        scope: [mr]
"""
MEASURE = "--head", "cat cost.json"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """Every test also checks that no worktree is left, on disk or in git's records."""
    root, scratch = tmp_path / "my repo", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    commit_all(write_tree(root, {"cost.json": '{"ms": 100}'}))
    yield root
    assert list(scratch.iterdir()) == []
    assert len(git(root, "worktree", "list").splitlines()) == 1


@pytest.fixture
def ab(specgen, repo):
    return lambda *options, at=repo: specgen(at, "ab", "--format", "json", *options)


def slow_down(repo):
    return commit_all(write_tree(repo, {"cost.json": '{"ms": 134}'}))


def merge_slow_branch(repo):
    git(repo, "switch", "-qc", "topic")
    slow_down(repo)
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "-m", "merge", "topic")


def test_slowed_commit_is_found_and_the_tree_stays_clean(ab, repo):
    slow_down(repo)
    result = ab(*MEASURE, "--base-ref", "HEAD~1", "--blocking")
    assert (result.status, result.json["metrics"][0]["change"]) == (1, pytest.approx(0.34))
    assert (repo / result.json["samples"]).is_file()
    assert git(repo, "status", "--porcelain") == ""


def test_merge_commit_defaults_to_its_first_parent(ab, repo):
    assert ab(*MEASURE).json["verdict"] == "skipped"
    merge_slow_branch(repo)
    result = ab(*MEASURE).json
    assert result["verdict"] == "regression"
    assert result["base"].endswith(git(repo, "rev-parse", "--short=12", "HEAD^1"))


def test_shallow_merge_says_how_to_fetch_the_base(ab, repo, tmp_path):
    merge_slow_branch(repo)
    git(tmp_path, "clone", "-q", "--depth", "1", repo.as_uri(), "shallow")
    result = ab(*MEASURE, at=tmp_path / "shallow")
    assert (result.status, result.json["verdict"]) == (0, "skipped")
    assert "fetch-depth" in result.json["reason"]


def test_unknown_revision_is_wrong_usage(ab):
    result = ab(*MEASURE, "--base-ref", "mian")
    assert result.status == 2 and "no revision 'mian'" in result.stderr


def test_each_side_builds_and_runs_in_its_own_copy_of_the_folder(ab, repo):
    commit_all(write_tree(repo, {"sub/.keep": ""}))
    slow_down(repo)
    build = "mkdir -p made; cp ../cost.json made; chmod a-w made"
    options = "--head", "cat made/cost.json", "--build", build
    assert ab(*options, "--base-ref", "HEAD~1", at=repo / "sub").json["verdict"] == "regression"
    result = ab("--head", "cat made/cost.json", "--base-ref", "HEAD~2", at=repo / "sub")
    assert result.json["reason"] == "base has no folder sub/"


def test_build_failures(ab):
    broken = "echo no compiler >&2; exit 2"
    result = ab(*MEASURE, "--base-ref", "HEAD", "--base-build", broken, "--blocking")
    assert (result.status, result.json["verdict"]) == (1, "skipped")
    assert result.json["reason"] == "base failed to build: exit status 2: no compiler"
    assert result.json["metrics"][0]["head"] == 100
    result = ab(*MEASURE, "--base-ref", "HEAD", "--build", broken)
    assert (result.status, result.json["verdict"]) == (1, "error")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_cleans_up_and_keeps_its_samples(specgen, repo, tmp_path, number):
    runs = tmp_path / "runs"
    head = f"echo >> {runs}; [ $(wc -l < {runs}) -lt 3 ] || sleep 60; cat cost.json"
    arguments = ["ab", "--head", head, "--base-ref", "HEAD", "--out", "out"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=repo, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (runs.exists() and runs.stat().st_size == 3):
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 130
    assert specgen(repo, "ab", "--samples", "out").stdout.endswith("samples end after 1 round\n")


def suite(repo, settings="{}", recipe=RECIPE, **costs):
    recipe = recipe.replace("CASES", str(list(costs))).replace("RUNS", str(repo.parent / "runs"))
    files = {"specgen.yaml": settings, "test_cases/recipes/toy.yaml": recipe}
    commit_all(write_tree(repo, files | {case: str(cost) for case, cost in costs.items()}))


def verdicts(result):
    return {metric["name"]: metric["verdict"] for metric in result.json["metrics"]}


def test_jobs_run_from_each_sides_checkout_until_decided(ab, repo):
    suite(repo, same=100, slowed=100)
    suite(repo, same=100, slowed=134, added=1)
    assert verdicts(ab("--scope", "mr", "--base-ref", "HEAD~1")) == {
        "toy.same.mr:iteration-time": "pass",
        "toy.slowed.mr:iteration-time": "regression",
        "toy.added.mr:iteration-time": "inconclusive",
    }
    runs = (repo.parent / "runs").read_text().split()
    assert [runs.count(case) for case in ("added", "same", "slowed")] == [1, 10, 16]


def test_a_pattern_sees_the_job_only_with_a_colon(ab, repo):
    suite(repo, fast=1)
    options = "--higher-is-better", "*fast*", "--threshold", "*fast*:*=5%", "--metric", "iter*"
    (metric,) = ab("--scope", "mr", *options).json["metrics"]
    assert (metric["higher_is_better"], metric["threshold"]) == (False, 0.05)


def test_job_that_prints_json(ab, repo):
    suite(repo, recipe=RECIPE.replace("echo {test_case} >> RUNS", "cat cost.json"), a=1)
    assert verdicts(ab("--scope", "mr", "--read", "json")) == {"toy.a.mr:ms": "inconclusive"}


def test_base_without_the_jobs_is_skipped_and_a_failing_job_is_an_error(ab, repo):
    suite(repo, a=1)
    result = ab("--scope", "mr", "--base-ref", "HEAD~1")
    assert (result.status, result.json["reason"]) == (0, "base has none of the selected jobs")
    suite(repo, recipe=RECIPE.replace("echo {test_case} >> RUNS", "echo oom; exit 5"), a=1)
    result = ab("--scope", "mr", "--base-ref", "HEAD~1")
    assert result.status == 1
    assert result.json["reason"] == "job toy.a.mr of head failed: exit status 5: oom"


def test_jobs_that_cannot_run_here_are_refused(ab, repo):
    suite(repo, "container_only: true", a=1)
    result = ab("--scope", "mr", "--base-ref", "HEAD")
    assert result.status == 2 and "throw-away container" in result.stderr
    result = ab("--scope", "mr", "--allow-host", "--set", "gpus=8", "--gpus", "0")
    assert result.status == 2 and "needs 8 GPUs" in result.stderr
    assert ab("--scope", "nightly").status == 1
    assert not (repo.parent / "runs").exists()
    assert ab("--scope", "mr", "--base-ref", "HEAD", "--allow-host").json["verdict"] == "pass"


def test_launcher_starts_each_side_in_its_own_checkout(ab, repo):
    suite(repo, "{container_only: true, launcher: 'env -C $PWD'}", a=100)
    write_tree(repo, {"a": "134"})
    assert ab("--scope", "mr", "--base-ref", "HEAD").json["verdict"] == "regression"
    suite(repo, f"launcher: [env, -C, '{repo}']", a=100)
    result = ab("--scope", "mr", "--base-ref", "HEAD")
    assert "must mount $PWD" in result.stderr
    assert result.json["reason"].endswith("would run head's code; mount $PWD instead")


def test_megatron_lms_fixed_folder_stands_for_each_sides_checkout(ab, repo, tmp_path):
    recipe = RECIPE.replace("$(cat {test_case})", "$(cat /opt/megatron-lm/{test_case})")
    suite(repo, "driver: megatron-lm", recipe, a=100)
    assert "cannot stand for /opt/megatron-lm" in ab("--scope", "mr").stderr
    git(tmp_path, "clone", "-q", str(repo), "plain")
    plain = write_tree(tmp_path / "plain", {"a": "134"})
    assert ab("--scope", "mr", "--base-ref", "HEAD", at=plain).json["verdict"] == "regression"


@pytest.mark.parametrize(("cost", "verdict"), [(100, "skipped"), (134, "regression")])
def test_a_job_that_fails_on_base_does_not_spare_the_others(ab, repo, cost, verdict):
    suite(repo, fixed="broken", other=100)
    suite(repo, fixed=1, other=cost)
    result = ab("--scope", "mr", "--base-ref", "HEAD~1", "--warmup", "1")
    assert (result.json["verdict"], "toy.fixed.mr of base" in result.json["reason"]) == (
        verdict,
        True,
    )
    assert verdicts(result)["toy.other.mr:iteration-time"] == verdict.replace("skipped", "pass")


@pytest.mark.parametrize(("steps", "verdict"), [(2, "skipped"), (10, "error")])
def test_a_job_whose_results_stop_early_has_failed(ab, repo, steps, verdict):
    config = f"FRAMEWORK: other\nMODEL_ARGS: {{--train-iters: {steps}}}\n"
    suite(write_tree(repo, {"test_cases/toy/a/model_config.yaml": config}), a=1)
    assert ab("--scope", "mr").json["verdict"] == verdict


@pytest.mark.parametrize("how", ["PYTHONPATH", "editable", "command"])
def test_the_base_does_not_import_the_heads_code(ab, repo, tmp_path, monkeypatch, how):
    bench = "import lib; print('{\"ms\": %s}' % lib.MS)"
    commit_all(write_tree(repo, {"src/lib/__init__.py": "MS = 1", "tools/bench.py": bench}))
    commit_all(write_tree(repo, {"src/lib/__init__.py": "MS = 50"}))
    site = write_tree(tmp_path / "site", {"lib.pth": str(repo / "src")})
    write_tree(site, {"sitecustomize.py": f"import site; site.addsitedir({str(site)!r})"})
    paths = {"PYTHONPATH": repo / "src", "editable": site, "command": ""}
    monkeypatch.setenv("PYTHONPATH", str(paths[how]))
    command = f"PYTHONPATH='{repo}/src' " * (how == "command") + "python3 tools/bench.py"
    [metric] = ab("--head", command, "--base-ref", "HEAD~", "--rounds", 1).json["metrics"]
    assert (metric["base"], metric["head"]) == (1, 50)


def test_blocking_needs_a_comparison(ab, repo):
    write_tree(repo, {"none.json": '{"version": 1, "rounds": []}'})
    for options in MEASURE, (*MEASURE, "--base", "false"), ("--samples", "none.json"):
        assert [ab(*options).status, ab(*options, "--blocking").status] == [0, 1]


def test_the_folder_loses_no_file_and_keeps_no_secret(ab, repo, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hidden-1")
    options = ("--head", "echo hidden-1 >&2; false", "--out", "out")
    assert [ab(*options).status, ab(*options).status] == [1, 1]
    assert not [p for p in repo.glob("out/**/*") if p.is_file() and b"hidden-" in p.read_bytes()]
    write_tree(repo, {"out/samples.json": "mine"})
    assert (ab(*options).status, (repo / "out/samples.json").read_text()) == (2, "mine")

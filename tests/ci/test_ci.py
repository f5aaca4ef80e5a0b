import json
import subprocess

import pytest
import yaml

from tests.plan.suites import (
    ENABLED,
    FILES,
    LARGE,
    ROUTED,
    SMALL,
    edit,
    emit,
    matrix,
    outputs,
    repository,
    run_step,
    sized,
)
from tests.support import REPOSITORY, commit_all, git, program, shared, write_tree

HOSTILE = "a'b\"c $(touch pwned) `touch pwned` ${{ github.token }} $HOME\n<b>\\"


def gitlab_jobs(specgen, root, *arguments):
    document = yaml.safe_load(emit(specgen, root, "gitlab", *arguments))
    return {name: job for name, job in document.items() if "script" in job}


def accepts(folder, *command):
    done = subprocess.run(
        [program(command[0]), *command[1:]], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_validators_accept_the_output(specgen, snapshot, tmp_path):
    hooked = write_tree(tmp_path / "hooked", FILES)
    ci = {
        "install": "git+https://example.invalid/specgen@v1",
        "setup": "source .venv/bin/activate",
        "github": {"job": {"container": "pytorch:1"}, "delete_runners": [{"run": "./down"}]},
        "gitlab": {"job": {"image": "pytorch:1", "needs": [{"pipeline": "$PARENT", "job": "b"}]}},
    }
    edit(hooked, "specgen.yaml", "runners:", f"ci: {json.dumps(ci)}\nrunners:")
    cases = {
        "example": [REPOSITORY],
        "main": [snapshot("main")],
        "packed": [snapshot("main"), "--pack"],
        "empty": [shared("label-groups"), "--label", "unrelated"],
        "hooked": [hooked, "--set", f"note={HOSTILE}"],
    }
    files = {}
    for name, (root, *arguments) in cases.items():
        files[f"gitlab-{name}.yml"] = emit(specgen, root, "gitlab", *arguments)
        files[f"github-{name}.yml"] = text = emit(specgen, root, "github", *arguments)
        # With the matrix written in, actionlint also checks each use of it against its entries.
        if entries := matrix(specgen, root, *arguments):
            dynamic = "${{ fromJSON(needs.plan.outputs.matrix) }}"
            assert dynamic in text
            files[f"github-{name}-inline.yml"] = text.replace(
                dynamic, json.dumps({"include": entries})
            )
    labels = ["a100", "h100", "dg*", "two", "eight"]
    write_tree(
        tmp_path, files | {"lint.yml": yaml.dump({"self-hosted-runner": {"labels": labels}})}
    )
    github, gitlab = (
        [name for name in files if name.startswith(ci)] for ci in ("github", "gitlab")
    )
    accepts(tmp_path, "actionlint", "-config-file", "lint.yml", *github)
    accepts(tmp_path, "check-jsonschema", "--builtin-schema", "vendor.github-workflows", *github)
    accepts(tmp_path, "check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", *gitlab)


def test_each_test_gets_its_own_runner_or_all_share_one(specgen):
    root = shared("label-groups")
    assert [entry["runs_on"] for entry in matrix(specgen, root)] == [
        ["L20x2"],
        ["L20x2"],
        ["L20x4"],
    ]
    (entry,) = matrix(specgen, root, "--pack")
    assert (entry["runs_on"], entry["jobs"].count(",")) == (["L20x8"], 2)


def test_empty_plans(specgen):
    root, nothing = shared("label-groups"), ("--changed", "README.md")
    assert outputs(emit(specgen, root, "github", "--matrix", *nothing))["count"] == 0
    assert list(gitlab_jobs(specgen, root, *nothing)) == ["nothing to run"]


def test_bundles_hold_every_job_once_and_never_mix_machines(specgen, snapshot):
    root = snapshot("main")
    planned = {job["id"]: job for job in specgen(root, "plan", "--format", "json").json["jobs"]}
    entries = matrix(specgen, root)
    assert len(planned) > 500
    assert len({entry["name"] for entry in entries}) == len(entries) == 256
    assert sorted(job for entry in entries for job in entry["jobs"].split(",")) == sorted(planned)
    for entry in entries:
        jobs = [planned[job] for job in entry["jobs"].split(",")]
        assert {job["platform"] for job in jobs} == {entry["runs_on"][1]}
        assert {job["nodes"] > 1 for job in jobs} == {entry["executor"] == "slurm"}
        assert entry["timeout_minutes"] * 60 > sum(job["end"] - job["start"] for job in jobs)
    scripts = [job["script"][0] for job in gitlab_jobs(specgen, root).values()]
    assert len(scripts) == 500
    assert sorted(job for line in scripts for job in line.split("--job=")[1].split(",")) == sorted(
        planned
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["github", "--matrix"], "1 MB"),
        (["gitlab", "--pack"], "120,000 characters"),
        (["gitlab", "--set", "x=" + "y" * 10_000], "5 MB"),
    ],
)
def test_size_limits(specgen, tmp_path, arguments, message):
    sized(tmp_path, {"x" * 150: {"n": list(range(3200))}})
    result = specgen(tmp_path, "ci", *arguments)
    assert result[:2] == (2, "")
    assert message in result.stderr


def test_gitlab_takes_at_most_50_needs(specgen, tmp_path):
    sized(tmp_path, {"a": {}}, ci={"gitlab": {"job": {"needs": list(map(str, range(51)))}}})
    assert "at most 50 jobs" in specgen(tmp_path, "ci", "gitlab").stderr


def test_gitlab_jobs(specgen, tmp_path):
    rows = {
        "image": {"allow_failure": True, "time_limit": 61},
        "x" * 300: {"model": ".pre", "time_limit": 10**9},
    }
    sized(tmp_path, rows, runners={"r": {"gpus": 1, "labels": ["gpu", "eu"]}})
    document = yaml.safe_load(emit(specgen, tmp_path, "gitlab"))
    assert document["stages"] == ["pre", "test"]
    assert document[".specgen"]["retry"]["when"] == ["runner_system_failure"]
    assert document[".specgen"]["artifacts"]["reports"] == {"junit": "specgen-results/junit.xml"}
    jobs = gitlab_jobs(specgen, tmp_path)
    assert "image" not in jobs
    assert max(map(len, jobs)) <= 255
    assert [(job["tags"], job["timeout"], job["allow_failure"]) for job in jobs.values()] == [
        (["gpu", "eu"], "17 minutes", True),
        (["gpu", "eu"], "40320 minutes", False),
    ]


@pytest.mark.parametrize("source", ["specgen", "specgen==1.0", "specgen[test]", "-e specgen", ""])
def test_specgen_is_never_installed_by_name(specgen, source):
    result = specgen(shared("label-groups"), "ci", "github", f"--install={source}")
    assert result.status == 2
    assert "another project" in result.stderr


def test_over_budget_prints_no_pipeline(specgen):
    assert specgen(shared("label-groups"), "ci", "gitlab", "--max-gpu-hours", 1)[:2] == (1, "")


@pytest.mark.parametrize(
    ("options", "event", "labels", "before", "expected"),
    [
        ([], "pull_request", HOSTILE, "", {ROUTED}),
        ([], "pull_request", f"{HOSTILE},dense", "", ENABLED),
        (["--labels-only"], "pull_request", "", "", set()),
        (["--labels-only"], "pull_request", "dense", "", {SMALL, LARGE}),
        ([], "push", "", "HEAD~", {ROUTED}),
        (["--scope", "mr", "--set", f"x={HOSTILE}"], "push", "", "0" * 40, {SMALL, ROUTED}),
        ([], "merge_group", "", "", {ROUTED}),
        (["--labels-only"], "merge_group", "", "", {ROUTED}),
        ([], "workflow_dispatch", "", "", ENABLED),
    ],
)
def test_the_plan_step_runs(specgen, tmp_path, options, event, labels, before, expected):
    root, base = repository(tmp_path / "repository"), "$(touch${IFS}pwned)"
    git(root, "update-ref", f"refs/remotes/origin/{base}", "HEAD")
    commit_all(write_tree(root, {"src/moe/router.py": "changed"}))
    step = yaml.safe_load(emit(specgen, root, "github", *options))["jobs"]["plan"]["steps"][-1]
    output = tmp_path / "output"
    if event == "merge_group":
        base = f"refs/heads/{base}"
    variables = {"EVENT": event, "LABELS": labels, "ADDED": "", "BASE": base, "BEFORE": before}
    done = run_step(step, root, **variables, GITHUB_OUTPUT=str(output))
    assert done.returncode == 0, done.stderr
    assert {entry["jobs"] for entry in outputs(output.read_text())["matrix"]["include"]} == expected
    assert not (root / "pwned").exists()


def test_the_guard_the_clean_up_and_the_verdict(specgen, tmp_path):
    sized(tmp_path, {"a": {}}, ci={"github": {"delete_runners": [{"run": "./down"}]}})
    jobs = yaml.safe_load(emit(specgen, tmp_path, "github"))["jobs"]
    assert jobs["test"]["if"] == "needs.plan.outputs.count != '0'"
    assert jobs["delete-runners"]["if"].startswith("always()")
    assert jobs["delete-runners"]["steps"] == [{"run": "./down"}]
    verdicts = {
        ("success", "0", "skipped"): 0,
        ("success", "2", "success"): 0,
        ("success", "2", "skipped"): 1,
        ("success", "2", "cancelled"): 1,
        ("failure", "", "skipped"): 1,
    }
    for (plan, count, test), status in verdicts.items():
        (step,) = jobs["result"]["steps"]
        unset = dict.fromkeys(("WAITING", "TESTED", "SKIPPED"), "")
        done = run_step(step, tmp_path, PLAN=plan, COUNT=count, TEST=test, **unset)
        assert done.returncode == status


def test_hostile_values_reach_specgen_as_they_are(specgen, tmp_path):
    sized(tmp_path, {HOSTILE: {"model": HOSTILE, "platforms": HOSTILE}})
    option = f"--set=note={HOSTILE}"
    (job,) = gitlab_jobs(specgen, tmp_path, option).values()
    assert not set("$`'\"\n") & set(job["stage"] + job["tags"][0])
    step = yaml.safe_load(emit(specgen, tmp_path, "github", option))["jobs"]["test"]["steps"][2]
    spy = """specgen() { printf '%s\\0' "$@"; }\n"""
    assert "${{" not in step["run"]
    for script in (job["script"][0], step["run"]):
        done = subprocess.run(["bash", "-c", spy + script], cwd=tmp_path, capture_output=True)
        assert option in done.stdout.decode().split("\0")
    assert not (tmp_path / "pwned").exists()

import json

import pytest

from tests.plan.suites import (
    ENABLED,
    FILES,
    GPT_RECIPE,
    LARGE,
    ROUTED,
    SHAKY,
    SMALL,
    SMALL_CONFIG,
    SMALL_GOLDEN,
    edit,
    picked,
    plan,
    sized,
)
from tests.support import shared, write_tree


@pytest.fixture
def root(tmp_path):
    return write_tree(tmp_path, FILES)


@pytest.mark.parametrize(
    ("arguments", "runner", "starts"),
    [
        ("--label ci-core", "L20x2", [0]),
        ("--label ci-core --label ci-e2e-omni", "L20x4", [0, 0]),
        ("--label ready-for-ci", "L20x8", [0, 0, 0]),
        ("--label ready-for-ci --gpus 4", "L20x4", [0, 600, 600]),
        ("--changed docs/index.rst", None, []),
    ],
)
def test_label_groups(specgen, arguments, runner, starts):
    found = plan(specgen, shared("label-groups"), *arguments.split())
    assert (found["runner"], [job["start"] for job in found["jobs"]]) == (runner, starts)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ENABLED),
        ("--label dense", {SMALL, LARGE}),
        ("--label bug --label sparse", {ROUTED}),
        ("--label bug,sparse,dense", ENABLED),
        ("--label bug", set()),
        ("--label=", set()),
        ("--label everything --scope L2", {LARGE}),
        ("--label sparse --model gpt", set()),
        ("--label dense --scope mr-broken", {SHAKY}),
        ("--changed src/moe/router.py", {ROUTED}),
        ("--changed src/moe", {ROUTED}),
        ("--changed src/moe/README.md --changed docs/a/b.png", set()),
        ("--changed src/moe/notes.txt", ENABLED),
        ("--changed setup.py", ENABLED),
        ("--changed specgen.yaml", ENABLED),
        (f"--changed {GPT_RECIPE}", {SMALL, LARGE}),
        (f"--changed {SMALL_CONFIG}", {SMALL}),
        (f"--changed ./{SMALL_GOLDEN}", {SMALL}),
        (f"--changed {SMALL_CONFIG} --model moe", set()),
        ("--changed test_cases/gpt/shaky/model_config.yaml", set()),
        (f"--changed {SMALL_CONFIG} --label sparse", {SMALL, ROUTED}),
    ],
)
def test_what_is_picked(specgen, root, arguments, expected):
    assert set(picked(specgen, root, *arguments.split())) == expected


def test_each_job_has_its_most_specific_reason(specgen, root):
    arguments = ("--changed", "setup.py", "--changed", SMALL_CONFIG, "--label", "sparse")
    assert picked(specgen, root, *arguments) == {
        SMALL: f"its config {SMALL_CONFIG} changed",
        LARGE: "setup.py changed, which nothing claims",
        ROUTED: "label sparse",
    }


def test_paths_are_relative_to_the_working_folder(specgen, root):
    assert set(picked(specgen, root / "src", "--changed", "moe/router.py")) == {ROUTED}


def test_a_linked_config_follows_its_target(specgen, root):
    (root / SMALL_CONFIG).unlink()
    (root / SMALL_CONFIG).symlink_to("../large/model_config.yaml")
    target = "test_cases/gpt/large/model_config.yaml"
    assert set(picked(specgen, root, "--changed", target)) == {SMALL, LARGE}


def test_a_build_recipe_picks_the_jobs_that_need_it(specgen, root):
    build = "test_cases/recipes/image.yaml"
    write_tree(root, {build: "{type: build, spec: {name: image}}"})
    assert set(picked(specgen, root, "--changed", build)) == ENABLED
    edit(root, GPT_RECIPE, "model: gpt", "model: gpt\n  build: image")
    assert set(picked(specgen, root, "--changed", build)) == {SMALL, LARGE}


def test_a_group_may_ask_for_a_disabled_scope(specgen, root):
    edit(
        root, "specgen.yaml", "groups:", 'groups:\n  "retry, please": {select: {scope: mr-broken}}'
    )
    assert set(picked(specgen, root, "--label", "bug,retry, please")) == {SHAKY}


def test_near_misses_are_said(specgen, root):
    edit(root, "specgen.yaml", "model: moe", "model: moee")
    result = specgen(root, "plan", "--label", "Dense,sparse")
    assert result.status == 1
    assert "'Dense' is ignored; did you mean 'dense'?" in result.stderr
    assert "group sparse: no job has the model 'moee'" in result.stderr


def test_a_misspelled_label_fails_only_if_nothing_is_picked(specgen, root):
    assert specgen(root, "plan", "--label", "densse").status == 1
    assert specgen(root, "plan", "--label", "densse,sparse").status == 0
    assert specgen(root, "plan", "--label", "bug").status == 0
    edit(root, "specgen.yaml", "labels:", "labels:\n  densse: []")
    assert specgen(root, "plan", "--label", "densse").status == 0
    edit(root, "specgen.yaml", "runners:", "ci: {gate: sparser}\nrunners:")
    assert specgen(root, "plan", "--label", "sparser").status == 0


def test_a_filter_that_selects_nothing_fails(specgen, root):
    result = specgen(root, "plan", "--scope", "nightyl")
    assert result.status == 1
    assert "did you mean 'nightly'?" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dense, sparse]", "[dense, sprase]", "did you mean 'sparse'?"),
        ("[dense, sparse]", "[dense sparse]", "names the group dense sparse"),
        ("{model: gpt}", "{models: gpt}", "unknown key `models`"),
        ("{model: gpt}", "{model: []}", "not an empty list"),
        ("docs/**", "*a" * 7, "limit of 6 wildcards"),
        ("two: 2", "two: many", "must be a number of GPUs"),
        ("two: 2", "two: {nodes: 2}", "lacks `gpus`"),
        ("two: 2", "two: {gpus: 9999, nodes: 9999}", "limit of 65,536 GPUs"),
        ('"docs/**"', '"docs\\\\"', "not a .gitignore pattern"),
    ],
)
def test_bad_settings_name_their_line(specgen, root, old, new, message):
    edit(root, "specgen.yaml", old, new)
    result = specgen(root, "plan")
    assert result.status == 2
    assert result.stderr.startswith("specgen.yaml:")
    assert message in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "--shard 0/2",
        "--shard 3/2",
        "--shard x",
        "--max-gpu-hours nan",
        "--nodes 2",
        "--changed=",
        "--gpus 99999999",
        "--durations absent",
        "--why absent",
    ],
)
def test_bad_options(specgen, root, arguments):
    assert specgen(root, "plan", *arguments.split()).status == 2


@pytest.mark.parametrize(
    ("arguments", "job", "reason"),
    [
        ("--label dense", "small", "label dense"),
        ("--label dense", "routed", "none of its labels is given: sparse, everything"),
        ("--changed src/dense/x.py", ROUTED, "no change touches the paths of sparse"),
        ("--scope mr", "large", "--scope mr excludes it"),
        ("", "shaky", "its scope mr-broken is disabled; ask for it with --scope or --job"),
        ("--shard 3/3", "large", "it is in another shard"),
    ],
)
def test_why(specgen, root, arguments, job, reason):
    (answer,) = plan(specgen, root, *arguments.split(), "--why", job)["jobs"]
    assert reason in answer["reasons"]
    assert answer["picked"] == (job == "small")


def test_cost_and_budget(specgen, root):
    found = plan(specgen, root, "--label", "sparse", "--max-gpu-hours", "1")
    assert (found["gpu_hours"], found["all_gpu_hours"], found["saving"]) == (1, 3, 0.6667)
    result = specgen(root, "plan", "--max-gpu-hours", "2.5")
    assert result.status == 1
    assert "over budget: 3.00 GPU-hours" in result.stderr


def test_past_durations_replace_time_limits(specgen, root):
    ended = {SMALL: "passed", LARGE: "failed"}
    for job, status in ended.items():
        record = {"version": 1, "status": status, "seconds": 41.5}
        write_tree(root, {f"past/{job}/status.json": json.dumps(record)})
    jobs = plan(specgen, root, "--durations", "past")["jobs"]
    assert {job["id"]: job["end"] for job in jobs} == {SMALL: 42, LARGE: 1800, ROUTED: 900}


def test_shards_split_by_duration(specgen, tmp_path):
    limits = [900, 500, 400, 300, 300, 300]
    sized(tmp_path, {f"t{n}": {"time_limit": limit} for n, limit in enumerate(limits)})
    shards = [plan(specgen, tmp_path, "--shard", f"{n}/3")["jobs"] for n in (1, 2, 3)]
    assert sorted(job["id"] for jobs in shards for job in jobs) == [f"t{n}" for n in range(6)]
    assert [sum(job["end"] - job["start"] for job in jobs) for jobs in shards] == [900, 800, 1000]
    assert plan(specgen, tmp_path, "--shard", "7/999999999")["jobs"] == []


def test_text_holds_no_control_characters(specgen, tmp_path):
    sized(tmp_path, {"a\x1b[2Jb": {"platforms": "x\x1b\ny"}}, runners={"r\x07": 1})
    for more in ([], ["--gpus", "0"], ["--why", "*"]):
        result = specgen(tmp_path, "plan", "--changed", "a\x1bb", *more)
        assert "a_2Jb" in result.stdout
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()

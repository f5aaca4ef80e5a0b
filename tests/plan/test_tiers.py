"""What each event of a pipeline may run."""

from collections import Counter

import pytest

from tests.plan.suites import FILES, LARGE, ROUTED, SMALL, edit, matrix, picked, plan
from tests.support import write_tree

TIERS = """
tiers:
  - {name: all, labels: full, everything: true, jobs: [{}]}
  - name: quick
    events: pull_request
    jobs:
      - {select: {model: moe}, time_limit: 60, run_options: [--lightweight]}
      - {select: {scope: mr}}
runners:"""


@pytest.fixture
def root(tmp_path):
    edit(write_tree(tmp_path, FILES), "specgen.yaml", "\nrunners:", TIERS)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--changed=a.py", {SMALL, LARGE, ROUTED}),
        ("--changed=a.py --event=push", {SMALL, LARGE, ROUTED}),
        ("--changed=a.py --label=", {SMALL, ROUTED}),
        ("--changed=src/dense/a.py --event=pull_request", {SMALL}),
        ("--label=dense", {SMALL, LARGE}),
        ("--changed=README.md --label=full", {SMALL, LARGE, ROUTED}),
    ],
)
def test_the_first_tier_that_applies_limits_the_picks(specgen, root, arguments, expected):
    assert set(picked(specgen, root, *arguments.split())) == expected


def test_what_a_tier_leaves_out_is_said(specgen, root):
    changed = "--changed=test_cases/gpt/large/model_config.yaml"
    assert f"leaves out {LARGE}" in specgen(root, "plan", "--label=", changed).stderr
    (answer,) = plan(specgen, root, "--label=", changed, "--why=large")["jobs"]
    assert answer["reasons"] == ["the tier quick does not have it"]
    plan(specgen, root, "--event=pull_request", "--scope=nightly", status=1)


def test_a_tier_gives_its_jobs_their_limit_and_options(specgen, root):
    entries = matrix(specgen, root, "--event=pull_request", "--pack")
    assert {entry["jobs"]: (entry["options"], entry["timeout_minutes"]) for entry in entries} == {
        SMALL: ("", 45),
        ROUTED: ("--set=time_limit=60 --lightweight", 16),
    }


@pytest.mark.parametrize("command", [["plan", "--label="], ["validate"]])
def test_a_typo_in_a_tier_is_an_error(specgen, root, command):
    edit(root, "specgen.yaml", "{scope: mr}", "{scope: mrr}")
    result = specgen(root, *command)
    assert (
        result.status and "part of the tier quick selects no job" in result.stdout + result.stderr
    )


def test_the_saving_counts_only_what_the_change_left_out(specgen, root):
    assert plan(specgen, root, "--scope=mr", "--changed=a.py")["saving"] == 0
    assert plan(specgen, root, "--scope=mr", "--changed=src/moe/a.py")["saving"] == 0.5


@pytest.mark.parametrize(
    ("event", "count", "option"),
    [
        ("--label=", 8, " --set=n_repeat=5"),
        ("--label=Run functional tests,Run tests", 77, " --lightweight"),
        ("--event=merge_group", 77, ""),
    ],
)
def test_megatron_lm_gets_the_tiers_of_its_workflow(specgen, snapshot, event, count, option):
    root, h100 = snapshot("main"), "--platform=dgx_h100"
    changed = "--changed=megatron/core/a.py"
    found = Counter(entry["options"] for entry in matrix(specgen, root, event, h100, changed))
    expected = Counter({"--set=time_limit=2700": 26})
    expected["--set=time_limit=2700" + option] += count
    assert found == expected

import shutil
from collections import Counter

import pytest

# Each was confirmed against that snapshot's own parser, launcher, model or comparer.
ERRORS = {
    ("main", "0.20"): {
        "bad-golden": 1,
        "deterministic-mode": 1,
        "dropped-test-case": 2,
        "unchecked-metric": 2,
        "unknown-platform": 1,
    },
    ("seed", "0.11"): {"attention-variables": 6, "bad-golden": 18},
    ("2024", "0.10"): {"bad-golden": 1},
}
CASE = "tests/functional_tests/test_cases/moe/"
CASE += "gpt3_mcore_te_tp2_pp1_te_8experts2parallel_ddp_average_in_collective"


def errors(result):
    return [each for each in result.json["diagnostics"] if each["severity"] == "error"]


@pytest.mark.parametrize(("name", "release"), ERRORS)
def test_only_the_real_errors(specgen, snapshot, name, release):
    result = specgen(snapshot(name), "validate", "--megatron", release, "--format", "json")
    assert Counter(each["rule"] for each in errors(result)) == ERRORS[name, release]


def test_ep_3_points_at_the_config_and_the_recipe(specgen, snapshot, tmp_path):
    root = shutil.copytree(snapshot("main"), tmp_path / "tree")
    config = root / CASE / "model_config.yaml"
    config.write_text(
        config.read_text().replace("expert-model-parallel-size: 2", "expert-model-parallel-size: 3")
    )
    [error] = errors(specgen(root, "validate", config, "--format", "json"))
    assert (error["rule"], error["path"]) == ("expert-world-size", f"{CASE}/model_config.yaml")
    assert "tests/test_utils/recipes/h100/moe.yaml" in [note["path"] for note in error["related"]]

"""A job with `args` under Megatron-LM's drivers, which read only a config's file."""

import os
import subprocess

import pytest
import yaml

from tests.projects import found
from tests.support import program, write_tree

CASE = "tests/functional_tests/test_cases/gpt/small"
FILES = {
    "tests/test_utils/recipes/gpt.yaml": """\
        spec:
          model: gpt
          gpus: 8
          platforms: dgx_h100
          script: |-
            ARGUMENTS=(
                "TRAINING_PARAMS_PATH=./tests/functional_tests/test_cases/{model}/{test_case}/model_config.yaml"
                "GOLDEN_VALUES_PATH=./tests/functional_tests/test_cases/{model}/{test_case}/golden_values_{environment}_{platforms}.json"
            )
            printf '%s\\n' "${{ARGUMENTS[@]}}"
        products:
          - test_case: [small]
            products:
              - {environment: [dev], scope: [mr]}
              - environment: [dev]
                scope: [nightly]
                tp: [1, 2]
                args:
                  --tensor-model-parallel-size: "{tp}"
                  --bf16: null
                  --recompute-modules: [mlp, moe]
        """,
    f"{CASE}/model_config.yaml": """\
        TEST_TYPE: regular
        ENV_VARS: {CUDA_DEVICE_MAX_CONNECTIONS: 1}
        BEFORE_SCRIPT: |
          echo 'SPECGEN_CONFIG'
          echo $(date)
        MODEL_ARGS: &first
          --num-layers: 8
          --num-attention-heads: 8
          --lr: 1e-2
          --bf16: true
          --tensorboard-dir: ${TENSORBOARD_PATH}
        MODEL_ARGS_2: *first
        """,
}


@pytest.fixture
def checkout(tmp_path):
    return write_tree(tmp_path / "checkout", FILES)


@pytest.mark.parametrize("quote", ['"', "'", ""])
def test_the_driver_gets_a_merged_config_and_a_golden_of_its_own(specgen, checkout, quote):
    recipe = checkout / "tests/test_utils/recipes/gpt.yaml"
    lines = recipe.read_text().splitlines(keepends=True)
    recipe.write_text("".join(s.replace('"', quote) if "_PATH=" in s else s for s in lines))
    plain, _, swept = specgen(checkout, "expand", "--format", "json").json["jobs"]
    assert "cat >" not in plain["script"]
    assert plain["golden"] == f"{CASE}/golden_values_dev_dgx_h100.json"
    assert swept["golden"] == f"{CASE}/golden_values_dev_dgx_h100.tp-2.json"
    out = checkout.parent
    printed = subprocess.check_output(
        [program("bash"), "-c", swept["script"]],
        env={**os.environ, "OUTPUT_PATH": str(out)},
        text=True,
    )
    assert printed.splitlines() == [
        f"TRAINING_PARAMS_PATH={out}/model_config.yaml",
        f"GOLDEN_VALUES_PATH=./{swept['golden']}",
    ]
    config = yaml.load((out / "model_config.yaml").read_text(), yaml.BaseLoader)
    assert config["BEFORE_SCRIPT"] == "echo 'SPECGEN_CONFIG'\necho $(date)\n"
    assert config["MODEL_ARGS"] == config["MODEL_ARGS_2"]
    assert config["MODEL_ARGS"] == {
        "--num-layers": "8",
        "--num-attention-heads": "8",
        "--lr": "1e-2",
        "--tensorboard-dir": "${TENSORBOARD_PATH}",
        "--tensor-model-parallel-size": "2",
        "--recompute-modules": "[mlp moe]",
    }


def test_validate_says_that_upstreams_parser_would_not_expand_it(specgen, checkout):
    rules = {rule for _, rule in found(specgen(checkout, "validate", "--format", "json"))}
    assert "dropped-test-case" in rules
    assert rules.isdisjoint({"unused-args", "shared-golden", "duplicate-job"})

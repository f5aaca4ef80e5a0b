"""Commands that ask the same question get the same answer."""

import re

from tests.projects import CONFIG, RECIPE, found, project

TP = "--tensor-model-parallel-size"
DROPS = (RECIPE, "nodes: 2", "nodes: 2\n  drop_invalid: true")


def test_drop_invalid_keeps_what_validate_cannot_judge(specgen, tmp_path):
    wrong = (CONFIG, f"{TP}: 2", f"{TP}: 3")
    assert specgen(project(tmp_path, DROPS, wrong), "expand", "--format=json").json["jobs"] == []
    root = project(tmp_path, DROPS, (CONFIG, f"{TP}: 2", f"{TP}: 3\n  --yaml-cfg: model.yaml"))
    assert len(specgen(root, "expand", "--format=json").json["jobs"]) == 2
    assert specgen(root, "validate", "--format=json").json["unchecked"]


def test_expand_and_plan_count_the_same_gpus(specgen, tmp_path):
    script = f"TRAINING_PARAMS_PATH={CONFIG} bash run_ci_test.sh"
    root = project(
        tmp_path,
        ("specgen.yaml", "driver: megatron-lm\n"),
        (RECIPE, "torchrun pretrain_gpt.py {model_args}", script),
        (CONFIG, "ENV_VARS:\n", "ENV_VARS:\n  GPUS_PER_NODE: 4\n"),
    )
    hours = [
        re.search(r"([\d.]+) GPU-hours", specgen(root, command, "--scope=mr").stdout)[1]
        for command in ("expand", "plan")
    ]
    assert list(map(float, hours)) == [4, 4]


def test_a_repair_breaks_no_other_job_of_the_config(specgen, tmp_path):
    def hint(nodes):
        rows = (RECIPE, "scope: [mr, nightly]", f"nodes: {nodes}")
        result = specgen(project(tmp_path, rows, *edits), "validate", "--format=json")
        assert found(result) == [("error", "global-batch")]
        return result.json["diagnostics"][0]["hint"]

    edits = [(CONFIG, "--expert-model-parallel-size: 4", "--expert-model-parallel-size: 1")]
    assert "global batch 30, or global batch 36" in hint([3])
    assert "global batch 24, or global batch 48" in hint([3, 4])

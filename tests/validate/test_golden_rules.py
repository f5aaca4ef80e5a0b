"""The rules `bad-golden` and `unchecked-metric`."""

import json

import pytest

from specgen.files.yaml import parse_yaml
from specgen.golden.lint import check_golden
from specgen.project.project import open_project
from specgen.recipes.model_config import parse_model_config
from specgen.suite.harness.megatron_lm.generation import Generation
from specgen.suite.harness.megatron_lm.harness import MegatronLM
from specgen.suite.suite import Suite
from specgen.validate.rules.goldens import check_metrics
from tests.golden.samples import checkout, config, curves, falling, flat, loss, save
from tests.support import write_tree

COMPARERS = "tests/functional_tests/python_test_utils"
TIME = config(["iteration-time"], None)
NEWEST, OLDEST = Generation(), Generation(nested=False, quotes=False)
LISTED = {"lm loss": {"start_step": 0, "end_step": 50, "step_interval": 5, "values": [1.0] * 10}}


def inference(*metrics):
    return config(metrics, MODE="inference", TEST_TYPE="frozen-start")


def parsed(text):
    return parse_model_config(parse_yaml(text, "model_config.yaml"))


def golden_findings(root, golden, text, name="golden.json", generation=NEWEST):
    save(root / name, golden)
    model = parsed(text) if text else None
    last_step = model and MegatronLM.last_step(model, model.arguments())
    harness = MegatronLM(open_project(root), [])
    harness.generation = generation
    found = check_golden(open_project(root), name, model, last_step, harness)
    return " / ".join(diagnostic.message for diagnostic in found)


@pytest.mark.parametrize(
    ("golden", "text", "words"),
    [
        (loss(falling()), config(), ""),
        ({}, None, "holds no values"),
        (loss({}), config(), "has no values"),
        (loss(falling() | {49: "nan", 50: "nan"}), None, "nan from step 49"),
        (loss(flat("nan", 9) | falling(start=10)), config(), ""),
        (loss(flat("nan", 25) | falling(start=26)), config(), "nan at 25 of its 50 steps"),
        (loss(flat("1.5")), config(), "numbers as text"),
        (loss(falling(45)), config(), "ends at step 45"),
        (loss(dict.fromkeys([1, *range(5, 4768, 5)], 1)), config(steps=4768), ""),
        (loss(dict.fromkeys(range(5, 23841, 5), 1)), config(steps=4768), "goes on to step 23,840"),
        (loss(falling()), config(["lm loss", "num-zeros"]), "`num-zeros`: the test compares it"),
        (loss(falling()), config(["lm loss", "num-zeros"], ENV_VARS={"SKIP_PYTEST": 1}), ""),
        (curves({"iteration-time": flat(1) | {1: "nan"}}), TIME, ""),
        (curves({"iteration-time": flat(1, 27)}), TIME, "no run can pass"),
        (LISTED, config(), "old list form"),
        (loss(falling()), inference("logprobs"), "holds curves, not inference results"),
        ({"0": {"logprobs": [1]}}, inference("logprobs", "logprob"), ""),
        ({"0": {"logprobs": [1]}}, inference("logprobs", "throughput"), "the golden lacks it"),
        ({"logprobs": [1]}, inference("logprobs"), "one bare request"),
        ({"throughput": [9, 9]}, inference("throughput"), ""),
        ({"throughput": [9, 9]}, inference("logprobs", "throughput"), "has no requests"),
        ({"h100": {"batch_1": {"avg_latency_ms": 1}}}, "MODEL: a", ""),
        ({"h100": {"batch_1": {"avg_latency_ms": 0}}}, "MODEL: a", "the baseline is 0"),
    ],
)
def test_bad_golden(tmp_path, golden, text, words):
    checkout(tmp_path)
    found = golden_findings(tmp_path, golden, text)
    assert words in found if words else not found


def test_older_checkouts_keep_their_own_rules(tmp_path):
    checkout(tmp_path)
    without_metrics = json.dumps({"MODEL_ARGS": {"--train-iters": 50}})
    assert not golden_findings(tmp_path, LISTED, without_metrics, generation=OLDEST)
    newer = tmp_path / "newer"
    checkout(newer)
    write_tree(newer, {f"{COMPARERS}/common.py": "class GoldenValueMetric: ..."})
    assert "list form" in golden_findings(newer, LISTED, without_metrics, generation=OLDEST)


@pytest.mark.parametrize(("comparer", "found"), [('config["METRICS"]', True), ("golden", False)])
def test_an_older_comparer_takes_a_golden_of_throughput_alone(tmp_path, comparer, found):
    checkout(tmp_path)
    write_tree(tmp_path, {f"{COMPARERS}/test_inference_regular_pipeline.py": comparer})
    assert bool(golden_findings(tmp_path, {"throughput": [9, 9]}, inference("logprobs"))) == found


def test_a_resumed_runs_file_may_lack_the_first_half(tmp_path):
    second = loss(flat("nan", 25) | falling(start=26))
    assert not golden_findings(tmp_path, second, None, "golden_values_dev_2nd.json")


@pytest.mark.parametrize(
    ("text", "in_checkout", "elsewhere"),
    [
        (config(["lm loss", "iteration-time"]), "", ""),
        (config(["lm-loss"]), "error", "error"),
        (config(["reward"]), "error", ""),
        (config(["mtp_3 loss"]), "", "error"),
        (config([]), "warning", "warning"),
        (config(None), "error", "warning"),
        (config(["typo"], ENV_VARS={"SKIP_PYTEST": 1}), "", ""),
        (inference("generated_tokens", "logprob"), "error", "error"),
        (config(["lm loss"], MODE="rl", TEST_TYPE="frozen-start"), "error", ""),
        ("{MODEL: a, METRICS: [num_iters]}", "", ""),
        ("{MODEL: a, METRICS: [latency]}", "error", "error"),
    ],
)
def test_unchecked_metric(tmp_path, text, in_checkout, elsewhere):
    checkout(tmp_path / "a")
    thresholds = f"a/{COMPARERS}/test_pretraining_regular_pipeline.py"
    write_tree(tmp_path, {thresholds: '{"mtp_3 loss": []}'})
    for folder, expected in (("a", in_checkout), ("b", elsewhere)):
        save(tmp_path / folder / "specgen.yaml", {"metrics": {"reward": {"rtol": 0.1}}})
        save(tmp_path / folder / "baseline_values.json", {"h100": {"batch_1": {"num_iters": 5}}})
        suite = Suite(open_project(tmp_path / folder))
        found = check_metrics(suite.project, parsed(text), suite.harness.comparer)
        assert " ".join(diagnostic.severity for diagnostic in found) == expected

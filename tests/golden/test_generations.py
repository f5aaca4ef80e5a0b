"""What older Megatron-LM checkouts, and its smoke scope, compare."""

import json

import pytest

from tests.golden.samples import checkout, curves, falling, save
from tests.results.test_readers import losses, write_events
from tests.support import write_tree
from tests.validate.test_golden_rules import COMPARERS, TIME, golden_findings, inference

COMPARE = ("golden", "compare", "--results", "results")
WHOLE_ROUTING = {"0": {"routing_indices": [[[1, 2]], [[3, 4]]]}}


def flat_checkout(root, scope="mr", test_type="ckpt-resume"):
    """As in Megatron Core 0.10."""
    checkout(root, json.dumps({"TEST_TYPE": test_type, "MODEL_ARGS": {"--train-iters": 50}}))
    path = root / "tests/test_utils/recipes/gpt.yaml"
    spec = json.loads(path.read_text())["spec"]
    spec["script"] = spec["script"].replace("_{platforms}", "")
    row = {"test_case": ["my_Case"], "environment": ["dev"], "scope": [scope], "platforms": ["a"]}
    save(path, {"spec": spec, "products": [row]})
    return root / f"results/gpt.my_Case.dev.{scope}.a/output/tensorboard"


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([falling(), falling(start=26)], 0),
        ([falling(), falling(start=26)] * 2, 0),
        ([falling(), falling(start=26, factor=1.01)], 1),
        ([falling(), falling(40, start=26)], 1),
        ([falling(40), falling(40, start=26)], 1),
        ([falling()], 1),
    ],
)
def test_an_old_resume_test_compares_its_two_runs_and_no_golden(specgen, tmp_path, runs, status):
    folder = flat_checkout(tmp_path)
    for started, values in enumerate(runs, 1):
        write_events(folder, losses(values), started)
    result = specgen(tmp_path, *COMPARE)
    assert (result.status, "golden" in result.stdout) == (status, False), result.stdout
    update = specgen(tmp_path, "golden", "update", "--results=results", "--yes")
    assert "reads no golden, because it compares only its two runs" in update.stdout


def test_a_smoke_job_is_lightweight_and_needs_no_golden(specgen, tmp_path):
    flat_checkout(tmp_path, "L0-smoke", "regular").mkdir(parents=True)
    assert "L0-smoke jobs run in lightweight mode" in specgen(tmp_path, *COMPARE).stdout
    specgen(tmp_path, "render", "--out=scripts")
    (script,) = (tmp_path / "scripts").iterdir()
    assert "ENABLE_LIGHTWEIGHT_MODE:-true" in script.read_text()


@pytest.mark.parametrize(
    ("golden", "metric", "newer"),
    [
        ({"logprobs": [1]}, "logprobs", "for request_id in"),
        (WHOLE_ROUTING, "routing_indices", "routing_indices_token_indices"),
    ],
)
def test_an_old_inference_form_is_judged_by_the_comparer(tmp_path, golden, metric, newer):
    for name, source in {"old": "pass", "new": newer}.items():
        checkout(tmp_path / name)
        write_tree(tmp_path / name, {f"{COMPARERS}/test_inference_regular_pipeline.py": source})
        assert bool(golden_findings(tmp_path / name, golden, inference(metric))) == (name == "new")


def test_routing_that_is_not_sampled_is_compared_whole(specgen, tmp_path):
    save(tmp_path / "g.json", WHOLE_ROUTING)
    for rows, status in (([[[2, 1]], [[3, 4]]], 0), ([[[1, 2]], [[3, 5]]], 1), ([[[1, 2]]], 1)):
        save(tmp_path / "a.json", {"0": {"routing_indices": rows}})
        assert specgen(tmp_path, "golden", "compare", "g.json", "a.json").status == status


@pytest.mark.parametrize(("timed", "sound"), [((10, 20), True), ((5, 10), False), ((10,), False)])
def test_a_sampled_golden_of_a_run_that_is_timed_every_other_step(tmp_path, timed, sound):
    checkout(tmp_path)
    times = {step: 1.2 if step in timed else "nan" for step in (1, 5, 10, 15, 20, 25)}
    assert (not golden_findings(tmp_path, curves({"iteration-time": times}), TIME)) == sound

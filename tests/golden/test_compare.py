"""`golden compare GOLDEN ACTUAL` in every mode."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specgen.golden.compare.checks import compare
from specgen.golden.compare.tolerance import TRAINING, Tolerance
from specgen.golden.compare.verdict import Checks
from specgen.results.values import from_json
from tests.golden.samples import config, curves, falling, flat, loss, save


@pytest.fixture
def judge(specgen, tmp_path):
    def call(golden, actual, *options, model_config=None, metrics=None):
        save(tmp_path / "golden.json", golden)
        save(tmp_path / "actual.json", actual)
        if model_config:
            (tmp_path / "config.yaml").write_text(model_config)
            options += ("--config", "config.yaml")
        if metrics:
            save(tmp_path / "specgen.yaml", {"metrics": metrics})
        files = ("golden.json", "actual.json")
        result = specgen(tmp_path, "golden", "compare", *files, *options, "--format", "json")
        assert result.status == (result.json["verdict"] == "fail")
        return result.json

    return call


def test_a_failure_names_its_steps_errors_and_tolerance(specgen, tmp_path):
    save(tmp_path / "golden.json", loss(flat(10.0)))
    save(tmp_path / "actual.json", loss(flat(10.0) | {20: 11.0, 30: 15.0}))
    result = specgen(tmp_path, "golden", "compare", "golden.json", "actual.json", "--approximate")
    assert result.stdout.splitlines() == [
        "FAIL  lm loss: regression: outside the tolerance of 5% at 2 of 50 steps (1 allowed)",
        "      first, step 20: expected 10, got 11, error +1 (+10%)",
        "      worst, step 30: expected 10, got 15, error +5 (+50%)",
        "fail (regression): 1 of 1 check",
    ]


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({7: 10.00001}, "drift", "last-digit drift"),
        ({7: 10.2}, "drift", "within the tolerance of 5%"),
        ({7: 20.0}, "regression", "outside the tolerance"),
        ({7: 5.0}, "regression", "outside the tolerance"),
        ({7: math.nan}, "nan", "no number"),
        ({50: math.inf}, "nan", "nan from step 50"),
        ({50: "nan"}, "incomplete", "only nan from step 50"),
        ({51: math.nan}, "nan", "nan from step 51"),
        ({7: "10.0"}, "uncomparable", "numbers as text"),
    ],
)
def test_kinds_of_failure(judge, change, kind, words):
    report = judge(loss(flat(10.0)), loss(flat(10.0) | change))
    assert (report["kind"], words in report["reason"]) == (kind, True), report["reason"]


def test_a_golden_of_a_longer_run_names_the_missing_range(judge):
    golden = loss(dict.fromkeys([1, *range(5, 23841, 5)], 2.0))
    actual = loss(dict.fromkeys([1, *range(5, 4768, 5)], 2.0))
    model_config = config(MODEL_ARGS={"--exit-interval": 4768})
    reason = judge(golden, actual, model_config=model_config)["reason"]
    assert "steps 4,770 to 23,840 are missing" in reason
    assert "the config runs only 4,768 steps" in reason


def test_a_run_that_never_reaches_its_last_step_is_incomplete(judge):
    short = loss(flat(2.0, 120))
    assert judge(loss(flat(2.0, 200)), short, "--approximate")["kind"] == "incomplete"
    report = judge(short, short, model_config=config(steps=200))
    assert report["reason"] == "lm loss: incomplete run: it stops at step 120 of 200"


def test_a_metric_logged_at_an_interval_may_end_before_the_last_step(judge):
    sparse = loss({10: 3.0, 20: 2.0})
    assert judge(sparse, sparse, model_config=config(steps=25))["verdict"] == "pass"
    assert judge(sparse, sparse, model_config=config(steps=30))["kind"] == "incomplete"


def test_timings_that_megatron_does_not_log_are_no_fault(judge):
    every_other = {step: "nan" if step % 2 else 0.5 for step in range(1, 26)}
    times = curves({"iteration-time": every_other})
    assert judge(times, times)["verdict"] == "pass"
    golden = curves({"iteration-time": flat(0.5)})
    for absent, verdict in ((1, "pass"), (2, "fail")):
        run = {step: 0.5 for step in range(1, 51) if step != absent}
        assert judge(golden, curves({"iteration-time": run}))["verdict"] == verdict


def test_the_list_form_counts_logged_values(judge):
    header = {"start_step": 0, "end_step": 11, "step_interval": 5}
    golden = {"num-zeros": {**header, "values": [17.0, 22.0, 27.0]}, "iteration_timing_avg": 0.1}
    late = {step: float(step) for step in range(17, 28)}
    assert judge(golden, curves({"num-zeros": late}))["verdict"] == "pass"
    del late[27]
    assert judge(golden, curves({"num-zeros": late}))["kind"] == "incomplete"


@pytest.mark.parametrize(
    ("entry", "change", "verdict"),
    [
        ({"rtol": 0.5}, {9: 10.1}, "fail"),
        ({"exact": False, "rtol": "1e-2", "outliers": 0}, {9: 10.09}, "pass"),
        ({"exact": False, "rtol": "1%", "outliers": 0}, {9: 10.11}, "fail"),
        ({"exact": False, "rtol": 0, "atol": 0.5, "outliers": 0}, {9: 10.5}, "pass"),
        ({"exact": False, "rtol": 0, "atol": 0.5, "outliers": 0}, {9: 10.6}, "fail"),
        ({"exact": "no", "direction": "lower-is-better"}, flat(1.0), "pass"),
        ({"exact": False, "direction": "lower-is-better"}, flat(11.0), "fail"),
        ({"exact": False, "direction": "higher-is-better"}, flat(1.0), "fail"),
        ({"warmup": 9}, flat(99.0, 9), "pass"),
        ({"warmup": 9}, flat(99.0, 10), "fail"),
        ({"warmup": 50}, {}, "fail"),
        ({"exact": False, "outliers": 3}, flat(12.0, 3), "pass"),
        ({"exact": False, "outliers": 3}, {9: 13.0}, "fail"),
        ({"exact": False, "outliers": 3}, {50: 10.6}, "fail"),
        ({"exact": False, "outliers": 3}, flat(12.0, 4), "fail"),
        ({"median": True}, flat(99.0, 24), "pass"),
        ({"median": [1, 40]}, flat(99.0, 24), "fail"),
        ({"advisory": True}, flat(99.0), "pass"),
        ({"advisory": True}, {50: "nan"}, "fail"),
    ],
)
def test_project_tolerances(judge, entry, change, verdict):
    report = judge(loss(flat(10.0)), loss(flat(10.0) | change), metrics={"lm *": entry})
    assert report["verdict"] == verdict, report["reason"]


def test_a_name_outranks_a_pattern(judge):
    metrics = {"reward": {"rtol": 0.5}, "*": {"rtol": 0.01}}
    runs = (curves({"reward": flat(value)}) for value in (1.0, 1.4))
    assert judge(*runs, metrics=metrics)["metrics"][0]["tolerance"] == "50%"


@pytest.mark.parametrize(
    "entry", [{"rtoll": 1}, {"rtol": -1}, {"median": [9, 1]}, {"rtol": "1e999"}]
)
def test_a_bad_tolerance_stops_the_command(specgen, tmp_path, entry):
    save(tmp_path / "specgen.yaml", {"metrics": {"lm loss": entry}})
    save(tmp_path / "g.json", loss(falling()))
    result = specgen(tmp_path, "golden", "compare", "g.json", "g.json")
    assert (result.status, result.stderr[:15]) == (2, "specgen.yaml:1:")


def test_a_metric_without_a_tolerance_must_be_equal(judge):
    values, other = (curves({"reward": flat(1.0) | {7: value}}) for value in (1.0, 1.000001))
    assert judge(values, values)["verdict"] == "pass"
    assert "must be equal while it has no tolerance" in judge(values, other)["reason"]
    assert judge(values, other, "--approximate")["verdict"] == "fail"
    assert "no tolerance is known" in judge(values, values, "--policy=megatron")["reason"]


def test_resume(judge, tmp_path):
    first, resume = loss(falling()), config(TEST_TYPE="ckpt-resume")
    assert "not compared: resume" in judge(first, first, model_config=resume)["reason"]
    for second, verdict in (
        (falling(start=26), "pass"),
        (falling(start=26) | {30: 8.00001}, "fail"),
        (falling(start=27), "fail"),
    ):
        options = ("--resumed", save(tmp_path / "second.json", loss(second)))
        report = judge(first, first, *options, model_config=resume)
        assert [(m["resumed"], m["verdict"]) for m in report["metrics"]] == [
            (False, "pass"),
            (True, verdict),
        ]


ANSWER = {"generated_tokens": [1, 2], "logprobs": [-1.0, -2.0], "generated_text": "hello"}
ROUTED = {"routing_indices": [[[1, 2]]], "routing_indices_token_indices": [1]}
BATCH = {"throughput_tok_per_sec": 100.0, "avg_latency_ms": 10.0}
MEMORY = "mem-max-allocated-bytes"
TOKENS, SPEED = ["generated_tokens"], ["generated_tokens", "throughput"]


def answers(top=(), **fields):
    return {"0": ANSWER | fields, **dict(top)}


def timed(*samples):
    return answers({"throughput": samples})


def batch(**fields):
    return {"batch_1": BATCH | fields}


def rl(name, golden, actual):
    return "rl", [name], curves({name: golden}), curves({name: actual})


BASELINE = {"h100": batch()}
# The mode, metrics, golden and run; then the verdicts of the megatron and the strict policy.
CASES = [
    ("inference", list(ANSWER), answers(), json.dumps(answers()), "pass pass"),
    ("inference", TOKENS, answers(), answers(generated_tokens=[1, 3]), "fail fail"),
    ("inference", TOKENS, answers(), answers(generated_tokens=[1]), "fail fail"),
    ("inference", TOKENS, answers(), answers({"1": ANSWER}), "fail fail"),
    ("inference", TOKENS, answers({"1": ANSWER}), answers(), "fail fail"),
    ("inference", ["logprobs"], answers(), answers(logprobs=[-1.0009, -2.0]), "pass pass"),
    ("inference", ["logprobs"], answers(), answers(logprobs=[-1.0011, -2.0]), "fail fail"),
    ("inference", ["logprobs"], answers(), answers(logprobs=[math.nan, -2.0]), "fail fail"),
    ("inference", ["generated_text"], answers(), answers(generated_text="h"), "pass fail"),
    ("inference", ["generated_text"], answers(generated_text="h"), answers(), "pass fail"),
    ("inference", ["generated_text"], answers(generated_text="hell"), answers(), "pass pass"),
    ("inference", ["generated_text"], answers(), answers(generated_text=""), "fail fail"),
    ("inference", [*TOKENS, "logprob"], answers(), answers(), "pass fail"),
    ("inference", ["logprob"], answers(), answers(), "fail fail"),
    ("inference", [], answers(), answers(), "pass fail"),
    ("inference", SPEED, answers(), timed(1, 1), "pass fail"),
    ("inference", SPEED, timed(1, 100), timed(5, 90), "pass pass"),
    ("inference", SPEED, timed(1, 100), timed(5, 89), "fail fail"),
    ("inference", SPEED, timed(1, 100), timed(5, 120), "fail fail"),
    ("inference", SPEED, timed(1, 100), timed(100), "fail fail"),
    ("inference", SPEED, {"throughput": [1, 1]}, {"throughput": [1, 1]}, "pass fail"),
    ("inference", [*TOKENS, MEMORY], answers({MEMORY: 100}), answers({MEMORY: 105}), "pass pass"),
    ("inference", [*TOKENS, MEMORY], answers({MEMORY: 100}), answers({MEMORY: 94}), "fail fail"),
    *(
        ("inference", ["routing_indices"], answers(**ROUTED), answers(routing_indices=r), verdicts)
        for r, verdicts in (
            ([[[9, 9]], [[2, 1]]], "pass pass"),
            ([[[1, 2]], [[1, 3]]], "fail fail"),
            ([[[1, 2]]], "fail fail"),
        )
    ),
    (*rl("iteration-time", flat(10.0), flat(11.4) | {1: 99.0}), "pass pass"),
    (*rl("iteration-time", flat(10.0), flat(8.4)), "fail fail"),
    (*rl("iteration-time", flat(10.0), flat(10.0) | {9: "nan"}), "fail fail"),
    (*rl(MEMORY, flat(100.0), flat(50.0) | {1: 999.0, 7: 110.0}), "pass pass"),
    (*rl(MEMORY, flat(100.0), flat(50.0) | {7: 111.0}), "fail fail"),
    (*rl(MEMORY, flat(100.0), flat(0.0, 2)), "pass fail"),
    (*rl(MEMORY, flat(100.0), flat(0.0)), "pass fail"),
    (*rl("lm loss", flat(1.0), flat(100.0)), "pass fail"),
    (*rl("lm loss", flat(1.0), flat(1.009)), "pass pass"),
    (*rl("lm-loss", flat(1.0), flat(1.0) | {3: 1.02}), "fail fail"),
    (*rl("lm-loss", flat(0.0), flat(1e-6)), "pass pass"),
    ("rl", ["lm-loss"], loss(flat(1.0)), loss(flat(100.0)), "pass fail"),
    ("rl", ["lm loss"], curves({"lm loss": flat(1), "x": flat(1)}), loss(flat(1)), "fail fail"),
    ("perf", [], BASELINE, batch(throughput_tok_per_sec=120.0, avg_latency_ms=1.0), "pass pass"),
    ("perf", [], BASELINE, batch(throughput_tok_per_sec=121.0), "fail fail"),
    ("perf", [], BASELINE, batch(throughput_tok_per_sec=89.0), "fail fail"),
    ("perf", [], BASELINE, batch(avg_latency_ms=11.1), "fail fail"),
    ("perf", [], BASELINE, batch(avg_latency_ms=0.0), "pass fail"),
    ("perf", [], BASELINE, batch(throughput_tok_per_sec=math.nan), "pass fail"),
    ("perf", [], BASELINE, {"batch_1": {}}, "pass fail"),
    ("perf", [], BASELINE, {"batch_8": BATCH}, "fail fail"),
    ("perf", ["avg_latency"], BASELINE, batch(), "pass fail"),
    ("perf", [], {"h100": {}}, batch(), "pass fail"),
    ("perf", [], {"gb200": batch()}, batch(), "fail fail"),
    ("perf", [], {"h100": batch(avg_latency_ms=0)}, batch(), "fail fail"),
    ("pretraining", ["lm loss"], {}, loss(flat(1.0)), "fail fail"),
    ("pretraining", ["lm loss"], loss(flat(1.0)), answers(), "fail fail"),
]


@pytest.mark.parametrize(("mode", "metrics", "golden", "actual", "verdicts"), CASES)
def test_modes_under_both_policies(judge, mode, metrics, golden, actual, verdicts):
    text = config(metrics, None, MODE=mode, TEST_TYPE="frozen-start")
    if mode == "perf":
        text = json.dumps({"MODEL": "gpt", "METRICS": metrics})
    reports = [
        judge(golden, actual, "--policy", policy, "--platform", "dgx_h100", model_config=text)
        for policy in ("megatron", "strict")
    ]
    assert [report["verdict"] for report in reports] == verdicts.split(), reports


def test_configs_set_their_own_limits(judge):
    slow = batch(avg_latency_ms=12.0)
    assert judge(BASELINE, slow, model_config="{MODEL: a, TOLERANCE_PCT: 25}")["verdict"] == "pass"
    late = config(["iteration-time"], 4, MODE="rl", ENV_VARS={"THROUGHPUT_START_STEP": 3})
    runs = (curves({"iteration-time": flat(first, 3) | {4: 1.0}}) for first in (1.0, 9.0))
    assert judge(*runs, model_config=late)["verdict"] == "pass"


VALUES = st.sampled_from([0.0, 1.0, 1.04, 2.0, -1.0, 1e308, "nan", math.nan, math.inf])
SERIES = st.dictionaries(st.integers(0, 40), VALUES, max_size=12)


@given(SERIES, SERIES, st.sampled_from(sorted(TRAINING)), st.booleans())
def test_strict_passes_nothing_that_megatron_fails_or_that_lacks_a_number(a, b, name, exact):
    golden, run = (from_json(curves({name: series}), "x") for series in (a, a | b))
    checks = Checks("pretraining", {name: TRAINING[name]._replace(exact=exact)})
    if compare(golden, run, checks).verdict == "pass":
        assert compare(golden, run, checks._replace(strict=False)).verdict == "pass"
        assert math.isfinite(run.series(name)[max(a | b)])


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9), st.floats(0, 2), st.floats(0, 2))
def test_a_wider_tolerance_accepts_what_a_narrower_does(expected, actual, rtol, more):
    if Tolerance(rtol=rtol).accepts(expected, actual):
        assert Tolerance(rtol=rtol + more, atol=more).accepts(expected, actual)

"""Checks that need no golden, one test's own tolerances, and metrics that specgen does not know."""

import json
import math

import pytest

from specgen.files.schema import load_schema
from tests.golden.samples import GOLDEN, JOB, project, save

RISING = {step: float(step) for step in range(1, 11)}
SPARSE = {0: 1.0, 10: 2.0, 20: 3.0, 23: 4.0}


@pytest.fixture
def judge(specgen, tmp_path):
    def call(check, series=RISING, **keys):
        save(tmp_path / "run.json", {"x": series, "other": dict.fromkeys(range(1, 11), 0)})
        save(tmp_path / "c.yaml", {"METRIC_CHECKS": [{"metric": "x", **check}], **keys})
        return specgen(
            tmp_path, *["golden", "compare", "run.json", "--config", "c.yaml", "--format", "json"]
        )

    return call


@pytest.mark.parametrize(
    ("check", "series", "figure"),
    [
        ({"take": "min"}, RISING, 1),
        ({"take": "max", "steps": [2, 4]}, RISING, 4),
        ({"take": "mean", "steps": [-4, -1]}, RISING, 8.5),
        ({"take": "mean", "steps": [7, -2]}, RISING, 8),
        ({"take": "median"}, RISING | {3: 900.0}, 6.5),
        ({"take": "last", "steps": [0, 5]}, RISING, 5),
        ({"steps": 3}, RISING, 3),
        ({"steps": -1}, SPARSE, 4),
        ({"take": "mean", "steps": [1, 22]}, SPARSE, 2.5),
        ({"take": "min", "steps": [3, 10]}, RISING | {1: math.inf}, 3),
        ({"share_above": 7}, RISING, 0.3),
    ],
)
def test_figures_against_each_bound(judge, check, series, figure):
    assert judge(check | {"at_least": figure, "at_most": figure}, series).status == 0
    for bound in ("above", "below"):
        result = judge(check | {bound: figure}, series)
        assert (result.status, result.json["kind"]) == (1, "out-of-bounds")


def without(*steps):
    return {step: value for step, value in RISING.items() if step not in steps}


@pytest.mark.parametrize(
    ("check", "series", "kind", "reason"),
    [
        ({"metric": "xx"}, RISING, "uncomparable", "did you mean 'x'"),
        ({"steps": [1, 11]}, RISING, "incomplete", "stops at step 10, and the check needs step 11"),
        ({"steps": [-11, -1]}, RISING, "incomplete", "needs the last 11"),
        ({"steps": [1, 10]}, without(1), "incomplete", "no value from step 1 to 1"),
        ({}, without(4), "incomplete", "no value between steps 3 and 5"),
        ({"steps": [1, 4]}, without(4), "incomplete", "no value between steps 3 and 5"),
        ({"steps": 5}, SPARSE, "incomplete", "no value at step 5"),
        ({}, without(9, 10), "incomplete", "stops at step 8, and other goes on to step 10"),
        ({"steps": [-2, -1]}, without(10), "incomplete", "stops at step 9, and other goes on"),
        ({}, RISING | {4: None}, "incomplete", "no number at step 4"),
        ({}, RISING | {4: math.nan}, "nan", "nan at step 4"),
        ({"steps": [1, 3]}, RISING | {10: math.inf}, "nan", "inf at step 10"),
    ],
)
def test_missing_and_nan_values_fail_even_an_advisory_check(judge, check, series, kind, reason):
    result = judge({"take": "median", "below": 99, "advisory": True} | check, series)
    assert (result.status, result.json["kind"]) == (1, kind) and reason in result.json["reason"]


def test_a_run_must_reach_the_end_of_its_config(judge):
    early = {"steps": 1, "below": 2}
    assert judge(early, {1: 1}, MODEL_ARGS={"--train-iters": 10}).status == 0
    assert judge(early, {1: 1}, MODEL_ARGS={"--train-iters": 20}).json["kind"] == "incomplete"
    assert judge({"take": "last", "below": 2}, {1: 1}, MODEL_ARGS={"--train-iters": 10}).status == 1


def test_advisory_checks_and_uncompared_metrics_are_named(judge):
    result = judge({"take": "max", "below": 5, "advisory": True}, METRICS=["other"])
    assert result.status == 0
    assert result.json["reason"].endswith("advisory: x out of bounds; not compared: other")


def test_a_value_is_not_rounded_onto_its_bound(judge):
    reason = judge({"steps": 1, "at_most": 1}, {1: 1.00000001}).json["reason"]
    assert reason == "x: the value at step 1 is 1.00000001, and must be at most 1"


def suite(root, script="true", **keys):
    return project(root, json.dumps({"FRAMEWORK": "other", **keys}), script=script)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("CHECKS", [{"metric": "x", "take": "max"}], "has no bound"),
        ("CHECKS", [{"metric": "x", "take": "max", "above": 0, "limit": 1}], "unknown key `limit`"),
        ("CHECKS", [{"metric": "x", "below": 1}], "which figure"),
        ("CHECKS", [{"metric": "x", "take": "sum", "below": 1}], "`take` must be one of"),
        ("CHECKS", [{"metric": "x", "take": "max", "below": "1+1"}], "must be a number"),
        ("CHECKS", [{"metric": "x", "take": "max", "below": "1e999"}], "too large"),
        ("CHECKS", [{"metric": "x", "take": "max", "below": 1, "above": 1}], "no value is within"),
        ("CHECKS", [{"metric": "x", "take": "max", "below": 1, "steps": [3, 2]}], "ends before"),
        ("CHECKS", [{"metric": "x", "take": "max", "below": 1, "steps": [-3, 2]}], "from the end"),
        ("CHECKS", [{"metric": "x", "take": "max", "share_above": 1, "below": 1}], "not both"),
        ("CHECKS", [{"metric": "x", "share_above": 1, "below": 2}], "between 0 and 1"),
        ("CHECKS", ["mean(data['x']) < 1"], "must be a mapping"),
        ("CHECKS", {}, "must be a list"),
        ("PATTERNS", ["("], "not a regular expression"),
        ("TOLERANCES", {"x": {"relative": 1}}, "unknown key `relative`"),
    ],
)
def test_mistakes_fail_validate_and_the_comparison(specgen, tmp_path, key, value, message):
    suite(tmp_path, METRICS=["x"], **{f"METRIC_{key}": value})
    save(tmp_path / GOLDEN, {"x": {"values": RISING}})
    save(tmp_path / "results" / JOB / "output/metrics.json", {"x": RISING})
    found = specgen(tmp_path, "validate", "--format=json").json["diagnostics"]
    assert [each["severity"] for each in found if message in each["message"]] == ["error"]
    result = specgen(tmp_path, "golden", "compare", "--results=results")
    assert result.status == 1 and message in result.stdout


LOG = 'for i in 1 2 3; do echo "step:$i - reward:0.$i - timing_s/step:$RANDOM"; done'


@pytest.mark.parametrize(
    "keys",
    [{"METRICS": []}, {"ENV_VARS": {"SKIP_PYTEST": 1}}, {"MODE": "rl", "TEST_TYPE": "regular"}],
    ids=str,
)
def test_run_counts_checks_without_a_golden(specgen, tmp_path, keys):
    for bound, status in ((0.2, 0), (0.4, 1)):
        suite(
            tmp_path, LOG, METRIC_CHECKS=[{"metric": "reward", "steps": 3, "above": bound}], **keys
        )
        result = specgen(tmp_path, "run", "--out", f"out{status}")
        assert result.status == status and "golden update" not in result.stderr


@pytest.mark.parametrize("bound", [0.2, 0.4])
def test_every_report_shows_the_figure(specgen, tmp_path, bound):
    checks = [{"metric": "reward", "take": "max", "above": bound}]
    suite(tmp_path, LOG, METRICS=[], METRIC_CHECKS=checks)
    assert specgen(tmp_path, "validate", "--strict").status == 0
    specgen(tmp_path, "run", "--out=results")
    reports = [(tmp_path / "results" / name).read_text() for name in ("junit.xml", "report.html")]
    for each in ("text", "json", "junit", "markdown", "html"):
        result = specgen(tmp_path, "golden", "compare", "--results=results", "--format", each)
        reports.append(result.stdout)
    assert all("the maximum of steps 1 to 3 is 0.3" in report for report in reports)
    assert 'class="band"' in reports[-1]


def test_a_run_that_fails_its_checks_becomes_no_golden(specgen, tmp_path):
    checks = [{"metric": "reward", "take": "max", "above": 0.4}]
    suite(tmp_path, LOG, METRICS=["reward"], METRIC_CHECKS=checks)
    assert "the golden" in specgen(tmp_path, "run", "--out=results").stdout
    result = specgen(tmp_path, "golden", "update", "--results=results", "--yes")
    assert "fails its METRIC_CHECKS" in result.stdout and not (tmp_path / GOLDEN).exists()


@pytest.mark.parametrize("keys", [{}, {"METRICS": ["reward"]}], ids=str)
def test_a_first_golden_of_unknown_metrics(specgen, tmp_path, keys):
    suite(tmp_path, LOG, **keys)
    specgen(tmp_path, "run", "--out=results")
    result = specgen(tmp_path, "golden", "update", "--results=results", "--yes")
    assert result.status == 0 and "reward must be equal at every step" in result.stdout
    assert list(json.loads((tmp_path / GOLDEN).read_text())) == ["reward"]
    assert specgen(tmp_path, "validate").status == 0
    assert specgen(tmp_path, "run", "--out=again").status == 0
    suite(tmp_path, LOG.replace("0.$i", "0.${{i}}01"), **keys)
    assert specgen(tmp_path, "run", "--out=moved").status == 1


@pytest.mark.parametrize(
    ("own", "status"),
    [(None, 1), ({"x": {"rtol": "20%"}}, 0), ({"*": {"rtol": "20%"}}, 0), ({"y": {"rtol": 1}}, 1)],
)
def test_a_tests_tolerance_overrides_the_projects_key_by_key(specgen, tmp_path, own, status):
    suite(tmp_path, METRICS=["x"], METRIC_TOLERANCES=own)
    save(tmp_path / "specgen.yaml", {"metrics": {"x": {"rtol": "1%", "warmup": 5}}})
    save(tmp_path / GOLDEN, {"x": {"values": RISING}})
    moved = {step: value * (1.1 if step > 5 else 9) for step, value in RISING.items()}
    save(tmp_path / "results" / JOB / "output/metrics.json", {"x": moved})
    assert specgen(tmp_path, "golden", "compare", "--results=results").status == status


def test_both_schemas_take_the_same_tolerances():
    project_wide = load_schema("specgen")["properties"]["metrics"]["additionalProperties"]
    own = load_schema("model-config")["definitions"]["training"]["properties"]["METRIC_TOLERANCES"]
    assert own["additionalProperties"]["properties"] == {
        name: {key: value for key, value in entry.items() if key != "description"}
        for name, entry in project_wide["properties"].items()
    }


def test_a_golden_of_megatron_bridge(specgen, tmp_path):
    for name, loss in (("g.json", 9.5), ("a.json", 9.9)):
        save(tmp_path / name, {"0": {"lm loss": 11.5}, "1": {"lm loss": loss}, "alloc": 61})
    assert specgen(tmp_path, "golden", "compare", "g.json", "g.json").status == 0
    assert specgen(tmp_path, "golden", "compare", "g.json", "a.json").status == 1


def test_a_regular_expression_on_the_command_line(specgen, tmp_path):
    (tmp_path / "a.log").write_text("it 1 loss 2\nit 2 loss 1\n")
    regex = "--regex", r"it (?<step>\d+) loss (?<loss>\S+)"
    assert specgen(tmp_path, "golden", "extract", "a.log", *regex, "--out=g.json").status == 0
    assert (
        "equal at 2 steps"
        in specgen(tmp_path, *["golden", "compare", "g.json", "a.log"], *regex).stdout
    )


def test_validate_reads_the_checks_of_a_config_without_metrics(specgen, tmp_path):
    suite(tmp_path, METRIC_CHECKS=[{"metric": "x", "take": "max"}])
    assert "the check has no bound" in specgen(tmp_path, "validate").stdout


@pytest.mark.parametrize("name", ["rollout/reward", "train/rare"])
def test_a_metric_with_its_own_counter_or_interval_does_not_end_early(specgen, tmp_path, name):
    curves = {"train/loss": RISING, "rollout/reward": {1: 1, 2: 1}, "train/rare": {4: 1, 8: 1}}
    save(tmp_path / "run.json", curves)
    save(tmp_path / "c.yaml", {"METRIC_CHECKS": [{"metric": name, "take": "last", "above": 0}]})
    assert specgen(tmp_path, "golden", "compare", "run.json", "--config", "c.yaml").status == 0


@pytest.mark.parametrize(("name", "warned"), [("rewards", True), ("rew*", False), ("kl", False)])
def test_a_misspelled_name_of_a_tolerance_is_reported(specgen, tmp_path, name, warned):
    suite(tmp_path, METRICS=["reward"], METRIC_TOLERANCES={name: {"rtol": "1%"}})
    assert ("this tolerance is not used" in specgen(tmp_path, "validate").stdout) == warned


@pytest.mark.parametrize(
    ("first_line", "more", "said"),
    [
        ("", "", True),
        ("Total training steps: 3\n", "", False),
        ("", "MODEL_ARGS: {--train-iters: 3}\n", False),
    ],
)
def test_a_run_of_unknown_length_is_not_called_whole(specgen, tmp_path, first_line, more, said):
    lines = "".join(f"step:{step} - reward:0.5 - loss:1.0\n" for step in (1, 2, 3))
    (tmp_path / "run.log").write_text(first_line + lines)
    checks = "METRICS: []\nMETRIC_CHECKS: [{metric: reward, take: last, above: 0}]\n"
    (tmp_path / "checks.yaml").write_text(checks + more)
    note = "not checked: whether step 3 was the last one"
    compared = specgen(tmp_path, "golden", "compare", "run.log", "--config", "checks.yaml")
    assert (compared.status, note in compared.stdout) == (0, said)
    extracted = specgen(tmp_path, "golden", "extract", "run.log", "--out", "golden.json")
    assert (extracted.status, note in extracted.stderr) == (0, not first_line)

"""What must not be called a pass: a dead or nan head, and a drop that may be a loss of speed."""

import json
import random

import pytest

from specgen.ab.comparison import compare
from specgen.ab.samples import Round, Samples
from specgen.run.state import locked
from tests.support import commit_all, write_tree


def table(*losses, name="lm loss"):
    """A command that logs one step for each of `losses`, and prints one metric as JSON."""
    rows = "".join(f"{step},{loss},0.5\\n" for step, loss in enumerate(losses, 1))
    written = f"printf 'step,{name},iteration-time\\n{rows}' > $OUTPUT_PATH/metrics.csv"
    return written + """; echo '{"ms": 5}'"""


@pytest.fixture
def ab(specgen, tmp_path):
    def call(base, head, *options):
        sides = "--base", base, "--head", head
        return specgen(tmp_path, "ab", *sides, "--out", "out", "--format", "json", *options)

    return call


@pytest.mark.parametrize("source", ["results", "json", "time"])
@pytest.mark.parametrize(("losses", "step"), [((3, "nan", "inf"), 2), (("nan", "nan"), 1)])
def test_a_loss_that_ends_in_nan_fails_its_side(ab, source, losses, step):
    result = ab(table(3, 2, 1), table(*losses), "--read", source)
    reason = f"head failed: its lm loss is nan from step {step} on"
    assert (result.status, result.json["reason"]) == (1, reason)


def test_a_nan_that_the_run_recovers_from_or_that_base_has_too_is_no_fault(ab):
    assert ab(table(3, 2, 1), table(3, "nan", 1)).json["verdict"] == "pass"
    overflow = table(3, "nan", name="grad-norm")
    assert ab(overflow, overflow).json["verdict"] == "pass"


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (table(1, 2, name="reward"), "head logged 2 of the 4 steps that base did"),
        (table(1, 2, 3, "nan", name="reward"), "head ends with nan in reward, and base does not"),
    ],
)
def test_a_head_that_looks_worse_than_base_is_no_pass(ab, specgen, tmp_path, head, reason):
    result = ab(table(1, 2, 3, 4, name="reward"), head, "--read", "results").json
    assert (result["verdict"], result["reason"]) == ("inconclusive", reason)
    assert specgen(tmp_path, "ab", "--samples", "out", "--format", "json").json == result


def test_a_loss_that_only_base_has_counts_though_it_is_not_judged(ab):
    base, head = (f"echo '{json.dumps({'ms': 5, 'loss': x})}'" for x in (2, None))
    result = ab(base, head, "--metric", "ms").json
    assert (result["verdict"], "for loss" in result["reason"]) == ("inconclusive", True)


@pytest.mark.parametrize("source", ["results", "json", "time"])
@pytest.mark.parametrize("script", [table(3), """echo '{"ms": 5}'"""], ids=["early", "at once"])
def test_a_job_that_dies_quietly_fails_whatever_is_read(specgen, tmp_path, source, script):
    files = {
        "specgen.yaml": "{}",
        "test_cases/recipes/m.yaml": """
            spec: {model: m, gpus: 0, script: bash train.sh}
            products: [{test_case: [a]}]
        """,
        "test_cases/m/a/model_config.yaml": "{FRAMEWORK: other, MODEL_ARGS: {--train-iters: 4}}",
        "train.sh": table(4, 3, 2, 1),
    }
    commit_all(write_tree(tmp_path, files))
    write_tree(tmp_path, {"train.sh": script})
    options = "--base-ref", "HEAD", "--read", source, "--format", "json"
    result = specgen(tmp_path, "ab", "--test-case", "a", *options)
    assert (result.status, result.json["verdict"]) == (1, "error")


def test_a_metric_that_is_nan_on_both_sides_is_not_dropped(ab):
    command = """echo '{"batch": 8, "ms": NaN}'"""
    result = ab(command, command).json
    assert result["verdict"] == "inconclusive"
    assert [(m["name"], m["reason"]) for m in result["metrics"]][1:] == [("ms", "never a number")]
    assert ab(command, command, "--metric", "batch").json["verdict"] == "pass"
    command = command.replace("ms", "loss")
    assert ab(command, command).json["reason"] == "head failed: its loss is not a finite number"


@pytest.mark.parametrize(
    ("planned", "nans", "verdict"), [(3, 0, "pass"), (9, 0, "inconclusive"), (3, 1, "error")]
)
def test_what_a_megatron_log_says_of_itself_counts(ab, planned, nans, verdict):
    line = (
        f" iteration %s/{planned} | elapsed time per iteration (ms): 5.0 | lm loss: 1.0E+01 |"
        f" number of nan iterations: {nans} |"
    )
    command = f"printf '{line}\\n' 1 2 3"
    assert ab(command, command, "--regex", r"ms.: (?P<ms>\S+)").json["verdict"] == verdict


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--blocking",), 1)])
@pytest.mark.parametrize(
    "death",
    [
        "exit 3",
        "printf '4,1' >> $OUTPUT_PATH/metrics.csv",
        "printf 'Traceback (most recent call last):\\nMemoryError\\n' >&2",
    ],
)
def test_a_base_that_died_is_compared_with_nothing(ab, death, options, status):
    result = ab(f"{table(3, 2, 1)}; {death}", table(3, 2, 1), *options)
    assert (result.status, result.json["verdict"]) == (status, "skipped")
    assert result.json["reason"].startswith("base failed: ")


def test_curves_that_are_not_judged_are_named(ab):
    result = ab(table(3, 2), table(3, 2), "--read", "results")
    assert result.json["notes"] == ["not judged: lm loss; to judge one, run with --metric"]
    assert "note: not judged: lm loss" in result.stderr


def verdict_of(name, head):
    return compare(Samples("a", "b", (Round({name: 450}, {name: head}),) * 8)).verdict


@pytest.mark.parametrize(
    "name",
    ["perf/samples_per_s", "score", "img/ms", "tokens_per_ms", "memoryBandwidth", "mem_free", "件"],
)
def test_a_large_drop_is_no_pass_if_its_direction_is_a_guess(name):
    verdicts = [verdict_of(name, head) for head in (125, 0, 420, 900)]
    assert verdicts == ["inconclusive", "inconclusive", "pass", "regression"]


@pytest.mark.parametrize("name", ["time", "step_ms", "timing_s/gen", "ms_per_token", "peakMemory"])
def test_a_cost_may_fall(name):
    assert verdict_of(name, 125) == "pass"


def test_noise_is_not_taken_for_a_drop():
    rng = random.Random(0)
    for _ in range(50):
        sides = [{"score": rng.lognormvariate(0, 0.05)} for _ in range(60)]
        rounds = tuple(map(Round, sides[::2], sides[1::2]))
        assert compare(Samples("a", "b", rounds)).verdict == "pass"


def test_a_stated_direction_decides(ab, specgen, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    result = ab("""echo '{"x": 450}'""", """echo '{"x": 125}'""")
    assert (result.json["verdict"], result.json["stopped"]) == ("inconclusive", "decided")
    assert "--lower-is-better" in result.stderr and "::warning" in result.stderr
    for option, verdict in ("--lower-is-better", "pass"), ("--higher-is-better", "regression"):
        again = specgen(tmp_path, "ab", "--samples", "out", option, "x", "--format", "json")
        assert (again.json["verdict"], again.json["notes"]) == (verdict, [])


def test_a_second_run_leaves_a_folder_that_is_in_use_alone(ab, tmp_path):
    write_tree(tmp_path, {"out/samples.json": "first", "out/ab-logs/001-head/stdout.log": "first"})
    with locked(tmp_path / "out"):
        result = ab("true", "true")
    assert (result.status, "is writing to out" in result.stderr) == (2, True)
    files = "samples.json", "ab-logs/001-head/stdout.log"
    assert [(tmp_path / "out" / name).read_text() for name in files] == ["first", "first"]


@pytest.mark.parametrize(
    ("source", "output", "names"),
    [
        ("json", '{"ms": 5, "a": null, "b": "crashed", "c": [1, null], "d": []}', "a, b, c, d"),
        ("csv", "name,ms,mem\na,1,n/a\nb,2,3", "a.mem"),
    ],
)
def test_what_is_never_a_number_is_named(ab, source, output, names):
    result = ab(f"echo '{output}'", f"echo '{output}'", "--read", source).json
    assert result["verdict"] == "pass"
    assert f"not judged, because no run has a number for it: {names}" in result["notes"]


@pytest.mark.parametrize(("mem", "verdict"), [(0, "inconclusive"), (1, "pass")])
def test_a_head_with_only_zeros_is_no_pass(ab, mem, verdict):
    base, head = (f"echo '{json.dumps({'ms': a, 'mem': b})}'" for a, b in ((5, 1), (0, mem)))
    assert ab(base, head).json["verdict"] == verdict

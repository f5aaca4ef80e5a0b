"""Two commands, and saved samples, through the real command line."""

import json
import shlex

import pytest

from tests.support import program, write_tree


def prints(**metrics):
    return f"echo {shlex.quote(json.dumps(metrics))}"


@pytest.fixture
def ab(specgen, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_BUILD", raising=False)

    def call(base, head, *options):
        sides = ["--head", head, *(["--base", base] if base else [])]
        return specgen(tmp_path, "ab", *sides, "--out", "out", "--format", "json", *options)

    return call


@pytest.fixture
def again(specgen, tmp_path):
    return lambda *options: specgen(tmp_path, "ab", "--samples", "out", *options)


def verdicts(result):
    return {metric["name"]: metric["verdict"] for metric in result.json["metrics"]}


def test_sides_alternate_after_warm_up_and_stop_once_decided(ab, tmp_path):
    command = "printf ${SPECGEN_AB_SIDE:0:1} >> order; " + prints(ms=5)
    result = ab(command, command, "--warmup", "1")
    assert (tmp_path / "order").read_text() == "bh" + "hbbhhbbhhb"
    assert (result.status, result.json["verdict"], result.json["stopped"]) == (0, "pass", "decided")
    assert result.json["metrics"] == [
        {
            "name": "ms",
            "verdict": "pass",
            "change": 0,
            "low": 0,
            "high": 0,
            "rounds": 5,
            "base": 5,
            "head": 5,
            "threshold": 0.15,
            "higher_is_better": False,
            "reason": "",
        }
    ]


def test_regression_is_advisory_unless_blocking(ab, again):
    result = ab(prints(ms=100, rate=100), prints(ms=100, rate=66), "--higher-is-better", "r*")
    assert (result.status, verdicts(result)) == (0, {"ms": "pass", "rate": "regression"})
    blocking = again("--blocking")
    assert blocking.status == 1
    assert blocking.stdout.splitlines() == [
        "VERDICT     METRIC  BASE  HEAD  CHANGE  99% INTERVAL       LIMIT  ROUNDS",
        "regression  rate     100    66  -34.0%  -34.0% to -34.0%  -13.0%       8",
        "pass        ms       100   100   +0.0%  +0.0% to +0.0%    +15.0%       5",
        "",
        "regression: 1 of 2 metrics regressed: rate",
    ]
    assert again("--format", "json").json == result.json
    assert again("--threshold", "rate=60%", "--blocking").stdout.endswith("within limits\n")
    assert verdicts(again("--metric", "ms", "--format", "json")) == {"ms": "pass"}


def test_too_few_rounds_are_inconclusive_and_exit_0(ab):
    result = ab(prints(ms=5), prints(ms=5), "--rounds", "3", "--blocking")
    assert (result.status, result.json["verdict"]) == (0, "inconclusive")
    assert result.json["reason"].endswith("reached the limit of 3 rounds")


def test_time_limit_starts_no_round_that_would_overrun(ab):
    result = ab("sleep 0.3", "sleep 0.3", "--read", "time", "--time-limit", "1")
    assert [result.json[key] for key in ("verdict", "stopped", "rounds")] == [
        *("inconclusive", "time-limit", 1)
    ]
    assert result.json["metrics"][0]["head"] >= 0.3


def test_metric_missing_on_head_blocks(ab):
    result = ab(prints(a=1, b=1), prints(a=1, b=float("nan")), "--blocking")
    assert (result.status, verdicts(result)) == (1, {"a": "pass", "b": "regression"})


def test_growth_from_zero_is_valid_json(ab):
    (metric,) = ab(prints(retries=0), prints(retries=2)).json["metrics"]
    assert [metric[k] for k in ("verdict", "change", "reason")] == ["regression", None, "0 on base"]


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        ("echo no device >&2; exit 3", "base failed: exit status 3: no device"),
        ("echo hello", "base failed: the last line of its output is 'hello'"),
        ("echo {}", "base reports no metric"),
        (None, "there is no base"),
    ],
)
def test_without_a_working_base_head_runs_once(ab, tmp_path, base, reason):
    result = ab(base, "echo >> runs; " + prints(ms=5), "--blocking", "--warmup", "1")
    assert (result.status, result.json["verdict"]) == (1, "skipped")
    assert result.json["reason"].startswith(reason)
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("base", [prints(ms=5), "false", None])
@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (prints(ms=5) + "; exit 4", "head failed: exit status 4"),
        ("false | " + prints(ms=5), "head failed: exit status 1"),
        ("kill -KILL $$", "head failed: exit status 137 (SIGKILL)"),
        ("true", "head failed: the last line of its output is empty"),
    ],
)
def test_failing_head_exits_1(ab, again, base, head, reason):
    result = ab(base, head)
    assert (result.status, result.json["verdict"]) == (1, "error")
    assert result.json["reason"].startswith(reason)
    assert again().status == 1


def test_head_that_dies_late_passes_nothing(ab):
    head = "echo >> runs; [ $(wc -l < runs) -lt 7 ] && " + prints(a=1, b=115)
    result = ab(prints(a=1, b=100), head)
    assert (result.status, verdicts(result)) == (1, {"a": "inconclusive", "b": "inconclusive"})


def test_hung_head_fails(ab):
    result = ab("true", "sleep 60", "--timeout", "1")
    assert (result.status, result.json["reason"]) == (1, "head failed: ran past the timeout of 1s")


def test_pattern_that_matches_on_neither_side_is_an_error(ab):
    result = ab("echo a", "echo a", "--regex", r"(?P<ms>\d+)")
    assert (result.status, result.json["reason"]) == (1, "head reports no metric")


def test_regex_reads_stderr_too(ab):
    result = ab("echo 10 ms >&2", "echo 20 ms >&2", "--regex", r"(?P<ms>\d+) ms")
    assert verdicts(result) == {"ms": "regression"}


@pytest.mark.parametrize("target", ['> "$OUTPUT_PATH/metrics.csv"', ""])
def test_results_come_from_the_output_path_or_stdout(ab, tmp_path, target):
    base, head = (rf"printf 'step,loss,throughput\n1,9,1\n2,8,{n}\n' {target}" for n in (100, 50))
    assert verdicts(ab(base, head, "--read", "results")) == {"throughput": "regression"}
    assert not list(tmp_path.glob("out/*/*/output"))


def test_live_ucx_perftest(ab):
    """Live timings decide nothing here: two rounds are too few for a verdict."""
    command = f"UCX_TLS=self,sm {program('ucx_perftest')} -l -t tag_bw -s 1024 -n 2000"
    (metric,) = ab(command, command, "--read", "ucx", "--rounds", "2").json["metrics"]
    assert (metric["name"], metric["higher_is_better"]) == ("tag_match_1024.bandwidth", True)
    assert metric["base"] > 0 and metric["rounds"] == 2


def test_settings_options_and_their_precedence(ab, again, tmp_path):
    settings = """
        ab:
          threshold: 0.10
          metrics:
            "a*": {threshold: 50%, higher_is_better: yes}
            "a[1]": {threshold: 2.5%}
    """
    write_tree(tmp_path, {"specgen.yaml": settings})
    command = prints(**dict.fromkeys(("a0", "a[1]", "b"), 1))

    def criteria(result):
        return [(m["threshold"], m["higher_is_better"]) for m in result.json["metrics"]]

    assert criteria(ab(command, command)) == [(0.5, True), (0.025, True), (0.1, False)]
    options = "--threshold", "a0=30%", "--threshold", "20%", "--format", "json"
    assert criteria(again(*options)) == [(0.3, True), (0.025, True), (0.2, False)]
    write_tree(tmp_path, {"specgen.yaml": "ab: {threshold: 40%}"})
    assert criteria(again("--format", "json")) == [(0.4, False)] * 3
    (tmp_path / "specgen.yaml").unlink()
    assert criteria(again("--format", "json"))[0] == (0.5, True)


def test_bad_threshold_in_settings_has_a_place(ab, tmp_path):
    write_tree(tmp_path, {"specgen.yaml": "ab:\n  threshold: 15\n"})
    result = ab("true", "true")
    assert result.status == 2
    assert "specgen.yaml:2:14" in result.stderr and "did you mean 15%?" in result.stderr


def test_misspelled_and_missing_patterns_are_pointed_out(ab, again):
    command = prints(tokens_per_sec=1, ms=1)
    notes = ab(command, command, "--higher-is-better", "token_per_sec").stderr
    assert "no metric matches 'token_per_sec'; did you mean 'tokens_per_sec'?" in notes
    assert "lower counts as better for tokens_per_sec;" in notes
    assert "lower counts" not in again("--higher-is-better", "tok*").stderr
    assert again("--metric", "nothing").status == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --head CMD"),
        (["--base", "true"], "--base needs --head"),
        (["--head", " "], "--head is empty"),
        (["--head", "true", "--scope", "mr"], "--scope is for jobs"),
        (["--samples", "x", "--rounds", "5"], "--rounds would have no effect"),
        (["--samples", "x"], "no such file"),
        (["--head", "true", "--read", "csv", "--regex", "x"], "either --read or --regex"),
        (["--head", "true", "--threshold", "nan%"], "positive percentage"),
        (["--head", "true", "--threshold", "a=0%"], "positive percentage"),
        (["--head", "true", "--base-ref", "main"], "not a git repository"),
    ],
)
def test_wrong_usage_runs_nothing(specgen, tmp_path, arguments, message):
    result = specgen(tmp_path, "ab", *arguments)
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not JSON"),
        ('{"version": 2, "rounds": []}', "upgrade specgen"),
        ('{"version": 1}', "it has no `rounds`"),
        ('{"version": 1, "rounds": [{"base": {"a": "x"}, "head": {}}]}', "`rounds[0].base.a`"),
        ('{"version": 1, "rounds": [{"base": {"a": NaN}, "head": {}}]}', "`rounds[0].base.a`"),
        ('{"version": 1, "rounds": [{"base": {}, "head": {}}, {"base": {}}]}', "`rounds[1].head`"),
        ('{"version": 1, "rounds": [], "round_limit": 0}', "`round_limit` must be"),
        ('{"version": 1, "rounds": [], "policy": {"options": [{"threshold": -1}]}}', "`policy`"),
    ],
)
def test_bad_samples(again, tmp_path, text, message):
    write_tree(tmp_path, {"out/samples.json": text})
    result = again()
    assert result.status == 2
    assert "out/samples.json:1" in result.stderr and message in result.stderr


@pytest.mark.parametrize(
    ("variable", "options", "start"),
    [
        ("GITHUB_ACTIONS", [], "::warning title=specgen ab::ms regressed: +34.0%25 (99%25 "),
        ("GITHUB_ACTIONS", ["--blocking"], "::error title=specgen ab::ms regressed"),
        ("TF_BUILD", [], "##vso[task.logissue type=warning]ms regressed: +34.0%AZP25 "),
    ],
)
def test_annotations(ab, monkeypatch, variable, options, start):
    monkeypatch.setenv(variable, "true")
    result = ab(prints(ms=100), prints(ms=134), *options)
    assert result.json["verdict"] == "regression"
    assert result.stderr.splitlines()[-1].startswith(start)


def test_broken_base_is_annotated_but_an_absent_one_is_not(ab, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert "::warning title=specgen ab::Performance was not" in ab("false", prints(a=1)).stderr
    assert "::warning" not in ab(None, prints(a=1)).stderr


def test_hostile_names_stay_text_in_every_output(ab, again, monkeypatch):
    name = "::error::x\n::stop ##vso[task.complete] | <img src=x> @all `$(id)` \x1b[2J\ud800"
    monkeypatch.setenv("TF_BUILD", "True")
    assert ab(prints(**{name: 1}), prints(**{name: 2})).json["metrics"][0]["name"] == name
    text, markdown = again(), again("--format", "markdown")
    assert "\n::" not in text.stdout and "\x1b" not in text.stdout
    assert "##vso[" not in text.stdout + markdown.stdout and text.stderr.count("##vso[") == 1
    assert "<img" not in markdown.stdout and "@all" not in markdown.stdout
    header, _, row = (line for line in markdown.stdout.splitlines() if line.startswith("|"))
    assert row.count("|") - row.count("\\|") == header.count("|")
    alone = ab(None, prints(**{name: 1}), "--format", "text").stdout
    assert not any(line.lstrip().startswith("::") for line in alone.splitlines())


def test_a_regression_outlasts_a_later_failure_of_base(ab):
    count = "echo >> $SPECGEN_AB_SIDE; n=$(wc -l < $SPECGEN_AB_SIDE); "
    base = count + """((n < 10)) && echo '{"t": 1, "noisy": 10}'"""
    head = count + """echo '{"t": 5, "noisy": '$((n % 2 ? 5 : 20))'}'"""
    result = ab(base, head, "--blocking")
    assert (result.status, verdicts(result)) == (1, {"t": "regression", "noisy": "inconclusive"})
    assert "base failed" in result.json["reason"]


def test_a_curve_that_turns_nan_is_missing(ab):
    table = "printf 'step,iteration-time\\n1,5\\n2,1\\n3,%s\\n' "
    assert ab(table + "1", table + "1", "--read=results").json["verdict"] == "pass"
    assert ab(table + "1", table + "nan", "--read=results").json["verdict"] == "regression"

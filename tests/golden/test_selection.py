"""`golden compare --results`, its formats, and the example that really runs."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from junitparser import Error, JUnitXml

from specgen.core import limits
from specgen.golden.compare.jobs import JobReport
from specgen.golden.report.comparison import jobs_markdown
from specgen.golden.report.html import html_page
from specgen.output.junit import Case, junit_xml
from tests.golden.samples import (
    GOLDEN,
    JOB,
    checkout,
    config,
    curves,
    falling,
    flat,
    leave,
    loss,
    project,
    save,
)
from tests.support import REPOSITORY, program, write_tree

COMPARE = ("golden", "compare", "--results", "results")
NASTY = "<script>alert(1)</script> | `$(x)` ${{ y }} @all\n\x1b[31m\x00]]>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def having(self, name):
        return [attributes for _, attributes in self.tags if attributes.get("class") == name]


@pytest.fixture
def mixed(tmp_path):
    cases = ("a", "drift", "worse", "absent", "new", "crashed", "smoke")
    project(tmp_path, cases=cases)
    skipping = config(ENV_VARS={"SKIP_PYTEST": 1})
    write_tree(tmp_path, {"test_cases/gpt/smoke/model_config.yaml": skipping})
    for case in set(cases) - {"new", "smoke"}:
        save(tmp_path / f"golden_values/gpt/{case}/dev_h100.json", loss(falling()))
    for case, factor in {"a": 1, "drift": 1.000002, "worse": 2, "new": 1}.items():
        leave(tmp_path, loss(falling(factor=factor)), f"gpt.{case}.dev.mr.h100")
    leave(tmp_path, loss(falling()), "gpt.crashed.dev.mr.h100", status="timeout")
    return tmp_path


def test_text_puts_the_gravest_first_and_tells_drift_from_regression(specgen, mixed):
    result = specgen(mixed, *COMPARE)
    assert result.status == 1
    assert [line for line in result.stdout.splitlines() if line[:1].strip()] == [
        "FAIL  gpt.worse.dev.mr.h100: regression",
        "FAIL  gpt.drift.dev.mr.h100: drift",
        "FAIL  gpt.absent.dev.mr.h100: no results: results has none for this job",
        "FAIL  gpt.new.dev.mr.h100: cannot compare: the golden golden_values/gpt/new/dev_h100.json"
        " does not exist; `specgen golden update` records it",
        "FAIL  gpt.crashed.dev.mr.h100: the job timed out",
        "pass  gpt.a.dev.mr.h100: 1 metric within tolerance",
        "skip  gpt.smoke.dev.mr.h100: compares nothing, because its config sets SKIP_PYTEST",
        "7 jobs: 5 failed (1 regression, 1 drift, 3 other), 1 passed, 1 skipped",
    ]


def test_the_formats_agree(specgen, mixed):
    report = specgen(mixed, *COMPARE, "--format=json").json
    assert [job["verdict"] for job in report["jobs"]] == ["pass", *["fail"] * 5, "skipped"]
    (suite,) = JUnitXml.fromstring(specgen(mixed, *COMPARE, "--format=junit").stdout.encode())
    assert (suite.tests, suite.failures, suite.skipped) == (7, 5, 1)
    markdown = specgen(mixed, *COMPARE, "--format=markdown").stdout
    assert "| gpt.drift.dev.mr.h100 | lm loss | drift | last-digit drift" in markdown
    page = Page(specgen(mixed, *COMPARE, "--format=html").stdout)
    assert (len(page.having("tag fail")), len(page.having("bad"))) == (5 + 2, 1 + 100)
    ids = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    links = {
        attributes[key] for _, attributes in page.tags for key in {"src", "href"} & {*attributes}
    }
    assert (links, len(ids)) == (ids, 7 + 1)


def test_comparing_nothing_is_no_pass(specgen, mixed):
    assert specgen(mixed, *COMPARE, "--test-case=a,smoke").status == 0
    assert specgen(mixed, *COMPARE, "--test-case=smoke").status == 1
    assert specgen(mixed, *COMPARE, "--test-case=typo").status == 1
    assert specgen(mixed, *COMPARE, "--test-case=worse", "--set=allow_failure=true").status == 0


@pytest.mark.parametrize(
    "options", [(), ("a.json",), ("a", "b"), ("--results=none",), ("--results=.", "--approximate")]
)
def test_wrong_usage(specgen, mixed, options):
    assert specgen(mixed, "golden", "compare", *options).status == 2


def test_the_recipe_says_where_the_results_are(specgen, tmp_path):
    project(tmp_path)
    save(tmp_path / GOLDEN, loss(falling()))
    leave(tmp_path, loss(falling()), name="train.json")
    leave(tmp_path, loss(falling(factor=2)), name="eval.json")
    assert "several files hold results" in specgen(tmp_path, *COMPARE).stdout
    assert specgen(tmp_path, *COMPARE, "--set=results=train.json").status == 0
    assert "does not exist" in specgen(tmp_path, *COMPARE, "--set=results=other.json").stdout


def test_the_job_log_serves_where_nothing_else_does(specgen, tmp_path):
    project(tmp_path, config(steps=1))
    save(tmp_path / GOLDEN, loss({1: 2.5}))
    write_tree(tmp_path / "results" / JOB, {"job.log": "iteration 1/1 | lm loss: 2.5E+00 |"})
    (tmp_path / "results" / JOB / "output").mkdir()
    assert specgen(tmp_path, *COMPARE).status == 0


NAME = "golden_values_dev_dgx_h100.json"
UUID = "12345678-1234-1234-1234-123456789012"
GITLAB = "x/results/iteration={}/0/assets/basic/my-case-dev-dgx-h100/"


@pytest.mark.parametrize(
    "pattern",
    [f"logs-my_Case-{{}}-{UUID}/{NAME}", GITLAB + NAME, GITLAB + "generations_dev_dgx_h100.json"],
)
def test_the_latest_downloaded_artifact_counts(specgen, tmp_path, pattern):
    save(checkout(tmp_path, platforms=("dgx_h100", "dgx_a100")) / NAME, loss(falling()))
    save(tmp_path / "results" / pattern.format(9), loss(falling(factor=2)))
    save(tmp_path / "results" / pattern.format(10), loss(falling()))
    jobs = specgen(tmp_path, *COMPARE, "--format=json").json["jobs"]
    assert [job["reason"][:10] for job in jobs] == ["1 metric w", "no results"]


@pytest.mark.parametrize(("others", "status"), [((), 1), (("dgx_a100",), 0)])
def test_a_later_attempt_without_results_fails_unless_it_may_be_another_platforms(
    specgen, tmp_path, others, status
):
    save(checkout(tmp_path, platforms=("dgx_h100", *others)) / NAME, loss(falling()))
    save(tmp_path / "results/logs-my_Case-1" / NAME, loss(falling()))
    write_tree(tmp_path, {"results/logs-my_Case-2/stderr.log": "out of memory"})
    result = specgen(tmp_path, *COMPARE, "--platform=dgx_h100")
    assert "attempt left no results: results/logs-my_Case-2" in result.stdout
    assert result.status == status


@pytest.mark.parametrize(
    ("data", "mode", "metric"),
    [
        ({"0": {"logprobs": [1]}, "seconds": 3}, "inference", "logprobs"),
        (curves({"lm-loss": falling() | {1: "nan"}}), "rl", "lm-loss"),
    ],
)
def test_what_crashes_megatrons_comparer_fails_under_its_policy(
    specgen, tmp_path, data, mode, metric
):
    project(tmp_path, config([metric], MODE=mode, TEST_TYPE="frozen-start"))
    save(tmp_path / GOLDEN, data)
    leave(tmp_path, data)
    assert specgen(tmp_path, *COMPARE).status == 0
    assert specgen(tmp_path, *COMPARE, "--policy=megatron").status == 1


def test_an_artifact_that_fits_two_models_is_not_guessed(specgen, tmp_path):
    save(checkout(tmp_path, models=("gpt", "moe")) / NAME, loss(falling()))
    save(tmp_path / "results/logs-my_Case-1" / NAME, loss(falling()))
    assert "could also be those of moe." in specgen(tmp_path, *COMPARE).stdout
    assert specgen(tmp_path, *COMPARE, "--model=gpt").status == 0


def test_hostile_names_stay_text(specgen, tmp_path):
    save(tmp_path / "specgen.yaml", {"metrics": {"*": {"rtol": 0.1}}})
    save(tmp_path / "g.json", curves({NASTY: flat(1.0)}))
    save(tmp_path / "a.json", curves({NASTY: flat(2.0)}))
    out = {
        form: specgen(tmp_path, "golden", "compare", "g.json", "a.json", "--format", form).stdout
        for form in ("text", "json", "junit", "markdown", "html")
    }
    assert not any(character in text for text in out.values() for character in "\x1b\x00")
    assert json.loads(out["json"])["metrics"][0]["name"] == NASTY
    assert JUnitXml.fromstring(out["junit"].encode()).failures == 1
    assert "script" not in [tag for tag, _ in Page(out["html"]).tags]
    row = out["markdown"].splitlines()[-1]
    assert (row.replace("\\|", "").count("|"), "<script" in row, "@all" in row) == (5, False, False)


def test_a_long_curve_makes_a_small_page_that_keeps_its_spike(specgen, tmp_path):
    save(tmp_path / "g.json", loss(flat(2.0, 20_000)))
    save(tmp_path / "a.json", loss(flat(2.0, 20_000) | {12_345: 9.0}))
    page = specgen(tmp_path, "golden", "compare", "g.json", "a.json", "--format=html").stdout
    assert len(page) < 40_000
    (mark,) = Page(page).having("bad")[1:]
    assert f"{mark['cx']},{mark['cy']}" in Page(page).having("actual")[1]["points"]


@pytest.mark.parametrize("values", [{1: 0.0}, {1: 1e308, 2: -1e308}, {1: 5e-324, 2: 0}, {1: "nan"}])
def test_any_numbers_can_be_drawn(specgen, tmp_path, values):
    save(tmp_path / "g.json", loss(values))
    save(tmp_path / "a.json", loss({1: 1e-320}))
    for form in ("html", "json"):
        result = specgen(tmp_path, "golden", "compare", "g.json", "a.json", "--format", form)
        assert result.status == 1


def test_jobs_without_a_comparison_are_reported():
    jobs = [
        JobReport("a", "a", "passed"),
        JobReport("b", NASTY, "timeout", NASTY, log='b"/job.log'),
    ]
    page = Page(html_page(jobs))
    assert [a["href"] for tag, a in page.tags if tag == "a" and a["href"][0] != "#"] == [
        "./b%22/job.log"
    ]
    many = jobs_markdown([JobReport(str(n), "", "failed", "x" * 200) for n in range(2000)])
    assert (len(many) < limits.MARKDOWN_CHARACTERS, many.endswith("more rows.")) == (True, True)


def test_junit_errors_times_and_output():
    case = Case("a", "b", "error", "killed", seconds=1.5, output="\x1b[31mred\x1b[0m\x00\ud800")
    ((parsed,),) = JUnitXml.fromstring(junit_xml("suite", [case]).encode())
    assert (type(parsed.result[0]), parsed.time, parsed.system_out) == (Error, 1.5, "red")


def test_the_tiny_model_matches_its_goldens_and_another_learning_rate_does_not(specgen, tmp_path):
    for name in ("test_cases", "golden_values"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "specgen.yaml", tmp_path)

    def run_and_compare(*selection):
        specgen(tmp_path, "render", *selection, "--out=scripts", "--prune")
        for script in (tmp_path / "scripts").iterdir():
            environment = {**os.environ, "OUTPUT_PATH": f"results/{script.stem}/output"}
            subprocess.run([program("bash"), script], cwd=tmp_path, env=environment, check=True)
        return specgen(tmp_path, *COMPARE, *selection, "--format=json").json

    report = run_and_compare("--model=tiny")
    assert (report["verdict"], [len(job["metrics"]) for job in report["jobs"]]) == ("pass", [2, 4])
    path = tmp_path / "test_cases/tiny/tiny_lm/model_config.yaml"
    path.write_text(path.read_text().replace("--lr: 0.2", "--lr: 0.201"))
    assert run_and_compare("--test-case=tiny_lm")["jobs"][0]["kind"] == "regression"


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (2, 1)])
def test_attempts_of_one_github_run_count_only_if_they_agree(specgen, tmp_path, factor, status):
    save(checkout(tmp_path) / NAME, loss(falling()))
    save(tmp_path / f"results/logs-my_Case-7-{UUID}" / NAME, loss(falling(factor=factor)))
    save(tmp_path / f"results/logs-my_Case-7-{UUID.replace('1', 'f')}" / NAME, loss(falling()))
    result = specgen(tmp_path, *COMPARE)
    assert (result.status, "delete all but one" in result.stdout) == (status, bool(status))


RANK_CRASH = """\
[rank1]: Traceback (most recent call last):
[rank1]:   File "/opt/train.py", line 9, in step
[rank1]:     loss = model(batch)
[rank1]: KeyError: 'bias'
"""


@pytest.mark.parametrize(
    ("log", "keys", "status"),
    [
        ("logs/2/run/attempt_0/1/stderr.log", {}, 1),
        ("logs/2/run/attempt_0/1/stderr.log", {"ENV_VARS": {"SKIP_PYTEST": 1}}, 1),
        ("logs/2/run/attempt_0/1/stderr.log", {"TEST_EVALUATION": "xpass"}, 0),
        ("logs/1/run/attempt_0/1/stderr.log", {}, 0),
        ("comparison.log", {}, 0),
    ],
)
def test_an_artifact_whose_last_repeat_crashed(specgen, tmp_path, log, keys, status):
    save(checkout(tmp_path, config(**keys)) / NAME, loss(falling()))
    artifact = save(tmp_path / "results/logs-my_Case-1" / NAME, loss(falling())).parent
    write_tree(artifact, {"logs/2/run/attempt_0/0/stderr.log": "", log: RANK_CRASH})
    compared = specgen(tmp_path, *COMPARE)
    assert (compared.status, "first error: KeyError" in compared.stdout) == (status, bool(status))
    assert specgen(tmp_path, "golden", "update", "--results=results", "--yes").status == status

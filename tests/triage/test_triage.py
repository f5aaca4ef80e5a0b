import json
import shlex

import pytest

from tests.projects import CONFIG, RECIPE, project
from tests.results.test_errors import HARMLESS, LOST, NOISE, traceback
from tests.support import write_tree

CASES = "tests/functional_tests/test_cases/gpt"
H100 = "golden_values_dev_dgx_h100.json"
MODEL = (
    "TEST_TYPE: regular\nMETRICS: [lm loss]\nENV_VARS: {NVTE_ALLOW_NONDETERMINISTIC_ALGO: 0}\n"
    "MODEL_ARGS: {--train-iters: 10, %s}\n"
)


def curve(factor):
    values = {str(step): round((11 - step / 10) * factor, 5) for step in range(1, 11)}
    return json.dumps(
        {"lm loss": {"start_step": 1, "end_step": 10, "step_interval": 1, "values": values}}
    )


def suite(root, cases, flags=None):
    """Megatron-LM's layout, with each test case on two platforms."""
    script = f"bash ci.sh TRAINING_PARAMS_PATH={CASES}/{{test_case}}/model_config.yaml"
    script += f" GOLDEN_VALUES_PATH={CASES}/{{test_case}}/golden_values_dev_{{platforms}}.json"
    row = {"environment": ["dev"], "scope": ["mr"], "platforms": ["dgx_h100", "dgx_gb200"]}
    recipe = {
        "type": "basic",
        "spec": {"name": "{test_case}", "model": "gpt", "nodes": 1, "gpus": 8, "script": script},
        "products": [{"test_case": list(cases), "products": [row]}],
    }
    files = {"tests/test_utils/recipes/r.yaml": json.dumps(recipe)}
    for case in cases:
        files[f"{CASES}/{case}/model_config.yaml"] = MODEL % (flags or {}).get(case, "")
        files[f"{CASES}/{case}/{H100}"] = curve(1)
        files[f"{CASES}/{case}/{H100.replace('h100', 'gb200')}"] = curve(1)
    return write_tree(root, files)


def artifacts(root, folder, **outcomes):
    """An outcome is the factor of the job's loss, or the error of its rank 1."""
    for case, outcome in outcomes.items():
        files = (
            {H100: curve(outcome)}
            if not isinstance(outcome, str)
            else {
                "logs/1/a/attempt_0/0/stderr.log": HARMLESS + traceback(LOST, "[rank0]: "),
                "logs/1/a/attempt_0/1/stderr.log": traceback(outcome, "[rank1]: "),
            }
        )
        write_tree(root / folder / f"logs-{case}-77", files)


def groups(specgen, root, *folders, select=("--platform", "dgx_h100")):
    results = [word for folder in folders for word in ("--results", folder)]
    result = specgen(root, "triage", *results, *select, "--format", "json")
    assert result.status == bool(result.json["groups"]), result.stderr
    return {"".join(job.split(".")[1] for job in g["jobs"]): g for g in result.json["groups"]}


@pytest.fixture
def red(tmp_path):
    root = suite(tmp_path, "abcdefgh", dict.fromkeys("ab", "--fp8-format: hybrid"))
    errors = {"a": "ValueError: <b>7</b> heads", "b": "ValueError: <b>96</b> heads"}
    errors["c"] = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    artifacts(root, "art", **errors, d=1.00001, e=0.99998, f=1.4, g=1)
    return root


def test_failures_are_grouped_by_cause(specgen, red):
    found = groups(specgen, red, "art")
    kinds = {"ab": "crash", "f": "regression", "de": "drift", "c": "infrastructure", "h": "missing"}
    assert [(jobs, group["kind"]) for jobs, group in found.items()] == list(kinds.items())
    assert found["ab"]["common"] == ["--fp8-format"]
    assert found["ab"]["details"][0]["error"]["source"] == "/src/train.py:9"
    assert found["de"]["common"] == []
    assert found["de"]["failing_next"] == ["gpt.d.dev.mr.dgx_gb200", "gpt.e.dev.mr.dgx_gb200"]
    assert found["c"]["next"].startswith("run again")


@pytest.mark.parametrize("jobs", ["de", "f"])
def test_the_command_of_a_group_fixes_that_group_alone(specgen, red, jobs):
    before = groups(specgen, red, "art")
    assert specgen(red, *shlex.split(before[jobs]["command"])[1:], "--yes").status == 0
    assert groups(specgen, red, "art").keys() == before.keys() - {jobs}


def test_many_drifted_jobs_get_a_short_command(specgen, tmp_path):
    root = suite(tmp_path, "abcdefghij")
    artifacts(root, "art", **dict.fromkeys("abcdefghi", 1.00001), j=1)
    command = groups(specgen, root, "art")["abcdefghi"]["command"]
    assert command == "specgen golden update --results art --platform dgx_h100 --only-failing"


def test_a_crash_after_good_values_is_listed_unless_a_retry_ended_well(specgen, red):
    artifacts(red, "art", g="KeyError: 'later repeat'")
    assert groups(specgen, red, "art")["g"]["cause"] == "KeyError: 'later repeat'"
    write_tree(red, {"art/logs-g-77/logs/1/retry/attempt_0/0/stderr.log": HARMLESS})
    assert "g" not in groups(specgen, red, "art")


LAUNCHES = {
    "x": traceback("KeyError: 'x'", "[rank0]: "),
    "q": HARMLESS,
    "1": "[after training is done] datetime: 2026-01-05\n",
    "2": "  successfully loaded checkpoint from c at iteration 5\n[after training is done]\n",
}


@pytest.mark.parametrize(
    ("kind", "nodes", "launches", "crashed"),
    [
        ("ckpt-resume", 1, "12", False),
        ("ckpt-resume", 1, "1x", True),
        ("ckpt-resume", 1, "1x1x", True),
        ("ckpt-resume", 1, "xqq", False),
        ("ckpt-resume", 1, "xx12", False),
        ("regular", 2, "xq", True),
        ("regular", 2, "xx1q", False),
    ],
)
def test_a_first_run_or_another_node_is_no_retry(specgen, tmp_path, kind, nodes, launches, crashed):
    root = suite(tmp_path, "a")
    config, recipe = root / CASES / "a/model_config.yaml", root / "tests/test_utils/recipes/r.yaml"
    config.write_text(config.read_text().replace("regular", kind))
    recipe.write_text(recipe.read_text().replace('"nodes": 1', f'"nodes": {nodes}'))
    files = {f"logs/2/{n}/attempt_0/0/stdout.log": LAUNCHES[c] for n, c in enumerate(launches)}
    # The second run's values are those of the repeat before.
    second = json.loads(curve(1))
    second["lm loss"]["values"] = dict(list(second["lm loss"]["values"].items())[5:])
    files |= {H100: curve(1), H100.replace(".json", "_2nd.json"): json.dumps(second)}
    write_tree(root / "art/logs-a-77", files)
    found = groups(specgen, root, "art")
    assert [group["cause"] for group in found.values()] == (["KeyError: 'x'"] if crashed else [])


def test_a_crash_is_not_put_on_a_platform_that_did_not_run(specgen, red):
    crashed = groups(specgen, red, "art", select=())["ab"]
    assert crashed["jobs"] == ["gpt.a.dev.mr.dgx_h100", "gpt.b.dev.mr.dgx_h100"]


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_an_error_stays_text_in_a_page(specgen, red, name):
    page = specgen(red, "triage", "--results", "art", "--format", name).stdout
    assert "&lt;b&gt;7" in page and "<b>" not in page


@pytest.mark.parametrize("name", ["text", "json", "junit", "markdown", "html"])
def test_golden_compare_shows_the_same_cause(specgen, red, name):
    said = specgen(red, "golden", "compare", "--results", "art", "--format", name).stdout
    assert "uncorrectable ECC" in said and "Connection closed" not in said


def test_several_runs_tell_flaky_jobs_from_broken_ones(specgen, tmp_path):
    root, error = suite(tmp_path, "abcde"), "KeyError: 'x'"
    runs = {
        "a": [1, 1.002, 1, 1],
        "b": [error, 1, error, 1],
        "c": [1, error, error, error],
        "d": [1, "OSError: No space left on device", 1, 1],
        "e": [1, 1, 1, 1],
    }
    for day in range(4):
        artifacts(root, f"r{day}", **{case: each[day] for case, each in runs.items()})
    found = groups(specgen, root, "r0", "r1", "r2", "r3")
    rates = {
        k: (g["kind"], g["details"][0]["failed"], g["details"][0]["runs"]) for k, g in found.items()
    }
    assert rates == {"a": ("flaky", 1, 4), "b": ("flaky", 2, 4), "c": ("crash", 3, 4)}
    assert found["b"]["command"].startswith("specgen disable --job gpt.b.dev.mr.dgx_h100 --reason")
    with (root / CASES / "a/model_config.yaml").open("a") as config:
        config.write(found["a"]["next"].split("`")[1])
    assert "a" not in groups(specgen, root, "r0", "r1", "r2", "r3")


def test_a_crash_that_validate_explains_gets_the_finding(specgen, tmp_path):
    root = project(tmp_path, (CONFIG, "--num-attention-heads: 8", "--num-attention-heads: 1"))
    artifacts(root, "art", small="ValueError: num_attention_heads (1) must be a multiple of 2")
    [group] = groups(specgen, root, "art", select=("--scope", "mr")).values()
    assert group["findings"][0]["place"].startswith(CONFIG)
    assert group["command"] == f"specgen validate {CONFIG}"


def test_an_error_about_something_else_explains_no_crash(specgen, tmp_path):
    root = project(tmp_path, (RECIPE, "  gpus: 8", "  gpus: 8\n  cadence: [weakly]"))
    artifacts(root, "art", small="KeyError: 'x'")
    assert specgen(root, "validate").status == 1
    [group] = groups(specgen, root, "art", select=("--scope", "mr")).values()
    assert (group["findings"], group["command"][:11]) == ([], "specgen run")


def test_run_and_triage_agree_on_a_results_folder(specgen, tmp_path, monkeypatch):
    rows = [{"test_case": [case]} for case in ("boom", "mute", "fine")]
    rows.append({"test_case": ["slow"], "time_limit": [1]})
    recipe = {"spec": {"model": "m", "gpus": 0, "script": "bash {test_case}.sh"}, "products": rows}
    files = {
        "specgen.yaml": "",
        "test_cases/recipes/r.yaml": json.dumps(recipe),
        "said": traceback("ValueError: the cause") + NOISE,
        "harmless": HARMLESS,
        "boom.sh": "cat said; exit 1",
        "mute.sh": "echo bye; exit 4",
        "fine.sh": "cat harmless; seq 20",
        "slow.sh": "cat harmless; sleep 9",
    }
    root = write_tree(tmp_path, files)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(root / "summary.md"))
    said = specgen(root, "run", "--out", "r").stdout
    assert "ValueError: the cause" in said and "stopping a worker" not in said and "| bye" in said
    for report in ("summary.md", "r/junit.xml", "r/report.html"):
        assert "ValueError: the cause" in (root / report).read_text()
    causes = {k: (g["kind"], g["cause"]) for k, g in groups(specgen, root, "r", select=()).items()}
    assert causes == {
        "boom": ("crash", "ValueError: the cause"),
        "mute": ("crash", "exit status 4, and no log holds an error"),
        "slow": ("timeout", "the job reached its time limit"),
    }
    assert groups(specgen, root, "r", select=("--test-case", "fine")) == {}


def test_a_secret_in_a_ranks_error_stays_out_of_the_reports(specgen, tmp_path, monkeypatch):
    script = 'echo "[rank0]: ValueError: bad $HF_TOKEN" > $OUTPUT_PATH/0.log; exit 1'
    recipe = {"spec": {"model": "m", "gpus": 0, "script": script}, "products": [{"test_case": "a"}]}
    root = write_tree(tmp_path, {"test_cases/recipes/r.yaml": json.dumps(recipe)})
    monkeypatch.setenv("HF_TOKEN", "hf_abc123def456")
    specgen(root, "run", "--out", "r")
    for report in ("junit.xml", "report.html"):
        assert "ValueError: bad ***************" in (root / "r" / report).read_text()


def test_results_that_show_nothing_are_no_success(specgen, tmp_path):
    root = project(tmp_path, (CONFIG, "ENV_VARS:", "ENV_VARS:\n  SKIP_PYTEST: 1"))
    (root / "art").mkdir()
    result = specgen(root, "triage", "--results", "art")
    assert (result.status, result.stdout) == (
        1,
        "0 passed; 2 not judged, because they compare nothing\n",
    )
    artifacts(root, "art", small="KeyError: 'x'")
    assert groups(specgen, root, "art", select=("--scope", "mr"))["small"]["kind"] == "crash"


def ranks_suite(root, script):
    """Two jobs that differ only in their ranks, and so share one golden."""
    row = {"test_case": "a", "ranks_per_node": [1, 2]}
    recipe = {"spec": {"model": "m", "gpus": 0, "script": script}, "products": [row]}
    golden = {"start_step": 1, "end_step": 1, "step_interval": 1, "values": {"1": 1}}
    files = {
        "specgen.yaml": "",
        "test_cases/recipes/r.yaml": json.dumps(recipe),
        "test_cases/m/a/model_config.yaml": "FRAMEWORK: other\nMETRICS: [loss]\nMODEL_ARGS: {}",
        "golden_values/m/a/default_default.json": json.dumps({"loss": golden}),
    }
    return write_tree(root, files)


def test_no_refresh_is_proposed_for_a_golden_that_a_passing_job_shares(specgen, tmp_path):
    script = "printf 'step,loss\\n1,{ranks_per_node}\\n' > $OUTPUT_PATH/m.csv"
    root = ranks_suite(tmp_path, script)
    assert specgen(root, "run", "--out", "out").status == 1
    [group] = groups(specgen, root, "out", select=()).values()
    assert group["next"] == (
        "find why it differs from m.a.ranks_per_node-1, which passes with the same golden"
    )


def test_the_command_that_repeats_a_crash_runs_and_keeps_the_first_logs(specgen, tmp_path):
    root = ranks_suite(tmp_path, "echo once >> starts; wc -l < starts; exit 3")
    specgen(root, "run", "--job", "*-1", "--out", "out")
    [group] = groups(specgen, root, "out", select=("--job", "*-1")).values()
    assert specgen(root, *shlex.split(group["command"])[1:]).status == 1
    logs = {log.parts[-3]: log.read_text().split()[0] for log in root.glob("*/m.*/job.log")}
    assert logs == {"out": "1", "rerun": "2"}


def test_a_job_that_has_just_begun_to_fail_is_not_disabled(specgen, tmp_path):
    root = suite(tmp_path, "ab")
    for day, (a, b) in enumerate([(1, "KeyError: 'x'"), ("KeyError: 'x'", 1)]):
        artifacts(root, f"r{day}", a=a, b=b)
    found = groups(specgen, root, "r0", "r1")
    assert found["a"]["command"] is None and "may have broken it" in found["a"]["next"]
    assert found["b"]["command"].startswith("specgen disable")


@pytest.mark.parametrize(("status", "kinds"), [("0", []), ("1", ["crash"])])
def test_the_exit_status_in_an_artifact_counts_without_a_log(specgen, tmp_path, status, kinds):
    root = suite(tmp_path, "a")
    record = ".run_ci_barriers/default/repeat_1_run_1_status/node_0"
    write_tree(root / "art/logs-a-77", {H100: curve(1.00001), record: f"{status}\n"})
    selection = ("--results", "art", "--platform", "dgx_h100")
    assert specgen(root, "golden", "update", *selection, "--yes").status == int(status)
    assert [group["kind"] for group in groups(specgen, root, "art").values()] == kinds


def test_a_lightweight_pipeline_shows_only_its_crashes(specgen, tmp_path):
    root, log = suite(tmp_path, "abcd"), "logs/1/a/attempt_0/0/stdout.log"
    artifacts(root, "art", c="KeyError: 'x'", d=1)
    for case, step in {"a": 4, "b": 10}.items():
        write_tree(root / f"art/logs-{case}-77", {log: f"[exiting program at iteration {step}]\n"})
    assert groups(specgen, root, "art").keys() == {"b", "c"}
    compared = specgen(root, "golden", "compare", "--results", "art", "--test-case", "a")
    assert compared.status == 1 and "lightweight mode" in compared.stdout


def test_an_artifact_without_values_is_no_alarm_if_none_are_expected(specgen, tmp_path):
    root = suite(tmp_path, ["a", "skips", "other", "tests/unit/**/*.py"])
    config = root / CASES / "skips/model_config.yaml"
    config.write_text(config.read_text().replace("NVTE_ALLOW", "SKIP_PYTEST: 1, NVTE_ALLOW"))
    artifacts(root, "art", a=1)
    for name in ("skips", "other", "tests-unit-----.py"):
        write_tree(root / f"art/logs-{name}-77", {"logs/stdout.log": "done\n"})
    select = ("--results", "art", "--platform", "dgx_h100", "--test-case", "a,skips")
    for command in (["triage"], ["golden", "compare"], ["golden", "update", "--dry-run"]):
        unused = specgen(root, *command, *select, "--format", "json").json["unused"]
        assert [each["reason"] for each in unused] == ["its job is not selected"] * 2

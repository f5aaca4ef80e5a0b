"""Names, triggers, the install address, timeouts, and workflows that have gone stale."""

import json
import random
import subprocess
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from specgen.ci.units import Unit
from specgen.plan.packing import length, pack
from specgen.plan.picking import Pick
from specgen.plan.runners import Runner
from tests.ci.test_ci import accepts, gitlab_jobs
from tests.plan.suites import edit, emit, matrix, run_step, sized
from tests.support import REPOSITORY, commit_all, write_tree
from tests.test_docs import BLOCK

WORKFLOW = ".github/workflows/tests.yml"


def example(word):
    blocks = BLOCK.findall((REPOSITORY / "docs/ci.md").read_text())
    return next(yaml.safe_load(text) for _, kind, text in blocks if kind == "yaml" and word in text)


def test_each_workflow_has_its_own_name_and_triggers(specgen, tmp_path):
    root = sized(tmp_path, {"a": {}}, **example("plan_runs_on"))
    files = {"a.yml": emit(specgen, root, "github")}
    files["b.yml"] = emit(specgen, root, "github", "--name=nightly")
    usual, nightly = map(yaml.safe_load, files.values())
    assert usual["on"]["pull_request"] == {"types": ["labeled"]}
    assert (nightly["name"], list(nightly["on"])) == ("nightly", ["schedule"])
    jobs = nightly["jobs"]
    assert jobs["result"]["name"] == "nightly result"
    assert jobs["result"]["if"] == f"always() && ({jobs['plan']['if']})"
    assert "ubuntu-latest" not in files["b.yml"] and "checkout@v6\n" not in files["b.yml"]
    write_tree(root, files | {"lint.yml": "self-hosted-runner: {labels: [cpu]}"})
    accepts(root, "actionlint", "-config-file", "lint.yml", *files)
    assert "did you mean 'nightly'" in specgen(root, "ci", "github", "--name=nigthly").stderr


def test_an_event_that_would_pass_the_gate_unseen_is_refused(specgen, tmp_path):
    root = sized(tmp_path, {"a": {}}, ci={"github": {"events": {"pull_request_target": {}}}})
    assert specgen(root, "ci", "github").status == 2


def test_the_settings_for_megatron_lm(specgen, tmp_path):
    spec = {"model": "m", "script": "cd /opt/megatron-lm"}
    recipe = json.dumps({"spec": spec, "products": [{"test_case": "a"}]})
    settings = example("/opt/megatron-lm")
    settings["ci"]["gitlab"] = {"job": {"image": "x"}}
    files = {"specgen.yaml": json.dumps(settings), "tests/test_utils/recipes/r.yaml": recipe}
    root = write_tree(tmp_path / "checkout", files)
    text = emit(specgen, root, "github")
    accepts(write_tree(tmp_path, {"a.yml": text}), "actionlint", "a.yml")
    step = yaml.safe_load(text)["jobs"]["test"]["steps"][1]
    assert step["run"] in yaml.safe_load(emit(specgen, root, "gitlab"))[".specgen"]["before_script"]
    write_tree(tmp_path, {"image/old.py": ""})
    step["run"] = step["run"].replace("/opt/megatron-lm", str(tmp_path / "image"))
    variables = {"KUBERNETES_SERVICE_HOST": "x", "GIT_CONFIG_GLOBAL": str(tmp_path / ".gitconfig")}
    for _ in range(2):
        assert run_step(step, root, **variables).returncode == 0
        assert (tmp_path / "image").samefile(root)
    assert f"directory = {root}" in (tmp_path / ".gitconfig").read_text()


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"vcs_info": {"vcs": "git", "commit_id": "abc"}}, "git+https://example.invalid/s@abc"),
        ({"archive_info": {}}, "https://example.invalid/s"),
        ({"url": "file:///src", "dir_info": {}}, None),
    ],
)
def test_specgen_is_installed_from_where_it_came(specgen, tmp_path, monkeypatch, record, source):
    text = json.dumps({"url": "https://example.invalid/s", **record})
    monkeypatch.setattr(
        metadata, "distribution", lambda _: SimpleNamespace(read_text=lambda _: text)
    )
    result = specgen(sized(tmp_path, {"a": {}}), "ci", "github")
    fallback = f" || '{source}'" if source else ""
    assert f"${{{{ vars.SPECGEN_SOURCE{fallback} }}}}" in result.stdout
    assert ("forks need --install" in result.stderr) == (source is None)
    assert ("example.invalid" in emit(specgen, tmp_path, "gitlab")) == bool(source)


@pytest.mark.parametrize(
    ("start", "status"),
    [
        ("git+https://me:hunter2@", 2),
        ("git+https://hunter2@", 2),
        ("https://example.invalid/?private_token=hunter2&a=", 2),
        ("git+ssh://git@", 0),
        ("git+https://me:${{secrets.TOKEN}}@", 0),
    ],
)
def test_an_address_with_a_secret_is_refused_and_not_shown(specgen, tmp_path, start, status):
    root = sized(tmp_path, {"a": {}}, ci={"install": f"{start}example.invalid/s@v1"})
    result = specgen(root, "ci", "github")
    assert result.status == status and "hunter2" not in result.stdout + result.stderr


def test_packed_tests_that_run_side_by_side_share_their_time(specgen, tmp_path):
    rows = {name: {"gpus": 2, "time_limit": 600} for name in "abc"}
    (entry,) = matrix(specgen, sized(tmp_path, rows, runners={"r": 8}), "--pack")
    assert entry["timeout_minutes"] == 10 + 15
    root = sized(tmp_path, rows, runners={"r": 8}, run={"lock": "data"})
    (entry,) = matrix(specgen, root)
    assert entry["timeout_minutes"] == 30 + 15
    assert [job["resource_group"] for job in gitlab_jobs(specgen, root).values()] == ["data"]


def test_no_schedule_outlasts_the_timeout():
    rng, runner = random.Random(0), Runner(None, 8)
    for _ in range(500):
        picks = []
        for _ in range(rng.randint(1, 9)):
            job = SimpleNamespace(nodes=1, time_limit=rng.randint(1, 30))
            seconds = rng.choice([job.time_limit, rng.randint(1, job.time_limit)])
            picks.append(Pick(job, "", seconds, rng.choice([1, 2, 3, 4, 8])))
        bound = Unit("", None, runner, "local", (), picks).longest_seconds(side_by_side=True)
        assert length(pack(picks, runner)) <= bound <= sum(pick.job.time_limit for pick in picks)


def stale(specgen, root, *options):
    found = specgen(root, "validate", "--format=json", *options).json["diagnostics"]
    return [each for each in found if each["rule"] == "stale-workflow"]


@pytest.mark.parametrize("folder", ["", "my suite"])
def test_a_workflow_is_stale_only_if_its_own_settings_changed(specgen, tmp_path, folder):
    ci = {"setup": "a", "ungated_labels": "x", "workflows": {"b": {"setup": "b"}}}
    root = sized(tmp_path / folder, {"a": {}}, ci=ci)
    commit_all(tmp_path)
    text = emit(specgen, root, "github", "--name=b", "--pack")
    write_tree(tmp_path, {WORKFLOW: text.replace("@v6", "@v7").replace("\n", "\r\n").encode()})
    edit(root, "specgen.yaml", "setup: a", "setup: c")
    edit(root, "specgen.yaml", "labels: x", "labels: z")
    assert stale(specgen, root) == []
    edit(root, "specgen.yaml", "setup: b", "setup: d")
    (found,) = stale(specgen, root)
    command = found["hint"].partition(": ")[2]
    subprocess.run(["bash", "-c", f"{command} > {WORKFLOW}"], cwd=tmp_path, check=True)
    assert stale(specgen, root) == []
    commit_all(tmp_path)
    write_tree(tmp_path, {WORKFLOW: text.encode()})
    assert stale(specgen, tmp_path, "--hook", WORKFLOW)

"""The worked example of docs/ci.md, and the settings that it shows."""

import json
import subprocess
import sys
import zipfile

import pytest
import yaml

from specgen.ci.install import INSTALL
from tests.ci.actions import Workflow
from tests.ci.test_ci import HOSTILE, accepts, gitlab_jobs
from tests.plan.suites import edit, emit, matrix, outputs, plan, sized
from tests.support import REPOSITORY, commit_all, git, write_tree
from tests.test_docs import BLOCK

APPROVED = ("--label=ready-for-ci", "--changed=src/omni/a.py")
CREATE = 'echo "label=made-$1"; echo "task=task-of-$1"'


@pytest.fixture
def root(tmp_path):
    """The example as a repository whose last commit changes the omni group."""
    blocks = BLOCK.findall((REPOSITORY / "docs/ci.md").read_text())
    files = {path.removeprefix("gated/"): text.encode() for path, _, text in blocks if path}
    files |= {
        f"tests/{name}.sh": f"echo {name} $@ >> ran" for name in ("core", "omni", "diffusion")
    }
    root = write_tree(tmp_path / "project", files)
    programs(root, {"ci/create-runner": CREATE, "ci/delete-runner": 'echo "$1" > deleted'})
    programs(tmp_path, {"bin/ray": "echo stopped >> ran"})
    commit_all(root)
    git(root, "update-ref", "refs/remotes/origin/main", "HEAD")
    commit_all(write_tree(root, {"src/omni/model.py": "changed"}))
    return root


def programs(folder, scripts):
    for name, text in scripts.items():
        write_tree(folder, {name: f"#!/bin/bash\n{text}\n"})
        (folder / name).chmod(0o755)


def play(specgen, root, **github):
    document = yaml.safe_load(emit(specgen, root, "github", "--pack"))
    github = {"event_name": "pull_request", "base_ref": "main", "run_attempt": "1", **github}
    return Workflow(document, root, root.parent, **github).play()


def added(label):
    return {"event.action": "labeled", "event.label.name": label}


def ran(root):
    return (root / "ran").read_text().split() if (root / "ran").exists() else []


def test_actionlint_accepts_it(specgen, root):
    files = {"gated.yml": emit(specgen, root, "github", "--pack")}
    more = "  label_options: {quick: [--lightweight]}\n  github:\n    pull_request_prefix: pr/\n"
    edit(root, "specgen.yaml", "  github:\n", more + "    permissions: {id-token: write}\n")
    files["copied.yml"] = emit(specgen, root, "github")
    accepts(write_tree(root, files), "actionlint", *files)


def test_each_output_reaches_where_it_is_used(specgen, root):
    run = play(specgen, root, labels="bug,ready-for-ci", **added("ready-for-ci"))
    assert set(run.results.values()) == {"success"}, run.log
    assert run.ran_on == ["made-L20x2"]
    assert (root / "deleted").read_text() == "task-of-L20x2\n"
    assert ran(root) == ["omni", "stopped"]
    assert "| smoke.omni.gpus-2 | L20x2 (2 GPUs) | src/omni/model.py changed" in run.summary
    assert "### 1 job: 1 passed" in run.summary and run.summary.endswith("Passed.\n")


@pytest.mark.parametrize(("label", "result"), [("bug", "failure"), ("ci-core", "success")])
def test_a_test_may_skip_itself_if_another_passes(specgen, root, label, result):
    commit_all(write_tree(root, {"tests/omni.sh": "exit 5"}))
    document = yaml.safe_load(emit(specgen, root, "github", "--labels-only"))
    event = {"event_name": "pull_request", "run_attempt": "1", **added("ready-for-ci")}
    labels = f"ready-for-ci,ci-omni,{label}"
    run = Workflow(document, root, root.parent, labels=labels, **event).play()
    assert (run.results["test"], run.results["result"]) == ("success", result), run.log


def test_a_closed_gate_uses_no_runner_and_does_not_pass(specgen, root):
    run = play(specgen, root, labels="ci-omni")
    assert list(run.results.values()) == ["success", "skipped", "skipped", "skipped", "failure"]
    assert "1 of the picked jobs need the label ready-for-ci" in run.summary


@pytest.mark.parametrize("event", [{"event.action": "synchronize"}, added("bug")])
def test_a_label_from_before_a_push_starts_no_runner(specgen, root, event):
    run = play(specgen, root, labels="bug,ready-for-ci,ci-core", **event)
    assert (run.results["create-runners"], run.results["result"]) == ("skipped", "failure")
    assert "remove it and add it again" in run.summary


def test_a_project_can_keep_the_approval(specgen, root):
    edit(root, "specgen.yaml", "  gate:", "  keep_approval: true\n  gate:")
    found = outputs(emit(specgen, root, "github", "--matrix", "--added-label=", *APPROVED))
    assert (found["count"], found["waiting"]) == (1, 0)


def test_a_rerun_of_failed_jobs_does_not_wait_for_a_deleted_runner(specgen, root):
    write_tree(root, {"tests/omni.sh": "false"})
    run = play(specgen, root, labels="ready-for-ci", **added("ready-for-ci"))
    assert (run.results["test"], len(run.ran_on)) == ("failure", 1)
    run.values["github.run_attempt"] = "2"
    run.play(kept=["plan", "create-runners"])
    assert (run.results["test"], run.results["result"]) == ("skipped", "failure")
    assert "Re-run all jobs" in run.summary and len(run.ran_on) == 1


def test_a_gate_that_was_set_after_the_workflow_was_generated_does_not_pass(specgen, root):
    edit(root, "specgen.yaml", "  gate:", "  # gate:")
    edit(root, "specgen.yaml", "  ungated_labels:", "  # ungated_labels:")
    document = yaml.safe_load(emit(specgen, root, "github", "--pack"))
    git(root, "checkout", "specgen.yaml")
    run = Workflow(document, root, root.parent, event_name="pull_request", base_ref="main").play()
    assert (run.results["result"], "Not tested yet" in run.summary) == ("failure", True)


def test_an_output_that_is_never_written_fails_and_the_runner_is_deleted(specgen, root):
    programs(root, {"ci/create-runner": CREATE.replace("label=", "name=")})
    run = play(specgen, root, event_name="workflow_dispatch")
    assert list(run.results.values()) == ["success", "failure", "skipped", "success", "failure"]
    assert "ci.github.outputs.label is empty" in run.log
    assert (root / "deleted").read_text() == "task-of-L20x8\n"


def test_a_copied_pull_request_is_planned_whole_and_with_its_labels(specgen, root):
    options = json.dumps({"quick": ["--lightweight", f"--set=note={HOSTILE}"]})
    more = f"  label_options: {options}\n  github:\n    pull_request_prefix: pull-request/\n"
    git(root, "reset", "-q", "--hard", "origin/main")
    edit(root, "specgen.yaml", "  github:\n", more)
    commit_all(root)
    git(root, "update-ref", "refs/remotes/origin/v1", "HEAD")
    for path in ("src/omni/model.py", "README.md"):
        commit_all(write_tree(root, {path: "changed"}))
    gh = "[[ $3 == 12 ]] && if [[ $7 == labels ]]; then echo quick,ready-for-ci; else echo v1; fi"
    programs(root.parent, {"bin/gh": gh})
    push = {"event_name": "push", "base_ref": "", "event.before": "HEAD~"}
    run = play(specgen, root, ref_name="pull-request/12", **push)
    assert run.results["result"] == "success" and ran(root) == ["omni", "stopped"], run.log
    assert "because of --lightweight" in run.summary and not (root / "pwned").exists()
    assert run.document["on"]["push"] == {"branches": ["main", "pull-request/[0-9]+"]}
    assert "pull_request" not in run.document["on"]
    assert play(specgen, root, ref_name="pull-request/13", **push).results["result"] == "failure"


@pytest.mark.parametrize(
    ("labels", "changed", "runs", "waiting"),
    [
        ("", "src/omni/a.py", [], 1),
        ("", "README.md", [], 0),
        ("ci-core", "src/omni/a.py", ["smoke.core.gpus-2"], 1),
        ("ci-core", "src/workers/a.py", ["smoke.core.gpus-2"], 0),
        ("ready-for-ci,ci-core", "src/omni/a.py", ["smoke.core.gpus-2", "smoke.omni.gpus-2"], 0),
        (None, "src/omni/a.py", ["smoke.omni.gpus-2"], 0),
    ],
)
def test_the_gate(specgen, root, labels, changed, runs, waiting):
    options = ["--changed", changed, *([] if labels is None else [f"--label={labels}"])]
    found = outputs(emit(specgen, root, "github", "--matrix", *options))
    assert [entry["jobs"] for entry in found["matrix"]["include"]] == runs
    assert found["waiting"] == waiting
    jobs = gitlab_jobs(specgen, root, *options)
    assert [name for name in jobs if name.startswith("smoke.")] == runs
    assert any("exit 1" in job["script"] for job in jobs.values()) == bool(waiting)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runners.outputs.task", "runners.outputs.tasks", "did you mean 'task'"),
        ("runners.outputs.label", "runners.outputs['size']", "no output 'size'"),
        ("needs.create-runners.outputs.task", "steps.create.outputs.task", "ci.github.outputs"),
        ("needs.create-runners.outputs.task", "needs.setup.outputs.task", "job 'setup'"),
        ("steps.create.outputs.task", "steps.make.outputs.task", "the id 'make'"),
        ("plan.outputs.runners", "create-runners.outputs.label", "job 'create-runners'"),
        ("if: always()", "if: needs.plan.outputs.mode != 'none'", "no output 'mode'"),
        ("L20x2: 2", "L20x2: {gpus: 2, labels: '${{ needs.a.outputs.b }}'}", "ci.github.runs_on"),
    ],
)
def test_a_reference_that_would_be_empty_is_an_error(specgen, root, old, new, message):
    line = (root / "specgen.yaml").read_text().partition(old)[0].count("\n") + 1
    edit(root, "specgen.yaml", old, new)
    result = specgen(root, "ci", "github")
    assert result[:2] == (2, "")
    assert message in result.stderr and f"specgen.yaml:{line}:" in result.stderr


def test_text_that_only_looks_like_a_reference_is_none(specgen, root):
    text = "${{ format('needs.a.outputs.b }}') }} steps.a.outputs.b ${{ env.steps.a }}"
    text += " ${{ NEEDS['create-runners'].outputs.Task }} ${{ toJSON(needs.*.result) }}"
    edit(root, "specgen.yaml", "${{ needs.create-runners.outputs.task }}", json.dumps(text))
    url = "job: {environment: {name: a, url: '${{ steps.uv.outputs.url }}'}}"
    edit(
        root, "specgen.yaml", "before_tests:", url + "\n    before_tests:\n      - {id: uv, run: a}"
    )
    assert text in emit(specgen, root, "github").replace("''", "'")


def test_the_smallest_runner_that_fits(specgen, tmp_path):
    rows = {name: {"gpus": 2} for name in "abc"} | {"wide": {"gpus": 4}}
    root = sized(tmp_path, rows, runners={"two": 2, "four": 4, "eight": 8})
    narrow = ["--test-case", "a,b,c"]
    assert [entry["runner"] for entry in matrix(specgen, root, "--pack", *narrow)] == ["eight"]
    assert matrix(specgen, root, "--pack", "--smallest", *narrow)[0]["runner"] == "two"
    assert plan(specgen, root, "--smallest")["runner"] == "four"
    assert "--pack --smallest" in emit(specgen, root, "github", "--pack", "--smallest")
    assert specgen(root, "ci", "gitlab", "--smallest").status == 2


def test_the_install_step_ignores_the_constraints_of_an_image(tmp_path, monkeypatch):
    wheel = tmp_path / "tool-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            "tool-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1"
        )
        archive.writestr("tool-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tool-1.dist-info/RECORD", "")
    (tmp_path / "pins.txt").write_text("tool==2\n")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "pins.txt"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("SPECGEN_SOURCE", str(wheel))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    # A real environment takes seconds to make, so this one borrows the tests' own pip.
    programs(tmp_path, {"bin/python3": 'mkdir -p "$4/bin"; cp "$RUNNER_TEMP/pip" "$4/bin"'})
    programs(tmp_path, {"pip": f'exec {sys.executable} -m pip "$@"'})
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "site"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    script = INSTALL + 'test -n "$PIP_CONSTRAINT"'  # The tests themselves keep it.
    subprocess.run(["bash", "-ec", script], check=True)
    assert (tmp_path / "site/tool-1.dist-info").exists()

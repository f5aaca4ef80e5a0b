"""`plan` leaves out no job that a change affects, and the Megatron-LM preset picks no more."""

import json
import re

import pytest

from tests.plan.suites import edit, picked, plan
from tests.support import commit_all, write_tree

GROUP = "groups: {other: {select: {model: other}, paths: ['src/**', specgen.yaml]}}\n"
OTHER = "{spec: {model: other, script: 'true'}, products: [{test_case: x}]}"


def suite(root, spec, files=None, settings=""):
    """The job m.a, beside a group that claims all of src/."""
    recipe = {"spec": {"model": "m", **spec}, "products": [{"test_case": "a"}]}
    tree = {
        "specgen.yaml": GROUP + settings,
        "test_cases/recipes/m.yaml": json.dumps(recipe),
        "test_cases/recipes/other.yaml": OTHER,
    }
    return write_tree(root, tree | (files or {}))


CONFIG = "test_cases/m/a/model_config.yaml"


@pytest.mark.parametrize(
    ("spec", "files", "settings"),
    [
        ({"entrypoint": "src/used.py"}, {CONFIG: "MODEL_ARGS: {}"}, ""),
        ({"script": "bash run.sh"}, {"run.sh": "source src/used.py"}, ""),
        ({"script": "bash run.sh"}, {"run.sh": "# src/unused.py\ntool --data src/used.py"}, ""),
        (
            {"script": "bash t/a.sh"},
            {"t/a.sh": 'bash "$HERE/b.sh"', "t/b.sh": "bash t/a.sh $(dirname $0)/../src/used.py"},
            "",
        ),
        ({"script": 'pytest -q "$ROOT"/src/used.py::test_a'}, {}, ""),
        ({"script": "tool --config=./src/{test_case}/../used.py"}, {}, ""),
        ({"script": "true"}, {CONFIG: "MODEL_ARGS:\n  --spec: ${TOP}/src/used.py"}, ""),
        ({"script": "true", "args": {"--spec": "src/used.py"}}, {CONFIG: "MODEL_ARGS: {}"}, ""),
        ({"script": "true"}, {}, "launcher: python $PWD/src/used.py"),
        ({"script": "true"}, {}, "templates: src"),
    ],
)
def test_a_group_does_not_hide_a_file_that_a_job_uses(specgen, tmp_path, spec, files, settings):
    root = suite(tmp_path, spec, files | {"src/used.py": "x=1"}, settings)
    assert set(picked(specgen, root, "--changed", "src/used.py")) == {"m.a", "other.x"}
    if "templates" not in settings:
        assert set(picked(specgen, root, "--changed", "src/unused.py")) == {"other.x"}


def test_a_group_does_not_hide_the_settings(specgen, tmp_path):
    assert "m.a" in picked(specgen, suite(tmp_path, {"script": "true"}), "--changed=specgen.yaml")


def test_an_entry_script_may_be_imported_by_any_job(specgen, tmp_path):
    root = suite(tmp_path, {"entrypoint": "train.py"}, {CONFIG: "MODEL_ARGS: {}"})
    assert picked(specgen, root, "--changed", "train.py") == {
        "m.a": "its entry script train.py changed",
        "other.x": "train.py changed, which nothing claims",
    }


def test_what_a_job_used_before_the_change_counts(specgen, tmp_path):
    build, base = "test_cases/recipes/image.yaml", "test_cases/recipes/base.yaml"
    files = {build: "{type: build, spec: {name: image}}", base: "{type: build, spec: {name: os}}"}
    root = suite(tmp_path, {"script": "echo > out.log", "build": "image"}, files)
    commit_all(root)
    write_tree(root, {"out.log": "left by a run"})
    assert picked(specgen, root, "--changed-since", "HEAD") == {}
    (root / build).unlink()
    assert set(picked(specgen, root, "--changed-since", "HEAD")) == {"m.a"}
    (root / base).unlink()
    assert set(picked(specgen, root, "--changed-since", "HEAD")) == {"m.a", "other.x"}


def test_a_golden_of_no_job_picks_only_a_job_that_may_find_it_itself(specgen, tmp_path):
    root = suite(tmp_path, {"script": "compare.sh {test_case}"})
    assert picked(specgen, root, "--changed", "golden_values/m/gone/dev_cpu.json") == {}
    assert set(picked(specgen, root, "--changed", "golden_values/m/a/dev_cpu.json")) == {"m.a"}


@pytest.mark.parametrize(
    ("pattern", "path", "ignored"),
    [
        (".*", "../src/model.py", False),
        ("*.*/", "../../src/model.py", False),
        (".*", "../.github/x.yml", True),
        ("*.md", "../README.md", True),
        ("../docs/**", "../docs/a.txt", True),
    ],
)
def test_the_way_out_of_the_project_is_no_name(specgen, tmp_path, pattern, path, ignored):
    root = suite(tmp_path / "a/b", {"script": "true"}, settings=f"ignore_paths: ['{pattern}']")
    commit_all(tmp_path)
    write_tree(root, {path: "new"})
    commit_all(tmp_path)
    assert ("m.a" in picked(specgen, root, "--changed-since", "HEAD~")) != ignored


def test_an_untracked_file_outside_the_project_counts(specgen, tmp_path):
    root = suite(
        tmp_path / "ci", {"script": "true"}, settings="groups: {g: {paths: ['../src/**']}}"
    )
    commit_all(tmp_path)
    write_tree(tmp_path, {"src/new.py": ""})
    assert "m.a" in picked(specgen, root, "--changed-since", "HEAD")


@pytest.mark.parametrize("joint", [",", " ", "\n", "\r\n", ", "])
def test_a_list_given_as_one_value_is_split(specgen, tmp_path, joint):
    files = {"my notes, old.md": ""}
    root = suite(tmp_path, {"script": "true"}, files, "ignore_paths: ['*.md']")
    assert set(picked(specgen, root, "--changed", f"src/a.py{joint}b.md")) == {"other.x"}
    assert picked(specgen, root, "--changed", "my notes, old.md\nb.md") == {}


def megatron(root):
    def recipe(model, scope, case, script="true"):
        spec = {"model": model, "environment": "dev", "script": script}
        return json.dumps({"spec": spec, "products": [{"test_case": case, "scope": scope}]})

    recipes = {
        "gpt": recipe("gpt", ["mr-github", "nightly"], "a"),
        "unit": recipe("unit-tests", "unit-tests", "tests/unit_tests/test_model_configs.py"),
        "_cleanup": recipe("cleanup", "cleanup", "old"),
        "bot": recipe("bot", "weekly", "b", "python .github/scripts/used.py"),
    }
    return write_tree(root, {f"tests/test_utils/recipes/{k}.yaml": v for k, v in recipes.items()})


def scopes(specgen, root, *arguments):
    return {
        re.sub("-[0-9a-f]{8}$", "", job["id"].split(".")[-1])
        for job in plan(specgen, root, *arguments)["jobs"]
    }


ALL = {"mr-github", "nightly", "unit-tests", "weekly"}
CASES = "tests/functional_tests/test_cases"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ALL),
        (["--label=Run tests"], {"mr-github"}),
        (["--label=container::lts,Run functional tests"], {"mr-github"}),
        (["--changed=.github/CODEOWNERS", "--changed=.github/workflows/stale.yml"], set()),
        (["--changed=.github/workflows/cicd-main.yml"], ALL),
        (["--changed=.github/scripts/used.py"], {"weekly"}),
        (["--changed=tests/unit_tests/data/test_a.py"], {"unit-tests"}),
        (["--changed=tests/unit_tests/test_utilities.py"], ALL),
        ([f"--changed={CASES}/gpt/gone/golden_values_dev_dgx_h100.json"], set()),
        ([f"--changed={CASES}/gpt/gone/model_config.yaml"], {"unit-tests"}),
        (["--changed=tests/test_utils/recipes/_cleanup.yaml"], set()),
        (["--scope=*"], ALL),
        (["--scope=nightly,cleanup"], {"nightly", "cleanup"}),
        (["--test-case=old"], {"cleanup"}),
    ],
)
def test_the_megatron_preset(specgen, tmp_path, arguments, expected):
    assert scopes(specgen, megatron(tmp_path), *arguments) == expected


def test_a_fork_without_the_jobs_of_a_preset_group(specgen, tmp_path):
    root = megatron(tmp_path)
    edit(root, "tests/test_utils/recipes/unit.yaml", '"model": "unit-tests"', '"model": "small"')
    assert scopes(specgen, root, "--changed=tests/unit_tests/test_a.py") == ALL
    assert "group" not in specgen(root, "validate").stdout
    (answer,) = plan(specgen, root, "--why", "old")["jobs"]
    assert "only on request" in answer["reasons"][0]

import shutil

import pytest

from tests.plan.suites import (
    ENABLED,
    FILES,
    GPT_RECIPE,
    LARGE,
    MOE,
    MOE_RECIPE,
    ROUTED,
    SMALL,
    SMALL_CONFIG,
    SMALL_GOLDEN,
    edit,
    picked,
    plan,
    repository,
)
from tests.support import commit_all, git, write_tree


@pytest.fixture
def root(tmp_path):
    root = repository(tmp_path / "repository")
    git(root, "switch", "-qc", "work")
    return root


@pytest.fixture
def since(specgen, root):
    def call():
        commit_all(root)
        return picked(specgen, root, "--changed-since", "main")

    return call


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("spec:", "# a comment\nspec:", set()),
        ("model: gpt\n  gpus: 2", "gpus: '2'\n  model: gpt", set()),
        ("[nightly]}", "[nightly], time_limit: [60]}", {LARGE}),
        ("train {", "train --fast {", {SMALL, LARGE}),
        ("[mr-broken]", "[mr]", {"gpt.shaky.mr"}),
        ("[mr]", "[mr-broken]", set()),
        ("[mr]", "[mr, nightly]", {"gpt.small.nightly"}),
    ],
)
def test_an_edited_recipe_picks_the_jobs_it_altered(root, since, old, new, expected):
    edit(root, GPT_RECIPE, old, new)
    assert set(since()) == expected


def test_why_a_recipe_edit_spares_a_job(specgen, root):
    edit(root, GPT_RECIPE, "[nightly]}", "[nightly], time_limit: [60]}")
    (answer,) = plan(specgen, root, "--changed-since", "main", "--why", SMALL)["jobs"]
    assert answer["reasons"][0] == f"the edit of its recipe {GPT_RECIPE} does not alter it"


def test_only_this_branch_counts(root, since):
    git(root, "switch", "-q", "main")
    commit_all(write_tree(root, {"setup.py": "moved on"}))
    git(root, "switch", "-q", "work")
    write_tree(root, {"src/moe/né w\n.py": "new"})
    assert since() == {ROUTED: "src/moe/né w\n.py changed (group sparse)"}


def test_a_rename_counts_under_both_names(root, since):
    git(root, "mv", "src/dense/layer.py", "src/moe/layer.py")
    assert set(since()) == ENABLED


def test_a_moved_recipe_alters_no_job(root, since):
    git(root, "mv", MOE_RECIPE, "test_cases/recipes/experts.yaml")
    assert since() == {}


def test_deletions(root, since):
    (root / MOE_RECIPE).unlink()
    edit(root, GPT_RECIPE, "  - {test_case: [large], scope: [nightly]}\n", "")
    shutil.rmtree(root / "test_cases/gpt/large")
    assert since() == {}
    (root / SMALL_GOLDEN).unlink()
    assert since() == {SMALL: f"its golden {SMALL_GOLDEN} changed"}


def test_uncommitted_work_counts_and_litter_does_not(specgen, root):
    new = MOE.replace("routed", "fresh")
    write_tree(root, {"child.yml": "", "test_cases/recipes/new.yaml": new})
    edit(root, SMALL_CONFIG, "1e-3", "1e-4")
    assert set(picked(specgen, root, "--changed-since", "HEAD")) == {SMALL, "moe.fresh.mr"}


@pytest.mark.parametrize(("path", "expected"), [(MOE_RECIPE, {ROUTED}), ("specgen.yaml", ENABLED)])
def test_mending_a_broken_file_picks_all_that_it_governs(specgen, root, path, expected):
    broken = commit_all(write_tree(root, {path: "spec: ["}))
    write_tree(root, FILES)
    assert set(picked(specgen, root, "--changed-since", broken)) == expected


def test_a_project_inside_a_larger_repository(specgen, tmp_path):
    suite = write_tree(tmp_path / "ci/suite", FILES)
    commit_all(write_tree(tmp_path, {"train.py": "1"}))
    git(tmp_path, "config", "diff.relative", "true")
    edit(suite, GPT_RECIPE, "[nightly]}", "[nightly], time_limit: [60]}")
    assert set(picked(specgen, suite, "--changed-since", "HEAD")) == {LARGE}
    write_tree(tmp_path, {"train.py": "2"})
    reason = picked(specgen, suite, "--changed-since", "HEAD")[SMALL]
    assert reason == "../../train.py changed, which nothing claims"


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_a_shallow_clone_is_told_how_to_deepen(specgen, root, tmp_path, branches):
    commit_all(root)
    git(tmp_path, "clone", "-q", "--depth=1", branches, root.as_uri(), "clone")
    result = specgen(tmp_path / "clone", "plan", "--changed-since", "origin/main")
    assert result.status == 2
    assert "git fetch --unshallow" in result.stderr


@pytest.mark.parametrize("revision", ["absent", "", "--output=stolen"])
def test_an_unknown_revision_is_an_error_not_an_empty_plan(specgen, root, revision):
    result = specgen(root, "plan", f"--changed-since={revision}")
    assert result.status == 2
    assert "git knows no revision" in result.stderr

import shutil

import pytest

from tests.support import commit_all, git, write_tree

RECIPE = "test_cases/recipes/r.yaml"
SETTINGS = {"specgen.yaml": 'scopes: {disabled: ["*-broken"]}'}


def recipe(**scopes):
    rows = "".join(f"  - {{test_case: {case}, scope: [{each}]}}\n" for case, each in scopes.items())
    return f"spec: {{model: m, script: x}}\nproducts:\n{rows}"


@pytest.fixture
def root(tmp_path):
    root = write_tree(tmp_path / "repository/ci", SETTINGS)
    git(root.parent, "init", "-q")
    write_tree(root, {RECIPE: recipe(a="mr, nightly", b="mr", c="mr-broken")})
    commit_all(root.parent, "Add tests")
    return root


def subjects(specgen, root):
    result = specgen(root, "audit", "--format", "json")
    assert result.status == 0, result.stderr
    return {job["id"]: job["subject"] for job in result.json["disabled"]}, result.json["unchecked"]


def change(root, subject, files):
    write_tree(root, files)
    return commit_all(root.parent, subject)


def test_each_job_gets_the_commit_that_disabled_it(specgen, root):
    change(root, "Flaky", {RECIPE: recipe(a="mr-broken, nightly", b="mr", c="mr-broken")})
    change(root, "Typo", {RECIPE: "spec: ["})
    change(root, "Fix", {RECIPE: recipe(a="mr-broken, nightly", b="mr", c="mr-broken")})
    both = "mr-broken, nightly-broken"
    change(root, "Slow", {RECIPE: recipe(a=both, b="mr", c="mr-broken")})
    split = {RECIPE: recipe(b="mr", c="L1-broken"), "test_cases/recipes/s.yaml": recipe(a=both)}
    change(root, "Split the recipe and rename a scope", split)
    assert subjects(specgen, root) == (
        {"m.a.mr-broken": "Flaky", "m.a.nightly-broken": "Slow", "m.c.L1-broken": "Add tests"},
        [],
    )


def test_the_last_of_several_times_counts(specgen, root):
    for subject, scope in (("On", "mr"), ("Off again", "mr-broken")):
        change(root, subject, {RECIPE: recipe(c=scope)})
    assert subjects(specgen, root)[0] == {"m.c.mr-broken": "Off again"}


def test_the_jobs_of_a_covering_sweep_are_followed_through_their_record(specgen, root):
    def sweep(scope, comment=""):
        row = f"{{test_case: s, scope: {scope}, x: [1, 2], y: [1, 2], z: [1, 2]}}"
        text = f"cover: pairs\nspec: {{model: m, script: x}}\nproducts: [{row}]\n{comment}"
        write_tree(root, {RECIPE: text})
        assert specgen(root, "cover").status == 0

    for subject, scope in (("Sweep", "mr"), ("Off", "mr-broken")):
        sweep(scope)
        commit_all(root.parent, subject)
    sweep("mr-broken", "# a comment")
    commit_all(root.parent, "Edit only the recipe")
    record = root / f"{RECIPE}.lock"
    change(root, "Edit only the record", {record: f"{record.read_text()}# a comment\n"})
    found, gaps = subjects(specgen, root)
    assert ([*found.values()], gaps) == (["Off"] * 4, [])


def test_moved_recipes_and_scopes_that_the_settings_disable(specgen, root):
    git(root, "mv", "test_cases/recipes", "new")
    settings = 'recipes: ["new/*.yaml"]\nscopes: {disabled: ["*-broken", nightly]}'
    change(root, "Stop the nightly run", {"specgen.yaml": settings})
    assert subjects(specgen, root)[0] == {
        "m.a.nightly": "Stop the nightly run",
        "m.c.mr-broken": "Add tests",
    }


def test_what_history_cannot_tell_is_said(specgen, root, tmp_path):
    change(root, "Flaky", {RECIPE: recipe(b="mr-broken", c="mr-broken")})
    write_tree(root, {RECIPE: recipe(a="mr-broken", b="mr-broken", c="mr-broken")})
    found, [gap] = subjects(specgen, root)
    assert (found["m.a.mr-broken"], found["m.b.mr-broken"]) == (None, "Flaky")
    assert "not committed" in gap
    git(tmp_path, "clone", "-q", "--depth=1", root.parent.as_uri(), "shallow")
    found, [gap] = subjects(specgen, tmp_path / "shallow/ci")
    assert (set(found.values()), "shallow" in gap) == ({None}, True)
    shutil.rmtree(root.parent / ".git")
    found, [gap] = subjects(specgen, root)
    assert (len(found), "not a git repository" in gap) == (3, True)


def test_idle_cases_and_identical_configs(specgen, root):
    configs = {
        "a": "MODEL_ARGS: {--lr: 1, --bf16: true}",
        "b": "MODEL_ARGS: {--lr: 1, --bf16: 1}",
        "old": "# a copy\nMODEL_ARGS:\n  --bf16: true\n  --lr: 1",
        "c": "MODEL_ARGS: [",
    }
    path = "test_cases/m/{}/model_config.yaml".format
    write_tree(root, {path(case): text for case, text in configs.items()})
    found = specgen(root, "audit", "--format", "json").json
    assert [(each["path"], each["reason"]) for each in found["run_nowhere"]] == [
        (path("c"), "only in mr-broken"),
        (path("old"), "no recipe names it"),
    ]
    assert found["identical"] == [[path("a"), path("old")]]
    assert found["unchecked"][0].startswith(path("c"))


def test_a_subject_stays_text_and_a_broken_recipe_stops_the_audit(specgen, root):
    change(root, "<b>@team \x1b[2J", {RECIPE: recipe(b="mr-broken")})
    assert "\x1b" not in specgen(root, "audit").stdout
    assert "&lt;b&gt;@&#8203;team" in specgen(root, "audit", "--format", "markdown").stdout
    assert specgen(write_tree(root, {RECIPE: "spec: ["}), "audit").status == 2

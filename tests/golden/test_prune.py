"""`golden prune` keeps whatever may still be needed."""

import pytest

from tests.golden.samples import GOLDEN, falling, loss, project, save
from tests.support import commit_all, git, write_tree

PRUNE = ("golden", "prune", "--delete")
RECIPE = "test_cases/recipes/gpt.yaml"
OTHER = GOLDEN.replace("h100", "a100")
SPEC = "spec: {model: gpt, environment: dev, platforms: h100, script: ls}\n"


@pytest.fixture
def root(tmp_path):
    for path in (GOLDEN, OTHER):
        save(project(tmp_path / "ci") / path, loss(falling()))
    return tmp_path / "ci"


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("{test_case: [a], platform: [h100, a100]}", "unknown key `platform`"),
        ("{test_case: [a], platforms: [h100 a100]}", "lacks"),
        ("{test_case: [a], platforms: [h100, a10]}", "lacks golden_values/gpt/a/dev_a10.json"),
        ("{test_case: [aa], platforms: [h100, a100]}", "lacks a model config"),
        ("{test_case: [a], model: [gtp], platforms: [h100, a100]}", "lacks a model config"),
        (f"{{test_case: [a], script: 'diff out {OTHER}'}}", "script names it"),
    ],
)
def test_a_golden_that_a_recipe_means_is_kept(specgen, root, row, words):
    result = specgen(write_tree(root, {RECIPE: f"{SPEC}products: [{row}]"}), *PRUNE)
    assert ((root / GOLDEN).exists(), (root / OTHER).exists()) == (True, True)
    assert words in result.stderr


def test_a_mistake_keeps_only_the_goldens_of_its_own_test_cases(specgen, root):
    write_tree(root, {RECIPE: SPEC + "products: [{test_case: [a], platform: [a100]}]"})
    save(root / "golden_values/gpt/retired/dev_h100.json", loss(falling()))
    assert specgen(root, *PRUNE).stdout == "golden_values/gpt/retired/dev_h100.json\n"


def test_nothing_outside_the_project_is_deleted(specgen, root, tmp_path):
    outside = save(tmp_path / "store/dev_h100.json", loss(falling()))
    (root / "golden_values/gpt/shared").symlink_to(outside.parent)
    result = specgen(root, *PRUNE)
    assert (outside.exists(), "outside the project" in result.stderr) == (True, True)


def test_an_edit_that_git_does_not_have_is_kept_with_what_it_links_to(specgen, root):
    link = (root / OTHER).with_name("dev_link.json")
    save(link, {})
    commit_all(root)
    link.unlink()
    link.symlink_to("dev_a100.json")
    assert specgen(root, *PRUNE).stdout == ""
    commit_all(root)
    assert len(specgen(root, *PRUNE).stdout.splitlines()) == 2


def test_a_new_file_is_kept_unless_git_has_its_content(specgen, root):
    commit_all(root)
    new = save(root / "golden_values/gpt/planned/dev_h100.json", loss(falling(factor=2)))
    copy = save(new.with_name("dev_copy.json"), loss(falling()))
    assert "git could not bring it back" in specgen(root, *PRUNE).stderr
    assert (new.exists(), copy.exists()) == (True, False)


def test_a_file_is_kept_before_the_first_commit_and_if_git_ignores_it(specgen, root):
    git(root, "init", "-q")
    assert (specgen(root, *PRUNE).stdout, (root / OTHER).exists()) == ("", True)
    commit_all(write_tree(root, {".gitignore": "*_local.json\n"}))
    own = save((root / OTHER).with_name("dev_local.json"), loss(falling(factor=2)))
    assert (specgen(root, *PRUNE).stdout, own.exists()) == (f"{OTHER}\n", True)

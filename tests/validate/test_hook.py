import re
import subprocess
import sys

import pytest

from tests.golden.samples import checkout
from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project
from tests.support import commit_all, git, write_tree

EP = "--expert-model-parallel-size"
WRONG = (CONFIG, f"{EP}: 4", f"{EP}: 8")
OLD_ERROR = ("test_cases/recipes/old.yaml", "spec: {script: x}\nproducts: [{scope: [nigthly]}]")
NEW_TEST = [(RECIPE, "[small]", "[small, new]"), (CONFIG.replace("small", "new"), FILES[CONFIG])]
LAUNCH = "torchrun --nproc_per_node 8 train.py --pipeline-model-parallel-size {} --num-layers 24\n"


@pytest.fixture
def root(tmp_path):
    """Its old error must not show, as no change here affects it."""
    commit_all(project(tmp_path, OLD_ERROR, ("pretrain_gpt.py", "")))
    return tmp_path


@pytest.fixture
def hook(specgen, tmp_path):
    def call(*named, add=True):
        if add:
            git(tmp_path, "add", "-A")
        return specgen(tmp_path, "validate", "--hook", *named, "--format", "json")

    return call


def test_a_change_shows_only_what_it_affects(root, hook):
    write_tree(root, {"src/model.py": "x = 1", ".github/ci.yaml": "on: push", "README.md": ""})
    result = hook(".github/ci.yaml")
    assert (result.status, found(result), result.json["unchecked"]) == (0, [], [])
    assert hook("absent.yaml").json["unchecked"][0]["path"] == "absent.yaml"
    project(root, WRONG, (RECIPE, "nodes: 2", "nodes: 2 # two"))
    assert found(hook(CONFIG, RECIPE)) == [
        ("error", "expert-world-size"),
        ("warning", "stale-golden"),
    ]


def test_a_new_test_may_wait_for_its_golden_for_one_commit(specgen, root, hook):
    project(root, *NEW_TEST)
    result = hook(RECIPE)
    assert (result.status, found(result)) == (0, [("warning", "missing-golden")])
    assert "specgen golden update" in result.json["diagnostics"][0]["hint"]
    assert ("error", "missing-golden") in found(specgen(root, "validate", "--format", "json"))
    commit_all(root)
    assert found(hook(RECIPE)) == [("error", "missing-golden")]


def test_on_a_branch_it_may_wait_until_the_merge(root, hook):
    git(root, "checkout", "-qb", "topic")
    commit_all(project(root, *NEW_TEST))
    assert found(hook(RECIPE)) == [("warning", "missing-golden")]
    git(root, "branch", "-f", "main")
    assert found(hook(RECIPE)) == [("error", "missing-golden")]


def test_a_deleted_golden_is_an_error_even_for_a_new_job(root, hook):
    project(root, (RECIPE, "[mr, nightly]", "[L2]"))
    (root / GOLDEN).unlink()
    assert found(hook(RECIPE)) == [("error", "missing-golden")]


def test_a_file_that_was_not_added_is_missing(root, hook):
    project(root, *NEW_TEST, (GOLDEN.replace("small", "new"), FILES[GOLDEN]))
    git(root, "add", RECIPE)
    assert found(hook(RECIPE, add=False)) == [
        ("error", "missing-config"),
        ("error", "missing-golden"),
    ]
    assert hook(RECIPE).status == 0


def test_what_a_script_reads_is_learned_again_when_it_changes(root, hook):
    files = {"run.sh": "source a.sh\n" + LAUNCH.format("$PP"), "a.sh": "PP=2", "b.sh": "PP=2"}
    commit_all(
        write_tree(root, files | {"specgen.yaml": FILES["specgen.yaml"] + "scripts: [run.sh]"})
    )
    write_tree(root, {"b.sh": "PP=3"})
    assert found(hook()) == []
    commit_all(write_tree(root, {"a.sh": "source b.sh", "b.sh": "PP=2"}))
    write_tree(root, {"b.sh": "PP=3"})
    assert found(hook()) == found(hook()) == [("error", "world-size")]


def test_a_range_of_commits(root, hook, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_FROM_REF", git(root, "rev-parse", "HEAD"))
    (root / "pretrain_gpt.py").unlink()
    commit_all(root)
    assert found(hook()) == [("error", "missing-entry")]


@pytest.mark.parametrize(
    "start",
    ["entrypoint: main.py", "script: python3 ./main.py", "script: bash run.sh"],
)
def test_a_moved_entry_script(specgen, tmp_path, hook, start):
    recipe = f"spec:\n  model_config: null\n  {start}\nproducts: [{{test_case: a}}]"
    root = write_tree(tmp_path, {"specgen.yaml": "", RECIPE: recipe, "run.sh": "python main.py"})
    commit_all(root)
    assert specgen(root, "validate").status == 0, "a file that git never had may be in the image"
    commit_all(write_tree(root, {"main.py": ""}))
    (root / "src").mkdir()
    git(root, "mv", "main.py", "src")
    [finding] = hook().json["diagnostics"]
    assert (finding["rule"], finding["line"]) == ("missing-entry", 3)
    assert finding["message"] == "the entry script main.py does not exist"
    assert finding["hint"] == "did you mean src/main.py?"
    commit_all(root)
    assert specgen(root, "validate").status == 1


@pytest.mark.parametrize("guard", ["[ -f pretrain_gpt.py ] &&", "echo pass > pretrain_gpt.py;"])
def test_a_script_that_is_optional_or_written_first_is_not_missing(root, hook, guard):
    project(root, (RECIPE, "torchrun", f"{guard} torchrun"))
    (root / "pretrain_gpt.py").unlink()
    assert found(hook()) == []


@pytest.mark.parametrize("name", ["more.yaml", "folder"])
def test_a_recipe_that_is_a_broken_link(root, hook, name):
    (root / "test_cases/recipes" / name).symlink_to("../../vendor/more")
    [finding] = hook().json["diagnostics"]
    assert "a link to ../../vendor/more, which does not exist" in finding["message"]


def test_the_baseline_covers_all_that_the_hooks_are_given(specgen, root, hook):
    elsewhere = {"examples/run.sh": LAUNCH.format(3), "demo/model_config.yaml": "MODEL_ARGS: ["}
    commit_all(write_tree(root, elsewhere))
    files = git(root, "ls-files").split()
    assert len(found(hook(*files))) == 3
    said = specgen(root, "validate", "--update-baseline").stderr
    assert said.startswith("wrote 3 findings") and "this includes 2 in files that" in said
    assert hook(*files).status == hook("examples/run.sh").status == 0
    assert "now fixed" not in specgen(root, "validate").stdout


def test_a_baselined_error_does_not_cover_a_later_job(specgen, root, hook):
    specgen(project(root, WRONG, (RECIPE, "mr, nightly", "mr")), "validate", "--update-baseline")
    commit_all(root)
    project(root, WRONG)
    [finding] = hook(RECIPE).json["diagnostics"]
    assert finding["jobs"] == ["gpt.small.dev.nightly.dgx_h100"]
    project(root, WRONG, (RECIPE, "mr, nightly", "mr, mr-broken"))
    assert found(hook(RECIPE)) == [("warning", "expert-world-size")]


def test_an_entry_without_jobs_covers_every_job(specgen, root):
    specgen(project(root, WRONG, (RECIPE, "mr, nightly", "mr")), "validate", "--update-baseline")
    baseline = root / "specgen-baseline.json"
    text = re.sub(r', "facts": .*\]', "", baseline.read_text())
    baseline.write_text(text.replace("cannot hold", "are too few for"))
    assert specgen(project(root, WRONG), "validate").status == 0
    assert specgen(project(root, WRONG, (RECIPE, "nodes: 2", "nodes: 3")), "validate").status == 1


def test_reports_for_github_have_paths_from_the_top(specgen, tmp_path, hook):
    commit_all(write_tree(tmp_path, {"fixture/specgen.yaml": "not: valid"}))
    project(tmp_path / "ci", WRONG)
    assert hook().json["diagnostics"][0]["path"] == f"ci/{CONFIG}"
    assert f"file=ci/{CONFIG}" in specgen(tmp_path / "ci", "validate", "--format", "github").stdout
    sarif = specgen(tmp_path / "ci", "validate", "--format", "sarif").stdout
    assert f'"uri": "ci/{CONFIG}"' in sarif and f'"uri": "ci/{RECIPE}"' in sarif


def test_git_runs_the_hook_for_a_subfolder_of_a_linked_work_tree(tmp_path):
    main, linked = tmp_path / "main", tmp_path / "linked"
    project(main / "ci")
    commit_all(main)
    git(main, "worktree", "add", "-q", str(linked))
    script = main / ".git/hooks/pre-commit"
    script.write_text(f"#!/bin/sh\nexec '{sys.executable}' -m specgen validate --hook\n")
    script.chmod(0o755)
    project(linked / "ci", (RECIPE, "[dev]", "[dev, lts]"))
    git(linked, "commit", "-qam", "Add jobs")
    (linked / "ci" / GOLDEN).unlink()
    done = subprocess.run(
        ["git", "commit", "-qam", "x"], cwd=linked, capture_output=True, text=True
    )
    assert (done.returncode, f"ci/{RECIPE}:9:17: error[missing-golden]" in done.stderr) == (1, True)


def test_only_what_is_staged_counts(specgen, root, hook):
    project(root, WRONG)
    git(root, "add", "-A")
    project(root)
    assert ("error", "expert-world-size") in found(hook(add=False))
    assert f"{EP}: 8" in specgen(root, "validate", "--hook", root / CONFIG).stdout
    project(root, (CONFIG, "METRICS", "# fine\nMETRICS"))
    git(root, "add", "-A")
    project(root, WRONG)
    assert hook(add=False).status == 0
    assert (root / CONFIG).read_text().count(f"{EP}: 8") == 1
    assert git(root, "status", "--short") == f"MM {CONFIG}"


def test_an_ignored_file_does_not_count(root, hook):
    local = FILES[RECIPE].replace("nodes: 2", "nodes: 1")
    write_tree(root, {".gitignore": "local.yaml\nnew/", "test_cases/recipes/local.yaml": local})
    project(root, (CONFIG, "METRICS", "# fine\nMETRICS"))
    assert hook().status == 0
    (root / "test_cases/recipes/local.yaml").unlink()
    project(root, *NEW_TEST)
    assert ("error", "missing-config") in found(hook())


def test_the_hook_fails_if_git_cannot_answer(root, hook):
    (root / ".git/HEAD").write_text("damaged")
    result = hook(CONFIG, add=False)
    assert (result.status, "git rev-parse failed" in result.stderr) == (2, True)


def test_in_megatron_lm_a_change_reaches_the_listed_scripts(specgen, tmp_path, hook):
    checkout(tmp_path)
    write_tree(tmp_path, {"specgen.yaml": "scripts: [examples/*.sh]\n"})
    example = "source examples/sizes.env\n" + LAUNCH.format("$PP")
    commit_all(write_tree(tmp_path, {"examples/run.sh": example, "examples/sizes.env": "PP=4\n"}))
    write_tree(tmp_path, {"examples/sizes.env": "PP=3\n"})
    assert ("error", "world-size") in found(hook())
    assert ("error", "world-size") in found(specgen(tmp_path, "validate", "--format", "json"))

"""The hooks, built and run by the real pre-commit."""

import os
import shutil
import subprocess

from tests.projects import CONFIG, RECIPE, project
from tests.support import REPOSITORY, commit_all, git, program, write_tree

EP = "--expert-model-parallel-size"
LAUNCH = "torchrun --nproc_per_node 8 train.py --pipeline-model-parallel-size {} --num-layers 24\n"


def test_commits_are_refused_and_their_repairs_accepted(tmp_path):
    hooks = tmp_path / "hooks"
    for name in ("specgen", "schemas"):
        shutil.copytree(
            REPOSITORY / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, hooks)
    ids = "[{id: specgen}]"
    settings = f"repos: [{{repo: {hooks}, rev: {commit_all(hooks)}, hooks: {ids}}}]"
    old_error = ("test_cases/recipes/old.yaml", "spec: {script: x}\nproducts: [{scope: [nigthly]}]")
    root = project(tmp_path / "suite", (".pre-commit-config.yaml", settings), old_error)
    commit_all(root)

    def hook():
        git(root, "add", "-A")
        env = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / "cache")}
        done = subprocess.run(
            [program("pre-commit"), "run"], cwd=root, env=env, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    project(root, (CONFIG, f"{EP}: 4", f"{EP}: 3"))
    write_tree(root, {"run.sh": LAUNCH.format(3), "other.sh": "echo hello\n"})
    status, output = hook()
    assert status == 1
    assert "error[expert-world-size]" in output
    assert "error[world-size]" in output

    write_tree(root, {"run.sh": LAUNCH.format(4)})
    project(root, (CONFIG, f"{EP}: 4", f"{EP}: 2"), (RECIPE, "[dev]", "[dev, lts]"))
    status, output = hook()
    assert (status, "warning[missing-golden]" in output) == (0, True)

    commit_all(root)
    (root / CONFIG).unlink()
    status, output = hook()
    assert status == 1
    assert "error[missing-config]" in output

"""`golden diff` and `golden log` across renames."""

import subprocess

import pytest

from tests.golden.samples import GOLDEN, JOB, falling, flat, loss, project, save
from tests.support import commit_all

RENAMED = GOLDEN.replace("/a/", "/b/")


def git(root, *arguments):
    subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture
def root(tmp_path):
    save(project(tmp_path / "ci") / GOLDEN, loss(falling()), indent=1)
    commit_all(tmp_path)
    return tmp_path / "ci"


def rename_the_case(root, values=None):
    for folder in ("test_cases", "golden_values"):
        (root / folder / "gpt/a").rename(root / folder / "gpt/b")
    project(root, cases=("b",))
    if values:
        save(root / RENAMED, loss(values), indent=1)


def files(specgen, root, *revision):
    found = specgen(root, "golden", "diff", *revision, "--format=json").json["files"]
    return [(f["path"], f["old_path"], [m["state"] for m in f["metrics"]]) for f in found]


@pytest.mark.parametrize(("values", "state"), [(None, "unchanged"), (flat(3), "beyond tolerance")])
def test_diff_follows_a_renamed_test_case_before_and_after_the_commit(specgen, root, values, state):
    rename_the_case(root, values)
    assert files(specgen, root) == [(RENAMED, GOLDEN, [state])]
    commit_all(root.parent)
    assert files(specgen, root, "HEAD~") == [(RENAMED, GOLDEN, [state])]
    said = specgen(root, "golden", "diff", "HEAD~").stdout
    assert said.startswith(f"renamed {RENAMED} (was {GOLDEN}")


def test_a_golden_that_moves_away_from_its_job_is_missed(specgen, root):
    other = GOLDEN.replace("h100", "a100")
    git(root, "mv", GOLDEN, other)
    assert files(specgen, root) == [(GOLDEN, None, []), (other, None, ["added"])]
    project(root, platforms=("a100",))
    assert files(specgen, root) == [(other, GOLDEN, ["unchanged"])]


def test_an_unrelated_golden_is_no_rename(specgen, root):
    (root / GOLDEN).unlink()
    project(root, cases=("b",))
    save(root / RENAMED, loss(flat(3)), indent=1)
    git(root, "add", ".")
    assert files(specgen, root) == [(GOLDEN, None, []), (RENAMED, None, ["added"])]


def test_log_gives_each_move_across_a_rename(specgen, root):
    save(root / GOLDEN, loss(falling(factor=1.01)), indent=1)
    commit_all(root.parent)
    (root / GOLDEN).write_text("{")
    commit_all(root.parent)
    save(root / GOLDEN, loss(flat(2)), indent=1)
    commit_all(root.parent)
    rename_the_case(root, flat(3))
    commit_all(root.parent)
    for name in (RENAMED, "b", JOB.replace(".a.", ".b.")):
        commits = specgen(root, "golden", "log", name, "--format=json").json["commits"]
        means = [[m["mean"] for m in each["metrics"]] for each in commits]
        assert means == [[pytest.approx(0.5)], [None], [], [pytest.approx(0.01)], [None]]
        assert [len(each["warnings"]) for each in commits] == [0, 1, 1, 0, 0]
    assert (commits[0]["old_path"], commits[-1]["state"]) == (GOLDEN, "added")
    latest = specgen(root, "golden", "log", "b", "-n1", "--metric=lm los")
    assert latest.stdout.splitlines()[1:] == [f"  renamed from {GOLDEN}"]
    assert "none of these versions has lm los" in latest.stderr
    assert f"removed {GOLDEN}" in specgen(root, "golden", "log", GOLDEN).stdout


@pytest.mark.parametrize("name", ["gpt.a.dev.mr.h10", "golden_values", "../elsewhere.json"])
def test_log_of_no_golden_is_an_error(specgen, root, name):
    assert specgen(root, "golden", "log", name).status == 2


def test_log_says_that_a_shallow_clone_lacks_commits(specgen, root, tmp_path):
    save(root / GOLDEN, loss(flat(2)))
    commit_all(tmp_path)
    git(tmp_path, "clone", "--depth=1", tmp_path.as_uri(), "shallow")
    assert "clone is shallow" in specgen(tmp_path / "shallow/ci", "golden", "log", "a").stderr

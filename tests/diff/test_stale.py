import pytest

from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project
from tests.support import commit_all, git

WITH_RATE = {**FILES, CONFIG: FILES[CONFIG] + "  --lr: 0.0001\n"}
DOUBLED = (CONFIG, "0.0001", "0.0002")
SPLIT = (CONFIG, "--micro-batch-size: 1", "--micro-batch-size: 2")
APPROXIMATE = (CONFIG, "ENV_VARS:", "ENV_VARS:\n  NVTE_ALLOW_NONDETERMINISTIC_ALGO: 1")


def stale(specgen, root, *edits):
    """What the hook and `diff` say of the edits. They must agree."""
    commit_all(project(root, files=WITH_RATE))
    git(project(root, *edits, files=WITH_RATE), "add", "-A")
    hook = specgen(root, "validate", "--hook", "--format", "json")
    listed = specgen(root, "diff", "HEAD", "--format", "json").json["stale_goldens"]
    assert (("warning", "stale-golden") in found(hook)) == bool(listed)
    return listed and listed[0]["changes"]


@pytest.mark.parametrize(
    ("edits", "changes"),
    [
        ([DOUBLED], ["--lr 0.0001 -> 0.0002"]),
        ([(CONFIG, "  --lr: 0.0001", "  --swiglu: true")], ["--swiglu added", "--lr removed"]),
        ([(RECIPE, "  gpus: 8", "  gpus: 8\n  args: {--seed: 7}")], ["--seed 7 added"]),
        ([SPLIT], ["--micro-batch-size 1 -> 2"]),
        ([SPLIT, APPROXIMATE], []),
        ([DOUBLED, (GOLDEN, "10.25", "10.2")], []),
        ([DOUBLED, (CONFIG, "[lm loss]", "[iteration-time]")], []),
        ([DOUBLED, (CONFIG, "ENV_VARS:", "ENV_VARS:\n  SKIP_PYTEST: 1")], []),
        ([DOUBLED, (RECIPE, "[mr, nightly]", "[mr-broken]")], []),
        ([(CONFIG, "0.0001", "1e-4")], []),
        ([(CONFIG, "  --lr:", "  --seed: 1234\n  --log-interval: 1\n  --lr:")], []),
    ],
)
def test_an_argument_that_moves_the_numbers_needs_a_new_golden(specgen, tmp_path, edits, changes):
    assert stale(specgen, tmp_path, *edits) == changes


def test_the_warning_names_the_line_and_the_golden_and_lets_the_commit_in(specgen, tmp_path):
    stale(specgen, tmp_path, DOUBLED)
    hook = specgen(tmp_path, "validate", "--hook")
    assert hook.status == 0
    assert f"{CONFIG}:20" in hook.stdout and GOLDEN in hook.stdout
    assert f"{GOLDEN}  --lr 0.0001 -> 0.0002" in specgen(tmp_path, "diff", "HEAD").stdout

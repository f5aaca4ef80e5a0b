"""A golden is checked again when anything that decides that has changed."""

import pytest

from tests.projects import CONFIG, GOLDEN, RECIPE, found, project


@pytest.mark.parametrize(
    "edit",
    [
        (GOLDEN, "10.0}", '"nan"}'),
        (CONFIG, "[lm loss]", "[lm loss, num-zeros]"),
        (CONFIG, "--train-iters: 3", "--train-iters: 2"),
        (RECIPE, "scope: [mr, nightly]", "args: {--train-iters: 2}"),
    ],
)
def test_a_change_is_seen(specgen, tmp_path, edit):
    for _ in range(2):
        assert found(specgen(project(tmp_path), "validate", "--format=json")) == []
    project(tmp_path, edit)
    for _ in range(2):
        assert found(specgen(tmp_path, "validate", "--format=json")) == [("error", "bad-golden")]


def test_a_remembered_finding_reads_as_a_fresh_one(specgen, tmp_path):
    root = project(tmp_path, (GOLDEN, "10.0}", '"nan"}'))
    fresh, remembered = (specgen(root, "validate", "--format=json").json for _ in range(2))
    assert fresh["diagnostics"][0]["related"] and remembered == fresh

"""Recipes that are each within their limits, and together past those of a suite."""

import pytest

from specgen.core import limits
from tests.support import write_tree

RECIPE = "spec: {script: ls, model_config: null}\nproducts: [{test_case: [a, b, c, d]}]"


@pytest.mark.parametrize(
    ("limit", "value"),
    [("JOBS_PER_SUITE", 6), ("VALUES_PER_SUITE", 36), ("YAML_NODES_PER_SUITE", 24)],
)
def test_the_recipe_that_passes_the_limit_is_named(specgen, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    write_tree(tmp_path, {"specgen.yaml": "", "test_cases/recipes/a.yaml": RECIPE})
    assert specgen(tmp_path, "expand").status == 0
    write_tree(tmp_path, {"test_cases/recipes/b.yaml": RECIPE})
    for command in ("expand", "validate"):
        result = specgen(tmp_path, command)
        assert result.status == 2
        assert "test_cases/recipes/b.yaml:1:1: error[over-limit]" in result.stderr

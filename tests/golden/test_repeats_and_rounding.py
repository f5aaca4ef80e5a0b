"""Results that hold a step twice, or fewer digits than their golden."""

import random

import pytest

from tests.golden.samples import loss, save
from tests.support import write_tree


@pytest.fixture
def compare(specgen, tmp_path):
    def call(golden, name, text):
        save(write_tree(tmp_path, {name: text}) / "golden.json", loss(golden))
        return specgen(tmp_path, "golden", "compare", "golden.json", name)

    return call


def test_ranks_that_share_steps_do_not_overwrite_each_other(compare):
    result = compare({1: 3, 2: 2}, "a.csv", "step,x,lm loss\n1,0,nan\n1,0,3\n2,0,nan\n2,0,2\n")
    assert result.status == 1
    assert "from line 3, `lm loss` has several values for each step" in result.stdout


def test_after_a_restart_the_later_rows_count_with_a_note(compare):
    result = compare({1: 3, 2: 2, 3: 1}, "a.csv", "step,lm loss\n1,3\n2,9\n3,9\n2,2\n3,1\n")
    assert (result.status, "from line 5, `lm loss` is logged again" in result.stdout) == (0, True)


def test_rows_that_agree_or_fill_other_columns_draw_no_note(compare):
    result = compare({1: 3, 2: 2}, "a.csv", "step,val,lm loss\n1,,3\n1,7,\n2,,2\n2,7,2\n")
    assert (result.status, "note" in result.stdout) == (0, False)


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (2e-5, 1)])
def test_a_log_matches_the_golden_of_its_own_run(compare, shift, status):
    noise = random.Random(1)
    exact = {step: noise.uniform(0.5, 12) for step in range(1, 501)}
    lines = (f" iteration {s}/ 500 | lm loss: {v + shift:.6E} |\n" for s, v in exact.items())
    golden = {step: round(value, 5) for step, value in exact.items()}
    assert compare(golden, "train.log", "".join(lines)).status == status

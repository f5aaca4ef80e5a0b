from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.ab.comparison import compare
from specgen.ab.decision import Criterion, decide, looks
from specgen.ab.samples import Round, Samples

TIME, RATE = Criterion(), Criterion(higher_is_better=True)


def steady(base, head, criterion=TIME, rounds=30, metrics=1):
    return decide([base] * rounds, [head] * rounds, criterion, metrics, 30)


@pytest.mark.parametrize(
    ("base", "head", "criterion", "verdict", "rounds"),
    [
        (100, 100, TIME, "pass", 5),
        (100, 114, TIME, "pass", 5),
        (100, 116, TIME, "regression", 5),
        (100, 20, TIME, "pass", 5),
        (100, 200, RATE, "pass", 5),
        (100, 88, RATE, "pass", 5),
        (100, 86, RATE, "regression", 5),
        (100, 106, Criterion(0.05), "regression", 5),
        # A tie with the threshold supports neither verdict, however the logarithms round.
        (100, 115, TIME, "inconclusive", 30),
        (0.020, 0.023, TIME, "inconclusive", 30),
        (115, 100, RATE, "inconclusive", 30),
        (0, 0, TIME, "pass", 5),
        (0, 0, RATE, "pass", 5),
        (0, 3, TIME, "regression", 5),
        (3, 0, TIME, "pass", 5),
        (3, 0, RATE, "regression", 5),
        (1e-300, 1e300, TIME, "regression", 5),
    ],
)
def test_steady_values(base, head, criterion, verdict, rounds):
    assert steady(base, head, criterion)[:2] == (verdict, rounds)


def test_change_is_that_of_the_value_in_either_direction():
    assert steady(100, 66, RATE)[2:] == pytest.approx((-0.34, -0.34, -0.34))
    assert steady(0, 3).change == inf
    assert steady(3, 0).change == -1


@pytest.mark.parametrize("rounds", [1, 2, 3, 4])
@pytest.mark.parametrize("head", [1, 100, 1000])
def test_too_few_rounds_give_an_estimate_and_no_verdict(rounds, head):
    decision = steady(100, head, rounds=rounds)
    assert decision == ("inconclusive", rounds, pytest.approx(head / 100 - 1), None, None)


def test_many_metrics_need_more_evidence_to_flag_but_not_to_pass():
    assert steady(100, 134, metrics=12)[:2] == ("regression", 8)
    assert steady(100, 100, metrics=12)[:2] == ("pass", 5)


def test_a_metric_keeps_its_first_verdict():
    assert decide([1] * 30, [1] * 5 + [9] * 25, TIME, 1, 30)[:2] == ("pass", 5)


def test_a_lone_spike_is_outvoted():
    assert decide([1] * 30, [5] + [1] * 29, TIME, 1, 30)[:2] == ("pass", 12)


def test_pairing_sees_through_drift():
    base = [1.3**step for step in range(30)]
    assert decide(base, [value * 1.2 for value in base], TIME, 1, 30)[:2] == ("regression", 8)


def test_a_cap_takes_the_place_of_the_later_looks():
    assert looks(3) == [3]
    assert looks(10) == [5, 8, 10]
    assert looks(30) == [5, 8, 12, 20, 30]


def test_more_than_five_looks_share_the_same_error_rate():
    assert decide([1] * 8, [1] * 8, TIME, 1, 100)[:2] == ("pass", 8)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0.027, 0.028, 0.04, 9])] * 2), min_size=1, max_size=30)
)
def test_tied_and_zero_values_mirror(pairs):
    base, head = zip(*pairs, strict=True)
    one, other = decide(base, head, TIME, 1, 30), decide(head, base, RATE, 1, 30)
    assert one[:2] == other[:2]
    if one.low is not None:
        assert one.low <= one.change <= one.high
    assert one.verdict != "pass" or one.high < TIME.limit


def judged(*rounds):
    comparison = compare(Samples("a", "b", tuple(Round(*each) for each in rounds)))
    found = {each.name: (each.decision.verdict, each.reason) for each in comparison.metrics}
    return comparison.verdict, found


def test_missing_only_on_head_is_a_regression_even_once():
    whole = ({"a": 1, "b": 1}, {"a": 1, "b": 1})
    assert judged(*[whole] * 5, ({"a": 1, "b": 1}, {"a": 1})) == (
        "regression",
        {"a": ("pass", ""), "b": ("regression", "missing on head in 1 of 6 rounds")},
    )


def test_gaps_on_both_sides_leave_the_whole_rounds():
    rounds = [({"a": 1}, {}), ({}, {"a": 1}), *[({"a": 1}, {"a": 1})] * 4]
    assert judged(*rounds)[0] == "inconclusive"
    assert judged(*rounds, rounds[-1])[1] == {"a": ("pass", "one side lacks it in 2 rounds")}


def test_what_cannot_be_compared_is_never_a_pass():
    assert judged(*[({"a": 1, "low": -2}, {"a": 1, "low": -2, "new": 1})] * 5) == (
        "inconclusive",
        {
            "a": ("pass", ""),
            "low": ("inconclusive", "negative values have no ratio"),
            "new": ("inconclusive", "only head reports it"),
        },
    )
    assert judged() == ("inconclusive", {})

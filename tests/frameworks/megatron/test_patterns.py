import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.frameworks.megatron.patterns import PatternError, layer_list, pipeline_stages


def test_groups_expand_before_single_symbols():
    assert pipeline_stages("E,t*2|(t*2|)*2,mL") == ("Ett", "tt", "tt", "mL")


@pytest.mark.parametrize(
    "text",
    [
        "E((t|)*2)*2L",
        "Et*L",
        "Ex*2L",
        "Et*99999999999999999999L",
        "(t*9999|)*9999",
        "t*" + "9" * 5000,
    ],
)
def test_a_bad_layout_is_refused(text):
    with pytest.raises(PatternError):
        pipeline_stages(text)


@pytest.mark.parametrize(
    "text",
    [
        "[1]*9**9**9",
        "[1]*999999*999999",
        "[1]+1",
        "[1]*[1]",
        "[[1]]",
        "[1][0]",
        "[a]",
        "(" * 999 + "[1]",
        "[1]" + "+[1]" * 20000,
        "[1](1)",
    ],
)
def test_a_bad_layer_list_is_refused(text):
    with pytest.raises(PatternError):
        layer_list(text)


lists = st.recursive(
    st.lists(st.integers(0, 1), max_size=3).map(lambda items: (str(items).replace(" ", ""), items)),
    lambda inner: (
        st.tuples(inner, inner).map(
            lambda pair: (f"({pair[0][0]}+{pair[1][0]})", pair[0][1] + pair[1][1])
        )
        | st.tuples(inner, st.integers(0, 4)).map(
            lambda pair: (f"{pair[0][0]}*{pair[1]}", pair[0][1] * pair[1])
        )
    ),
    max_leaves=6,
)


@given(lists)
def test_a_layer_list_means_what_it_does_in_python(case):
    assert layer_list(case[0]) == case[1]


@settings(max_examples=400)
@given(st.text("EtmL|,()*[]+0129 ", max_size=24))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(PatternError):
        assert set("".join(pipeline_stages(text))) <= set("EtmL")
    with contextlib.suppress(PatternError):
        assert isinstance(layer_list(text), int | list)

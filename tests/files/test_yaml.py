import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import yaml as yaml_io
from specgen.files.yaml import dump_yaml, parse_yaml


@pytest.fixture(params=["C", "Python"])
def parser(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.setattr(yaml_io, "_PARSER", yaml.BaseLoader)


def test_values_keep_their_text_and_place(parser):
    root = parse_yaml("a: 1\nb: [no, 1.10, 010, '7', 1:30, 2026-01-01, 1.5, ~, true]\n", "f").root
    assert root.data == {
        "a": 1,
        "b": ["no", "1.10", "010", "7", "1:30", "2026-01-01", 1.5, None, True],
    }
    assert root.values["b"].items[1].span == Span("f", 2, 9)


def test_merge_keys_and_repeats(parser):
    document = parse_yaml(
        "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b], y: 4}", "f"
    )
    assert document.root.data["c"] == {"x": 1, "y": 4, "z": 2}
    assert [(r.first.data, r.second.data) for r in document.repeats] == [(3, 4)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 5_000, "nests deeper"),
        (BOMB, "expands to more"),
        (CHAIN, "nests deeper"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "expands to more"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a:\n  b:\xa0c\n  d: 1", "no-break space follows"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: 1\n---\nb: 2", "more than one"),
        ("a:\n\tb: 1", "a tab"),
        ("a: \x00", "control character"),
        ("? [a]\n: 1", "plain text"),
        ("<<: 1", "only mappings"),
        ("name: {a}_{b}", "invalid YAML"),
        ('a: "\\U99999999"', "valid|invalid"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_its_cause(parser, text, cause):
    with pytest.raises(SpecgenError, match=cause):
        parse_yaml(text, "f")


plain_data = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(plain_data)
def test_what_is_dumped_reads_back(data):
    assert parse_yaml(dump_yaml([data]), "f").root.data == [data]


PIECES = [
    *"[]{},:-?|>'\"#!%@\\ \n\t",
    "&a ",
    "*a",
    "<<: ",
    "a",
    "1",
    "---",
    ": ",
    "- ",
    "\n  ",
    "\x85",
    "é",
    "!!str ",
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        span = parse_yaml(text, "f").root.span
    except SpecgenError as error:
        span = error.span
    assert span.path == "f"
    assert min(span.line, span.column) >= 1

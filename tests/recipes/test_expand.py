import json
import re
from math import prod

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen import SpecgenError, list_jobs
from specgen.files.yaml import parse_yaml
from specgen.project.settings import Scopes
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.recipes.recipe import expand_recipe
from tests.projects import CONFIG, RECIPE, project
from tests.support import write_tree


def jobs_of(text):
    return expand_recipe(parse_yaml(text, "r.yaml"), Scopes(None, (), {}), {}).jobs


def values(text, *keys):
    return [tuple(job.spec.get(key) for key in keys) for job in jobs_of(text)]


def test_flat_and_nested_rows_mix_at_any_depth():
    text = """
    spec: {a: 0, c: 0}
    products:
      - {test_case: [x, y], a: 1}
      - test_case: z
        a: [2, 3]
        products:
          - products: [{c: [4]}, {a: [9]}]
    """
    assert values(text, "test_case", "a", "c") == [
        ("x", 1, 0),
        ("y", 1, 0),
        ("z", 2, 4),
        ("z", 3, 4),
        ("z", 9, 0),
    ]


def test_excludes_and_values_that_vary_together():
    text = """
    spec: {model: m}
    products:
      - tp: [1, 2, 4]
        size: [{nodes: 1, gpus: 8}, {nodes: 2, gpus: 4}]
        exclude: [{tp: [1, 4], nodes: 2, model: m}]
    """
    assert values(text, "tp", "nodes", "gpus") == [(1, 1, 8), (2, 1, 8), (2, 2, 4), (4, 1, 8)]


def test_cadence_is_an_attribute():
    text = """
    spec: {}
    products:
      - {scope: [mr, nightly]}
      - {cadence: [pr, weekly], products: [{scope: [nightly]}, {scope: [mr], cadence: [pr]}]}
    """
    default = ["pr", "nightly", "mergegroup"]
    assert values(text, "cadence") == [(default,), (["nightly"],), (["pr", "weekly"],), (["pr"],)]


def test_axis_values_stay_as_written():
    text = "spec: {name: 'v{v}'}\nproducts: [{v: [no, 1.10, 1.1, 010]}]"
    assert [job.name for job in jobs_of(text)] == ["vno", "v1.10", "v1.1", "v010"]


names = st.text(min_size=1, max_size=6) | st.sampled_from(
    ["a", "a/b", "a_b", "a.b", "..", "-x", "x" * 300]
)
axes = st.dictionaries(
    st.sampled_from(["test_case", "scope", "tp", "flavour"]),
    st.lists(names, min_size=1, max_size=3, unique=True),
    min_size=1,
)


def recipe(row):
    return yaml.safe_dump({"spec": {"model": "m"}, "products": [row]})


@given(axes, names)
def test_ids_are_unique_safe_and_survive_added_jobs(row, another):
    ids = [job.id for job in jobs_of(recipe(row))]
    assert len(set(ids)) == prod(map(len, row.values()))
    assert all(re.fullmatch(r"\w[\w.-]{0,199}", id, re.ASCII) for id in ids)
    grown = {key: list(dict.fromkeys([another, *each])) for key, each in row.items()}
    assert set(ids) <= {job.id for job in jobs_of(recipe(grown))}


@settings(max_examples=1000)
@given(
    st.lists(
        st.sampled_from([*"{}{}$:!.[]0 \n>", "a", "n", "r", "{a}", "{{", "}}", "03d"]), max_size=10
    ).map("".join)
)
def test_a_template_fills_as_str_format_does_or_is_refused(template):
    known = {"a": "x", "n": 7}
    try:
        filled = fill(template, known)
    except PlaceholderError as error:
        scalar = parse_yaml(json.dumps(template), "f").root
        assert error.diagnostic(scalar, json.dumps(template)).span.line == 1
    else:
        assert filled == template.format(**known)


@pytest.mark.parametrize("template", ["{a.__class__}", "{a[0]}", "{0}", "{}", "{a:{n}}"])
def test_only_plain_names_are_placeholders(template):
    with pytest.raises(PlaceholderError):
        fill(template, {"a": "x", "n": 7})


def test_placeholders_in_every_template(specgen, tmp_path):
    recipes = {
        "r.yaml": """
            spec:
              name: "{test_case}_{tag}"
              build: image-{tag}
              artifacts: {"/data/{tag}": "set/{name}"}
              script_setup: echo {build}
              script: echo ${{HOME}} {name} {assets_dir} {n_repeat} {given}
            products: [{test_case: [t], tag: [new]}]
        """,
        "_build-new.yaml": "type: build\nspec: {name: image-new, source: {image: registry/new}}",
    }
    write_tree(tmp_path, recipes)
    result = specgen(tmp_path, "expand", *recipes, "--set", "given=a=b", "--format", "json").json
    [job] = result["jobs"]
    assert job["script"] == "echo ${HOME} t_new $OUTPUT_PATH 1 a=b"
    assert job["script_setup"] == "echo image-new"
    assert job["spec"]["artifacts"] == {"/data/new": "set/t_new"}
    assert result["builds"] == [
        {"name": "image-new", "recipe": "_build-new.yaml", "image": "registry/new"}
    ]


@pytest.fixture
def suite(tmp_path):
    rows = "      - {environment: [lts], scope: [mr-broken]}\n"
    rows += "  - {test_case: ['u/*.py', u/a.py], scope: mr, model_config: [null]}\n"
    return project(tmp_path, (RECIPE, "nightly]\n", "nightly]\n" + rows))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("", 5),
        ("--scope mr", 3),
        ("--scope L2", 1),
        ("--scope mr,nightly --environment dev", 2),
        ("--scope mr --scope nightly", 4),
        ("--scope mr*", 4),
        ("--test-case u/*.py", 1),
        ("--test-case u/*", 2),
        ("--cadence pr --test-case small", 2),
        ("--job gpt.small.dev.mr.dgx_h100", 1),
    ],
)
def test_selection(specgen, suite, options, count):
    result = specgen(suite, "expand", *options.split(), "--format", "ids")
    assert (result.status, len(result.stdout.split())) == (0, count)


def test_only_expand_takes_disabled_jobs_unasked(specgen, suite):
    def rendered(*options):
        specgen(suite, "render", "--out", "out", "--prune", *options)
        return [path.name for path in (suite / "out").iterdir() if "broken" in path.name]

    assert (
        rendered("--test-case", "small") == rendered("--scope", "mr*", "--test-case", "small") == []
    )
    assert rendered("--scope", "mr-broken") == ["gpt.small.lts.mr-broken.dgx_h100.sh"]


def test_an_empty_selection_fails_and_names_the_nearest_value(specgen, suite):
    result = specgen(suite, "expand", "--scope", "nigthly", "--format", "json")
    assert (result.status, result.json["jobs"]) == (1, [])
    assert "did you mean 'nightly'?" in result.stderr
    assert specgen(suite, "expand", "--scope", "nigthly", "--allow-empty").status == 0


def test_filters_that_exclude_each_other_name_what_would_pass(specgen, tmp_path):
    rows = "[{test_case: a, scope: mr}, {test_case: b, scope: [nightly, weekly]}]"
    write_tree(tmp_path, {"r.yaml": f"spec: {{script: ls}}\nproducts: {rows}\n"})
    result = specgen(tmp_path, "expand", "r.yaml", "--scope", "mr", "--test-case", "b")
    assert result.status == 1
    assert "those that pass the others have the scope nightly, weekly" in result.stderr


def test_formats_agree(specgen, tmp_path):
    root = project(tmp_path)
    as_json = specgen(root, "expand", "--format", "json").json
    assert yaml.safe_load(specgen(root, "expand", "--format", "yaml").stdout) == as_json
    assert specgen(root, "expand", "--format", "names").stdout == "small\nsmall\n"
    assert specgen(root, "expand").stdout.endswith("2 jobs, 32 GPUs, at most 16.0 GPU-hours\n")
    assert list_jobs(root / "test_cases") == as_json["jobs"]
    assert len(list_jobs(root, scope="mr")) == 1
    with pytest.raises(SpecgenError, match="did you mean 'mr'"):
        list_jobs(root, scope="mrr")
    with pytest.raises(SpecgenError):
        list_jobs(tmp_path.parent)


def test_a_sweep_overrides_arguments_and_drops_what_megatron_refuses(specgen, tmp_path):
    sweep = """scope: [mr]
        ep: [4, 8]
        fused: [true, false]
        args:
          --expert-model-parallel-size: "{ep}"
          --moe-grouped-gemm: "{fused}"
          --train-iters: null
        drop_invalid: true"""
    root = project(
        tmp_path, (RECIPE, "scope: [mr, nightly]", sweep), (CONFIG, "size: 4", "size: 1")
    )
    result = specgen(root, "expand", "--format", "json").json
    fused, plain = (job["script"] for job in result["jobs"])
    assert "--expert-model-parallel-size 4" in plain
    assert "--train-iters" not in plain
    assert fused == plain.replace("\n", " --moe-grouped-gemm\n")
    assert [each["rule"] for each in result["dropped"]] == ["expert-world-size"] * 2


def test_a_faulty_placeholder_stops_only_its_own_jobs(specgen, tmp_path):
    other = (
        "test_cases/recipes/b.yaml",
        "spec: {script: 'cd ${HOME}'}\nproducts: [{scope: [nightly]}]",
    )
    root = project(tmp_path, other)
    assert specgen(root, "expand", "--scope", "mr").status == 0
    result = specgen(root, "expand", "--scope", "nightly")
    assert result.status == 2
    assert "b.yaml:1:21: error[undoubled-brace]" in result.stderr


def test_a_row_can_say_that_its_jobs_have_no_config_and_no_golden(specgen, tmp_path):
    spec = "spec: {model: m, model_config: absent.yaml, golden: absent.json, script: ls}\n"
    rows = "products: [{test_case: a, model_config: null, golden: null}]"
    write_tree(tmp_path, {"specgen.yaml": "{}", "test_cases/recipes/r.yaml": spec + rows})
    assert specgen(tmp_path, "validate", "--strict").status == 0
    assert specgen(tmp_path, "expand", "--format=ids").stdout == "m.a\n"

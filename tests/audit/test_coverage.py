"""What audit, --flag and diff say about flags, and about jobs that test little."""

import random
from itertools import combinations_with_replacement

import pytest

from specgen import list_jobs
from tests.frameworks.megatron.toy_megatron import ARGUMENTS, SOURCE
from tests.projects import CONFIG, FILES, RECIPE, project
from tests.support import commit_all, write_tree
from tests.validate.test_suite_rules import CHECKOUT, UP_CONFIG, UP_RECIPE

SPEC = FILES[RECIPE].partition("products:\n")[0] + "products:\n"
NEW_GROUP = """\
    extras = parser.add_argument_group(title="extras")
    extras.add_argument("--fast", "--quick", action="store_true")
    extras.add_argument("--lost", action="store_true")
    extras.add_argument("--orphaned", action="store_true")
    extras.add_argument("--never", action="store_true")
    extras.add_argument("--kind", choices=["a", "b", "c"], default="a")
    return parser
"""


def case(name, *lines, variable=None):
    text = FILES[CONFIG] + "".join(f"  {line}\n" for line in lines)
    if variable:
        text = text.replace("ENV_VARS:", f"ENV_VARS:\n  {variable}")
    return CONFIG.replace("small", name), text


@pytest.fixture
def root(tmp_path):
    rows = """\
  - {test_case: [small, fast], scope: [mr], environment: [dev]}
  - {test_case: [short], scope: [mr], environment: [dev], allow_failure: true}
  ##########
  # Banner #
  ##########
  - test_case: [lost]
    products:
      # - scope: [nightly]
      - scope: [mr-broken]  # hangs, see #12
        environment: [dev]
"""
    edits = [
        (RECIPE, SPEC + rows),
        (ARGUMENTS, "    return parser\n", NEW_GROUP),
        case("fast", "--quick: true", "--kind: b"),
        case("short", "--fast: true", "--kind: c", variable="SKIP_PYTEST: 1"),
        case("lost", "--lost: true"),
        case("orphan", "--orphaned: true"),
    ]
    commit_all(project(tmp_path, *edits, files=FILES | SOURCE))
    return tmp_path


def cases(entries):
    return [each["id"].split(".")[1] for each in entries]


def test_each_flag_and_choice_is_counted_by_how_its_jobs_are_judged(specgen, root):
    found = specgen(root, "audit", "--format", "json").json
    extras = found["flag_groups"]["extras"]
    assert {
        name: (*found["flags"][name].values(), found["flag_states"][name]) for name in extras
    } == {
        "--fast": (1, 1, 0, "compared"),
        "--lost": (0, 0, 1, "lost"),
        "--orphaned": (0, 0, 0, "lost"),
        "--never": (0, 0, 0, "nowhere"),
        "--kind": (1, 1, 0, "compared"),
    }
    assert found["choices"]["--kind"] == {
        "b": {"compared": 1, "uncompared": 0, "disabled": 0},
        "c": {"compared": 0, "uncompared": 1, "disabled": 0},
    }
    assert cases(found["compares_nothing"]) == cases(found["allowed_to_fail"]) == ["short"]
    assert found["compares_nothing"][0]["reason"] == "its config sets SKIP_PYTEST"
    assert [each["comment"] for each in found["disabled"]] == ["hangs, see #12"]


def test_text_is_an_overview_and_the_other_formats_have_the_details(specgen, root):
    text = specgen(root, "audit").stdout
    assert "--show compares-nothing" in text
    assert "SKIP_PYTEST" not in text
    lines = specgen(root, "audit", "--show", "flags").stdout.splitlines()
    assert lines[1] == "  extras: 2 of 5 compared, 2 without their tests"
    assert [line.split()[0] for line in lines[3:5]] == ["--lost", "--orphaned"]
    project(root, (RECIPE, (root / RECIPE).read_text().replace("hangs", "<b>")), files={})
    for name in ("html", "markdown"):
        page = specgen(root, "audit", "--format", name).stdout
        assert ("&lt;b&gt;" in page, "<b>" in page, "--orphaned" in page) == (True, False, True)


def test_a_selection_includes_its_disabled_form_and_no_config_without_a_job(specgen, root):
    found = specgen(root, "audit", "--scope", "mr", "--test-case", "lost,fast", "--format", "json")
    states = found.json["flag_states"]
    assert (states["--lost"], states["--orphaned"], found.stderr) == ("lost", "nowhere", "")
    assert found.json["compares_nothing"] == []
    assert specgen(root, "audit", "--scope", "weekly").status == 1


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("kind", ["fast", "short"]),
        ("--kind=b", ["fast"]),
        ("quick,lost", ["fast", "lost"]),
        ("fast=true", ["short"]),
        ("ki*", ["fast", "short"]),
        ("num_layers=8", ["small", "fast", "short", "lost"]),
    ],
)
def test_jobs_are_selected_by_flag(root, flag, expected):
    assert cases(list_jobs(root, flag=flag)) == expected


def test_commands_take_the_flag_and_name_a_misspelling(specgen, root):
    assert cases(specgen(root, "plan", "--flag", "kind=c", "--format", "json").json["jobs"]) == [
        "short"
    ]
    assert specgen(root, "enable", "--flag", "kind", "--dry-run").status == 1
    assert specgen(root, "enable", "--flag", "lost", "--scope", "mr").stdout.startswith("gpt.lost.")
    result = specgen(root, "expand", "--flag", "--quik")
    assert (result.status, "did you mean 'quick'?" in result.stderr) == (1, True)


def test_flags_in_a_script_count_too(tmp_path):
    script = "python train.py --lr {lr} optim.eps=1e-8 --sizes 1 2"
    recipe = f"spec: {{gpus: 1, script: '{script}'}}\nproducts: [{{test_case: t, lr: [1, 2]}}]"
    root = write_tree(tmp_path, {"specgen.yaml": "", RECIPE: recipe})
    counts = [len(list_jobs(root, flag=each)) for each in ("lr=2", "optim.eps=1e-8", "sizes=2")]
    assert counts == [1, 2, 2]


@pytest.mark.parametrize("seed", range(4))
def test_the_redundant_jobs_can_go_together_and_no_other_can(specgen, tmp_path, seed):
    rng = random.Random(seed)
    values = {f"t{n}": {f: rng.choice([None, 1, 2][: 2 + n % 2]) for f in "abc"} for n in range(14)}
    edits = [
        case(name, *(f"--{f}: {v}" for f, v in own.items() if v)) for name, own in values.items()
    ]
    project(tmp_path, (RECIPE, f"{SPEC}  - {{test_case: [{', '.join(values)}]}}"), *edits)
    gone = cases(specgen(tmp_path, "audit", "--format", "json").json["redundant"])

    def pairs(names):
        return {p for name in names for p in combinations_with_replacement(values[name].items(), 2)}

    kept = values.keys() - set(gone)
    assert gone
    assert pairs(kept) == pairs(values)
    assert all(pairs(kept - {name}) != pairs(values) for name in kept)


def test_a_copy_for_another_size_is_not_called_identical(specgen, tmp_path):
    for nodes, count in ((1, 0), (2, 1)):
        rows = f"  - {{test_case: small}}\n  - {{test_case: copy, nodes: {nodes}}}"
        project(tmp_path, (RECIPE, SPEC + rows), case("copy"))
        assert len(specgen(tmp_path, "audit", "--format", "json").json["identical"]) == count


def untested(specgen, root):
    found = specgen(root, "diff", "HEAD", "--format", "json").json
    return {each["flag"]: each["reason"] for each in found["untested_flags"]}


def test_diff_names_a_flag_that_loses_its_last_test(specgen, root):
    project(root, case("fast", "--fast: true", "--kind: b"), files={})
    assert untested(specgen, root) == {}  # It is only spelled in another way.
    project(root, case("fast", "--quick: true"), files={})
    assert untested(specgen, root) == {"--kind": "the jobs that still pass it compare nothing"}
    project(root, case("short", variable="SKIP_PYTEST: 1"), files={})
    assert untested(specgen, root) == {"--kind": "no job that runs passes it any more"}
    assert "1 flag without a test" in specgen(root, "diff", "HEAD").stdout
    source = root / ARGUMENTS
    source.write_text(source.read_text().replace('"--kind"', '"--sort"'))
    assert untested(specgen, root) == {"--sort": "it is new in the trainer, and no job passes it"}
    project(root, case("fast", "--quick: true", "--sort: b"), files={})
    assert untested(specgen, root) == {}


def test_a_test_that_megatrons_parser_drops_does_not_count_as_running(specgen, tmp_path):
    def diff(names, *edits):
        config = UP_CONFIG.replace("small", "b"), CHECKOUT[UP_CONFIG]
        project(tmp_path, (UP_RECIPE, "[small]", names), config, *edits, files=CHECKOUT)
        found = specgen(tmp_path, "diff", "HEAD", "--scope", "mr", "--format", "json").json
        return [cases(found[key]) for key in ("started", "stopped", "never_run")]

    commit_all(project(tmp_path, files=CHECKOUT))
    assert diff("[b, small]") == [["b"], ["small"], []]
    assert diff("[small, b]") == [[], [], ["b"]]
    idle = specgen(tmp_path, "audit", "--format", "json").json["run_nowhere"]
    assert [(each["name"], "parser drops" in each["reason"]) for each in idle] == [("gpt/b", True)]
    switched_off = ("specgen.yaml", "rules: {dropped-test-case: 'off'}")
    assert diff("[small, b]", switched_off) == [["b"], [], []]


def test_the_choices_of_an_enum_are_counted_and_offered_to_editors(specgen, root):
    choices = specgen(root, "audit", "--format", "json").json["choices"]["--backend"]
    block = specgen(root, "schema").json["definitions"]["training"]["properties"]["MODEL_ARGS"]
    assert list(choices) == block["properties"]["--backend"]["examples"] == ["flash", "fused"]

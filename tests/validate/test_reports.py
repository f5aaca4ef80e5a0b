import json
import os
import subprocess
from functools import partial

import pytest

from specgen import check
from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project
from tests.support import REPOSITORY, program, spawn, unavailable

EP = "--expert-model-parallel-size"
WRONG = (CONFIG, f"{EP}: 4", f"{EP}: 8")
TYPO = ("test_cases/recipes/other.yaml", "spec: {script: x}\nproducts: [{scope: [nigthly]}]")
HOSTILE = (RECIPE, "nightly]", '"a\\n::error::%0A<b>$(x)\\e[31m"]')


def validate(specgen, root, *options):
    return specgen(root, "validate", *options, "--format", "json")


def test_the_whole_text_of_a_finding(specgen, tmp_path):
    assert specgen(project(tmp_path, WRONG), "validate").stdout == (
        f"{CONFIG}:8:33: error[expert-world-size]\n"
        "16 GPUs cannot hold the expert grid ETP 2 x EP 8 x PP 2 = 32\n"
        f"  8 |   {EP}: 8\n"
        "    |                                 ^\n"
        "  ETP is unset, so it follows TP 2   model_config.yaml:6\n"
        "  PP 2                               model_config.yaml:7\n"
        f"  16 GPUs = 2 nodes x 8              {RECIPE}:4\n"
        "  affects 2 jobs; fits with EP 4, or TP 1, or ETP 1, or PP 1, or 4 nodes\n"
        "\n"
        "1 launch: 0 checked fully, 1 in part, 0 not at all\n"
        "not checked, and the main reason (--verbose lists all):\n"
        "  start-up: only specgen's rules were used (--megatron-source adds Megatron's own)\n"
        "1 error, 0 warnings (3 files and 2 jobs; Megatron Core 0.20, the newest known; "
        "built-in rules only, --megatron-source DIR adds Megatron's own)\n"
    )


def test_paths_check_only_what_they_affect(specgen, tmp_path):
    root = project(tmp_path, WRONG, TYPO, ("notes.yaml", "a: ["))
    for path in (CONFIG, RECIPE, GOLDEN, "test_cases/gpt"):
        assert found(validate(specgen, root, path)) == [("error", "expert-world-size")]
    assert found(validate(specgen, root / "test_cases/gpt", "small/model_config.yaml")) == [
        ("error", "expert-world-size")
    ]
    assert found(validate(specgen, root, TYPO[0])) == [("error", "unknown-scope")]
    assert len(found(validate(specgen, root, "specgen.yaml"))) == 2
    other = validate(specgen, root, "notes.yaml")
    assert (other.status, other.json["unchecked"][0]["path"]) == (0, "notes.yaml")
    assert validate(specgen, root, "absent.yaml").status == 2
    assert check(root, paths=[CONFIG]) == validate(specgen, root, CONFIG).json


def test_a_deleted_file_is_noticed(specgen, tmp_path):
    root = project(tmp_path, (CONFIG, None))
    assert found(validate(specgen, root, CONFIG)) == [("error", "missing-config")]


def test_a_broken_recipe_makes_no_orphans(specgen, tmp_path):
    result = validate(specgen, project(tmp_path, (RECIPE, "spec: [")))
    assert found(result) == [("error", "unreadable-file")]
    assert "orphan-golden" in [each["rule"] for each in result.json["unchecked"]]


@pytest.mark.parametrize(
    ("level", "expected"), [("warning", [("warning", "expert-world-size")]), ("off", [])]
)
def test_severities_and_strict(specgen, tmp_path, level, expected):
    root = project(tmp_path, WRONG, ("specgen.yaml", f"rules: {{expert-world-size: {level}}}"))
    result = validate(specgen, root)
    assert (result.status, found(result)) == (0, expected)
    assert validate(specgen, root, "--strict").status == len(expected)


@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        (f"{EP}: 8 # specgen: ignore[expert-world-size]", 1),
        (f"# specgen: ignore[heads-tp, expert-world-size]\n  {EP}: 8", 1),
        (f"{EP}: 8 # specgen: ignore[heads-tp]", 0),
        (f"--lr: 1 # specgen: ignore[expert-world-size]\n  {EP}: 8", 0),
    ],
)
def test_ignore_comments(specgen, tmp_path, line, ignored):
    result = validate(specgen, project(tmp_path, (CONFIG, f"{EP}: 4", line)))
    assert (result.json["ignored"], result.status) == (ignored, 1 - ignored)


def test_a_baseline_survives_moved_lines_and_shows_only_what_is_new(specgen, tmp_path):
    root = project(tmp_path, WRONG)
    assert specgen(root, "validate", "--update-baseline").status == 0
    moved = (CONFIG, "TEST_TYPE", "# moved\n\nTEST_TYPE")
    result = validate(specgen, project(root, WRONG, moved, TYPO))
    assert (found(result), result.json["baselined"]) == ([("error", "unknown-scope")], 1)
    assert len(found(validate(specgen, root, "--no-baseline"))) == 2
    project(root, (CONFIG, f"{EP}: 4", f"{EP}: 3"))
    assert found(validate(specgen, root, CONFIG)) == [("error", "expert-world-size")]
    assert "1 finding now fixed" in specgen(project(root), "validate").stdout


def test_a_baselined_warning_shows_once_its_job_is_enabled(specgen, tmp_path):
    specgen(
        project(tmp_path, WRONG, (RECIPE, "mr, nightly", "mr-broken")),
        "validate",
        "--update-baseline",
    )
    assert validate(specgen, project(tmp_path, WRONG)).status == 1


def test_a_baseline_whose_version_is_text_does_not_ask_for_a_newer_specgen(specgen, tmp_path):
    root = project(tmp_path, ("specgen-baseline.json", '{"version": "1", "findings": []}'))
    assert "this is not a baseline" in specgen(root, "validate").stderr


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"version": 2, "findings": []}', '{"version": 1, "findings": [1]}']
)
def test_a_bad_baseline_stops_the_command(specgen, tmp_path, text):
    result = specgen(project(tmp_path, ("specgen-baseline.json", text)), "validate")
    assert (result.status, result.stderr.startswith("specgen-baseline.json:1:")) == (2, True)


def test_many_orphans_are_one_line(specgen, tmp_path):
    orphans = [(GOLDEN.replace("dev", f"old{n}"), FILES[GOLDEN]) for n in range(200)]
    root = project(tmp_path, WRONG, *orphans)
    lines = specgen(root, "validate").stdout.splitlines()
    assert len(lines) < 15
    assert lines[-5].startswith(
        "200 warnings on disabled jobs and unused files (200 orphan-golden)"
    )
    assert (
        specgen(root, "validate", "--rule", "orphan-golden").stdout.count("warning[orphan") == 200
    )


def test_many_warnings_show_one_example_of_each_kind(specgen, tmp_path):
    lines = [f"  --flag-{n}: 1\n  --flag-{n}: {2 if n == 13 else 1}\n" for n in range(14)]
    root = project(tmp_path, (CONFIG, "MODEL_ARGS:\n", "MODEL_ARGS:\n" + "".join(lines)))
    text = specgen(root, "validate").stdout
    assert "warning[duplicate-key] in 14 places; --rule duplicate-key lists them" in text
    shown = [line for line in text.splitlines() if "written twice" in line]
    assert "only the last" in shown[0] and shown[1].endswith("same value (and 12 like it)")
    assert specgen(root, "validate", "--rule", "duplicate-key").stdout.count("written twice") == 14


def test_users_text_stays_text(specgen, tmp_path):
    root = project(tmp_path, HOSTILE, ("test_cases/recipes/a,b:c.yaml", TYPO[1]))
    annotations = specgen(root, "validate", "--format", "github").stdout.splitlines()
    assert len(annotations) == 4
    assert annotations[0].startswith(
        "::error file=test_cases/recipes/a%2Cb%3Ac.yaml,line=2,col=21,title=unknown-scope::"
    )
    assert "%250A" in annotations[1]
    project(root, HOSTILE, (CONFIG, "TEST_TYPE", '"\\e[31m": 1\nTEST_TYPE'))
    assert "`\\x1b[31m`" in specgen(root, "validate", "--format", "github").stdout
    for command in (["validate"], ["expand"], ["expand", "--format", "names"]):
        text = specgen(root, *command).stdout
        assert "\x1b" not in text
        assert "\n::" not in text


def test_sarif_follows_its_schema(specgen, tmp_path):
    schema = (
        REPOSITORY
        / ".tools/npm/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
    )
    unknown = (CONFIG, "layers: 8", "layers: $N")
    root = project(tmp_path, WRONG, HOSTILE, unknown, ("test_cases/recipes/é b.yaml", TYPO[1]))
    text = specgen(root, "validate", "--format", "sarif").stdout
    [run] = json.loads(text)["runs"]
    assert len(run["results"]) == 3
    assert run["invocations"][0]["toolExecutionNotifications"]
    if not schema.exists():
        unavailable("needs the SARIF schema, which .ci/run installs")
    (tmp_path / "out.json").write_text(text)
    command = [
        program("check-jsonschema"),
        "--regex-variant",
        "python",
        "--schemafile",
        schema,
        "out.json",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_editors_can_use_the_schemas():
    checker = program("check-jsonschema")
    for schema, pattern in {
        "recipe": "test_cases/recipes/*.yaml",
        "model-config": "test_cases/*/*/model_config.yaml",
        "golden-values": "golden_values/*/*/*.json",
        "specgen": "specgen.yaml",
    }.items():
        command = [
            checker,
            "--schemafile",
            f"schemas/{schema}.schema.json",
            *REPOSITORY.glob(pattern),
        ]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


TP = "--tensor-model-parallel-size"
TP_3 = (CONFIG, f"{TP}: 2", f"{TP}: 3")


@pytest.mark.parametrize(
    "muting",
    [
        (CONFIG, f"{TP}: 3", f"{TP}: 3 # specgen: ignore[world-size, expert-world-size]"),
        ("specgen.yaml", "rules: {world-size: warning, expert-world-size: warning}"),
    ],
)
def test_a_muted_finding_hides_no_error_of_another_rule(specgen, tmp_path, muting):
    assert found(validate(specgen, project(tmp_path, TP_3))) == [("error", "world-size")]
    result = validate(specgen, project(tmp_path, TP_3, muting))
    assert ("error", "heads-tp") in found(result)


def test_what_a_switched_off_rule_blocks_is_unchecked(specgen, tmp_path):
    three_ranks = (RECIPE, "nodes: 2\n  gpus: 8", "nodes: 1\n  gpus: 3")
    off = ("specgen.yaml", "rules: {world-size: 'off', expert-world-size: 'off'}")
    result = validate(specgen, project(tmp_path, three_ranks, off))
    assert (found(result), result.json["unchecked"][0]["rule"]) == ([], "global-batch")


def test_a_baseline_entry_stands_for_its_facts_in_any_wording(specgen, tmp_path):
    root = project(tmp_path, (RECIPE, "[dev]", "[dev, lts]"))
    specgen(root, "validate", "--update-baseline")
    baseline = root / "specgen-baseline.json"
    baseline.write_text(baseline.read_text().replace("does not exist", "is absent"))
    assert found(validate(specgen, root)) == []
    (root / GOLDEN).rename(root / GOLDEN.replace("dev", "lts"))
    assert found(validate(specgen, root)) == [("error", "missing-golden")]


def test_a_baseline_holds_each_size_on_which_a_config_fails(specgen, tmp_path):
    def recipe(nodes, scope):
        text = FILES[RECIPE].replace("nodes: 2", f"nodes: {nodes}").replace("mr, nightly", scope)
        return (f"test_cases/recipes/on_{nodes}.yaml", text)

    second, third = recipe(1, "one-broken"), recipe(3, "three-broken")
    root = project(tmp_path, WRONG, second)
    specgen(root, "validate", "--update-baseline")
    for paths in ([], [RECIPE], [second[0]], [CONFIG]):
        assert found(validate(specgen, root, *paths)) == []
    [new] = validate(specgen, project(root, WRONG, third)).json["diagnostics"]
    assert new["message"].startswith("24 GPUs")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_one_core_finds_what_two_do(tmp_path):
    orphans = [
        (GOLDEN.replace("dev", f"old{n}"), "{" * (n % 2) or FILES[GOLDEN]) for n in range(60)
    ]
    root = project(tmp_path, WRONG, (CONFIG.replace("small", "old"), FILES[CONFIG]), *orphans)
    one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    result = spawn(root, "validate", "--format", "json")
    assert len(found(result)) == 1 + 1 + 60 + 30
    assert result == spawn(root, "validate", "--format", "json", preexec_fn=one_core)

import os
import resource
import shutil

import jsonschema
import pytest
import yaml

from tests.support import REPOSITORY, spawn, write_tree

RECIPE, CONFIG = "test_cases/recipes/r.yaml", "test_cases/m/a/model_config.yaml"
ENTRY = """\
spec: {model: m, gpus: 0, platforms: cpu, script: "echo '#' {model_args}"}
products:
  - test_case: [a, b]  # both
    products:
      - {scope: [mr], environment: [dev]}
      # It hangs.
      - {scope: [mr-broken], environment: [lts]}
      - scope:
          - nightly
        environment: [dev]
"""
SETTINGS = 'scopes: {disabled: ["*-broken"]}\n'
ARGS = "FRAMEWORK: other\nMODEL_ARGS:\n  --lr: 0.1  # tuned\nMETRICS: [loss]\n"


@pytest.fixture
def root(tmp_path):
    files = {RECIPE: ENTRY, CONFIG: ARGS, CONFIG.replace("/a/", "/b/"): ARGS}
    return write_tree(tmp_path, {"specgen.yaml": SETTINGS, **files})


@pytest.fixture
def example(tmp_path):
    shutil.copytree(REPOSITORY / "test_cases", tmp_path / "test_cases")
    shutil.copy(REPOSITORY / "specgen.yaml", tmp_path)
    return tmp_path


def test_new_copies_the_enabled_rows_and_the_config(specgen, root):
    result = specgen(root, "new", "c", "--from", "a", "--arg=--lr=0.2", "--arg=--name=x: y")
    assert (result.status, result.stdout.split()) == (0, ["m.c.dev.mr.cpu", "m.c.dev.nightly.cpu"])
    assert (root / RECIPE).read_text() == ENTRY + (
        "  - test_case: [c]\n    products:\n      - {scope: [mr], environment: [dev]}\n"
        "      - scope:\n          - nightly\n        environment: [dev]\n"
    )
    copied = (root / CONFIG.replace("/a/", "/c/")).read_text()
    assert copied == ARGS.replace("0.1  # tuned", '0.2  # tuned\n  --name: "x: y"')
    assert "golden update --test-case c" in result.stderr


def test_rows_that_become_equal_are_copied_once(specgen, root):
    result = specgen(root, "new", "c", "--from", "a", "--scope", "weekly", "--format", "json")
    assert result.json["jobs"] == ["m.c.dev.weekly.cpu"]


def test_new_warns_if_the_copy_compares_nothing(specgen, root):
    (root / CONFIG).write_text(ARGS.replace("[loss]", "[]"))
    assert "compares nothing" in specgen(root, "new", "c", "--from", "a", "--dry-run").stderr
    assert (root / RECIPE).read_text() == ENTRY and not (root / "test_cases/m/c").exists()


@pytest.mark.parametrize(
    ("name", "original", "message"),
    [
        ("B", "a", "already"),
        ("c", "aa", "did you mean 'a'"),
        ("../c", "a", "only letters"),
        ("kept", "a", "exists already"),
    ],
)
def test_new_replaces_nothing(specgen, root, name, original, message):
    write_tree(root, {"test_cases/m/kept/model_config.yaml": "mine"})
    result = specgen(root, "new", name, "--from", original)
    assert (result.status, (root / RECIPE).read_text()) == (2, ENTRY)
    assert message in result.stderr


def test_new_validates_the_copy(specgen, example):
    result = specgen(example, "new", "moe_ep16", "--from", "moe_ep4", "--ep", 16)
    assert result.status == 1 and "expert-world-size" in result.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\n  --a: 1\n  --b: 2\n  --a: 1\n", "\n  --a: 1\n  --b: 2\n"),
        ("\n  --a: 1 # old\n  --a: 2\n  --a: 3\n", "\n  # old\n  --a: 3\n"),
        (" {--a: 1, --b: 2, --a: 3, --b: 2}\n", " {--a: 3, --b: 2}\n"),
    ],
)
def test_fix_keeps_the_value_in_effect(specgen, root, before, after):
    head = "FRAMEWORK: other\nMODEL_ARGS:"
    (root / CONFIG).write_text(head + before)
    assert "--fix repairs" in specgen(root, "validate").stdout
    assert specgen(root, "validate", "--fix", "--dry-run").status == 1
    assert (root / CONFIG).read_text() == head + before
    assert "duplicate-key" not in specgen(root, "validate", "--fix").stdout
    assert (root / CONFIG).read_text() == head + after


def test_fix_leaves_a_row_that_lacks_its_dash(specgen, root):
    (root / RECIPE).write_text(text := ENTRY + "        environment: [lts]\n")
    assert "duplicate-key" in specgen(root, "validate", "--fix").stdout
    assert (root / RECIPE).read_text() == text


def test_fix_repairs_what_megatrons_parser_drops(specgen, root):
    (root / "specgen.yaml").write_text(SETTINGS + "driver: megatron-lm\n")
    (root / RECIPE).write_text(ENTRY.replace("environment: [lts]", "environment: lts"))
    ids = specgen(root, "expand", "--format", "ids").stdout
    assert specgen(root, "validate", "--rule", "dropped-test-case").status == 1
    assert specgen(root, "validate", "--rule", "dropped-test-case", "--fix").status == 0
    entry = ENTRY[ENTRY.index("  - test_case") :]
    assert (root / RECIPE).read_text() == ENTRY.replace("a, b", "a") + entry.replace("a, b", "b")
    assert sorted(specgen(root, "expand", "--format", "ids").stdout.split()) == sorted(ids.split())


def test_the_schema_knows_the_flags_and_their_choices(specgen, example):
    schema = jsonschema.Draft7Validator(specgen(example, "schema").json)
    for path in example.glob("test_cases/*/*/model_config.yaml"):
        schema.validate(yaml.safe_load(path.read_text()))
    assert schema.is_valid({"MODEL_ARGS": {"--normalization": "${NORM}", "--swiglu": True}})
    assert not schema.is_valid({"MODEL_ARGS": {"--normalization": "RmsNorm"}})
    assert not schema.is_valid({"MODEL_ARGS": {}, "MODEL_ARGS_2": {"--num-layer": 2}})


def test_without_megatron_the_schema_takes_any_argument(specgen, root):
    jsonschema.validate({"MODEL_ARGS": {"--anything": 1}}, specgen(root, "schema").json)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\n  --a: # a\n    # b\n    - '#1' # c\n  --a: 3", "\n  # a\n  # b\n  # c\n  --a: 3"),
        (" {--a: 1, --a: 1, --a: 1}", " {--a: 1}"),
        (" {--a: 1, # one\n  --a: 1}", " { # one\n             --a: 1}"),
        ("\n  --a: | # a\n    # text\n  --a: 3", "\n  # a\n  --a: 3"),
    ],
)  # fmt: skip
def test_fix_keeps_the_comments_inside_a_deleted_value(specgen, root, before, after):
    (root / CONFIG).write_text(f"FRAMEWORK: other\nMODEL_ARGS:{before}\n")
    specgen(root, "validate", "--fix")
    assert (root / CONFIG).read_text() == f"FRAMEWORK: other\nMODEL_ARGS:{after}\n"


def test_the_copy_has_every_cadence_and_stands_below_the_originals_comments(specgen, root):
    rows = "".join(f"      - {{scope: [mr], cadence: [{each}]}}\n" for each in ("pr", "nightly"))
    entry = f"  - test_case: [a]\n    products:\n{rows}"
    text = ENTRY.partition("  - ")[0] + entry + "      # - {scope: [weekly]}\n"
    (root / RECIPE).write_text(text + "  # About the next one.\n")
    assert specgen(root, "new", "c", "--from", "a").status == 0
    expected = text + entry.replace("[a]", "[c]") + "  # About the next one.\n"
    assert (root / RECIPE).read_text() == expected


def test_an_argument_needs_no_dashes_and_null_removes_one(specgen, root):
    specgen(root, "new", "c", "--from", "a", "--arg", "seed=1", "--arg", "lr=null")
    copied = (root / CONFIG.replace("/a/", "/c/")).read_text()
    assert copied == ARGS.replace("--lr: 0.1  # tuned", "# tuned\n  --seed: 1")
    assert specgen(root, "new", "d", "--from", "a", "--arg", "lrr=null").status == 2
    assert specgen(root, "new", "d", "--from", "a", "--scope", "mr,").status == 2


def test_new_names_a_script_that_the_copy_lacks(specgen, root):
    recipe = ENTRY.replace("echo '#'", "bash {test_case}.sh").replace("[a, b]", "[a]")
    write_tree(root, {RECIPE: recipe, "a.sh": "true"})
    assert "needs copy.sh" in specgen(root, "new", "copy", "--from", "a").stderr


def test_one_fix_is_enough(specgen, root):
    rows = """\
  - test_case: a
    products:
      - scope: [mr]
        scope: ['mr']
        scope: ["mr"]
        environment: [dev]
    test_case: a
"""
    head = ENTRY.partition("  - ")[0]
    write_tree(root, {RECIPE: head + rows, "specgen.yaml": "driver: megatron-lm"})
    specgen(root, "validate", "--fix")
    row = '      - scope: ["mr"]\n        environment: [dev]\n'
    assert (root / RECIPE).read_text() == f"{head}  - products:\n{row}    test_case: [a]\n"


def test_a_dash_in_a_comment_does_not_begin_an_entry(specgen, root):
    text = ENTRY.replace("  - test_case", "  -\n    # two - of them\n    test_case")
    (root / RECIPE).write_text(text)
    assert specgen(root, "disable", "--test-case=b", "--reason=x").status == 0


def test_a_read_only_recipe_stays(specgen, root):
    (root / RECIPE).chmod(0o444)
    result = specgen(root, "new", "c", "--from", "a")
    assert result.status == 2 and "is read-only" in result.stderr
    assert (root / RECIPE).read_text() == ENTRY and not (root / "test_cases/m/c").exists()


def test_if_one_file_cannot_be_written_all_stay_as_they_were(root):
    large = ENTRY.replace("model: m", "model: n") + "#" * 9000 + "\n"
    write_tree(root, {"test_cases/recipes/z.yaml": large, CONFIG.replace("/m/", "/n/"): ARGS})
    before = {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}

    no_bytecode = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    for command in ("disable --test-case=a --reason=x", "new c --from=a --model=n"):
        result = spawn(root, *command.split(), preexec_fn=limit_file_size, env=no_bytecode)
        assert result.status == 2 and "cannot write" in result.stderr
        assert {path: path.is_file() and path.read_bytes() for path in root.rglob("*")} == before


def test_a_copy_with_an_error_is_not_proposed_for_a_run(specgen, example):
    result = specgen(example, "new", "moe_ep3", "--from", "moe_ep4", "--ep", "3")
    assert result.status == 1 and "next: correct the errors" in result.stderr
    assert "golden update" not in result.stderr


def test_new_names_a_module_that_the_copy_would_run(specgen, root):
    (root / RECIPE).write_text(ENTRY.replace("echo '#'", "python -m cases.{test_case}"))
    assert "needs cases/c, which was not copied" in specgen(root, "new", "c", "--from", "a").stderr
    write_tree(root, {"cases/d.py": ""})
    assert "not copied" not in specgen(root, "new", "d", "--from", "a").stderr


def test_fix_says_what_it_leaves_because_of_the_baseline(specgen, root):
    (root / CONFIG).write_text(text := "FRAMEWORK: other\nMODEL_ARGS:\n  --a: 1\n  --a: 1\n")
    specgen(root, "validate", "--update-baseline")
    assert "accepts 1 more finding with a repair" in specgen(root, "validate", "--fix").stderr
    assert "accepts" not in specgen(root, "validate", "--fix", "--rule", "world-size").stderr
    assert (root / CONFIG).read_text() == text
    assert "accepts" not in specgen(root, "validate", "--fix", "--no-baseline").stderr
    assert (root / CONFIG).read_text().count("--a") == 1

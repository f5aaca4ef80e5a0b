"""Files as people really save them read like clean ones, or name the cause."""

import codecs

import pytest

from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project

WRONG = (CONFIG, "--expert-model-parallel-size: 4", "--expert-model-parallel-size: 8")
SAVINGS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("command", ["expand", "validate"])
def test_encodings_and_line_ends(specgen, tmp_path, saving, command):
    clean = project(tmp_path / "clean", WRONG)
    files = {path: SAVINGS[saving]((clean / path).read_text()) for path in FILES}
    saved = project(tmp_path / "saved é", files=files)
    assert specgen(saved, command) == specgen(clean, command)


def test_yml_accents_spaces_and_quoted_numbers(specgen, tmp_path):
    text = (
        FILES[RECIPE].replace("nodes: 2", 'nodes: "2" # deux nœuds').replace("gpus: 8", "gpus: '8'")
    )
    edits = [(RECIPE, None), ("test_cases/recipes/mes récits/gpt.yml", text), WRONG]
    result = specgen(project(tmp_path, *edits), "validate", "--format", "json")
    assert found(result) == [("error", "expert-world-size")]


@pytest.mark.parametrize("path", [RECIPE, CONFIG, GOLDEN])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> other\n", "merge-conflict"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        ("# caf\xe9\n".encode("latin-1"), "not UTF-8"),
        ("", "empty"),
    ],
)
def test_an_unreadable_file_names_the_cause_and_hides_no_other(
    specgen, tmp_path, path, content, cause
):
    other = ("test_cases/recipes/other.yaml", "spec: {script: x}\nproducts: [{scope: [nigthly]}]")
    result = specgen(project(tmp_path, (path, content), other), "validate", "--format", "json")
    by_path = {each["path"]: each["message"] for each in result.json["diagnostics"]}
    assert by_path.keys() == {path, other[0]}
    assert cause in by_path[path]


HUNDRED = str(list(range(100)))
WIDE = f"a: {HUNDRED}, b: {HUNDRED}"


@pytest.mark.parametrize(
    "recipe",
    [
        "#" * (4 * 2**20 + 1),
        f"spec: {{script: x}}\nproducts: [{{a: {HUNDRED}, b: {HUNDRED}, c: {HUNDRED}}}]",
        "spec: {script: '{a:999999999}'}\nproducts: [{a: [1]}]",
        f"spec: {{name: '{'{a}' * 3000}', script: x}}\nproducts: [{{a: [{'x' * 3000}]}}]",
        f"spec: {{script: x}}\nproducts: [{{{WIDE}, exclude: [{'{a: x}, ' * 500}]}}]",
        f"spec: {{script: {'x' * 200_000}}}\nproducts: [{{{WIDE}}}]",
        f"spec: {{c: {'x' * 2000}, script: '{'{c}' * 2000}'}}\nproducts: [{{{WIDE}}}]",
        f"spec: {{name: '{'{a:999}' * 5000}', script: x}}\nproducts: [{{a: [1]}}]",
    ],
    ids=["size", "matrix", "width", "growth", "excludes", "copies", "scripts", "padding"],
)
def test_past_a_limit_the_file_is_named(specgen, tmp_path, recipe):
    root = project(tmp_path, ("test_cases/recipes/huge.yaml", recipe))
    result = specgen(root, "expand")
    assert result.status == 2
    assert "test_cases/recipes/huge.yaml:" in result.stderr
    assert "error[over-limit]" in result.stderr

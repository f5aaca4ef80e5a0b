import pytest

from specgen.project.project import find_project
from specgen.suite.dependencies import Change, Dependencies
from specgen.suite.suite import Suite
from tests.support import write_tree

FILES = {
    "specgen.yaml": "",
    "test_cases/recipes/_build.yaml": "{type: build, spec: {name: image}}",
    "test_cases/recipes/r.yaml": """
        spec: {model: m, script: "bash scripts/run.sh"}
        products:
          - {test_case: [a, b]}
          - {test_case: c, script: "cd src && python main.py", build: image}
    """,
    "scripts/run.sh": "source scripts/sizes.sh\nsource scripts/absent.sh",
    "scripts/sizes.sh": "TP=2",
    "store/one/model_config.yaml": "MODEL_ARGS: {}",
}


def uses(root, *paths, past=None):
    project = find_project(root)
    found = Dependencies(Suite(project), Change(project.root, paths), past)
    found.watch()
    assert not found.shared
    return {(use.job.test_case, use.role) for use in found.uses}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("scripts/run.sh", {("a", "entry script"), ("b", "entry script")}),
        ("scripts/sizes.sh", {("a", "sourced file"), ("b", "sourced file")}),
        ("scripts/absent.sh", {("a", "sourced file"), ("b", "sourced file")}),
        ("src/main.py", {("c", "entry script")}),
        ("test_cases/recipes/_build.yaml", {("c", "build recipe")}),
        ("README.md", set()),
    ],
)
def test_what_a_job_names_and_what_its_script_reads(tmp_path, path, expected):
    assert uses(write_tree(tmp_path, FILES), path) == expected


def test_each_link_on_the_way_to_a_file_counts(tmp_path):
    root = write_tree(tmp_path, FILES)
    (root / "test_cases/m").mkdir()
    links = {"test_cases/m/a": "../../store/latest", "store/latest": "one", "test_cases/m/b": "b/b"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    for path in ("test_cases/m/a", "store/latest", "store/one/model_config.yaml", "store"):
        assert uses(root, path) == {("a", "config")}


def test_a_job_depends_on_what_it_was_made_from(tmp_path):
    past = Suite(find_project(write_tree(tmp_path / "past", FILES)))
    build = "test_cases/recipes/_build.yaml"
    root = write_tree(tmp_path / "now", FILES | {build: "{type: build, spec: {name: other}}"})
    assert uses(root, build) == set()
    assert uses(root, build, past=past) == {("c", "build recipe")}


def test_a_file_read_without_a_role_is_shared(tmp_path):
    project = find_project(write_tree(tmp_path, FILES))
    found = Dependencies(Suite(project), Change(project.root, ["rules.py", "other.py"]))
    found.watch(lambda job: project.exists("rules.py"))
    assert found.shared == {"rules.py"}

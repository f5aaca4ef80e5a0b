"""A framework that specgen has never heard of needs only `claim`, a Launch and one line."""

import pytest

from specgen.core.registry import REGISTRY, Rule
from specgen.frameworks.framework import Framework, Launch, Role
from specgen.frameworks.registry import FRAMEWORKS
from specgen.shell.bash.words import chars, place
from specgen.shell.commands.command import Markers
from tests.projects import CONFIG, RECIPE, found, project
from tests.support import write_tree

SHARDS = Rule("toy-shards", "error", "The shards must divide the ranks.", "Toy")


class Toy(Launch):
    def shards(self):
        word = next(word for word in self.command.words if chars(word).startswith("shards="))
        return int(chars(word).removeprefix("shards=")), place(word)

    def check(self):
        shards, span = self.shards()
        if self.world.size % shards:
            yield SHARDS.at(span, f"{shards} shards do not divide {self.world.size} ranks")

    def roles(self):
        return [Role("learner", self.world.size, tp=self.shards()[0])]


TOY = Framework(
    "toy",
    claim=lambda command: command if command.entry == "toy.py" else None,
    load=lambda: Toy,
    markers=Markers(entry=r"toy\.py"),
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FRAMEWORKS, TOY.name, TOY)
    monkeypatch.setitem(REGISTRY, SHARDS.id, SHARDS)


def toy_project(root, shards, *edits):
    config = f"ENV_VARS: {{SKIP_PYTEST: 1}}\nMODEL_ARGS:\n  shards: {shards}\n"
    return project(root, (RECIPE, "pretrain_gpt.py", "toy.py"), (CONFIG, config), *edits)


def only_role(result):
    [launch] = result.json["launches"]
    [role] = launch["roles"]
    return role["role"], role["world"], role["tp"]


def test_in_a_script(specgen, tmp_path):
    write_tree(tmp_path, {"run.sh": "N=3\ntorchrun --nproc-per-node 8 toy.py shards=$N\n"})
    result = specgen(tmp_path, "validate", "run.sh", "--format=json")
    [finding] = result.json["diagnostics"]
    assert (finding["message"], finding["line"]) == ("3 shards do not divide 8 ranks", 2)
    assert only_role(specgen(tmp_path, "layout", "run.sh", "--format=json")) == ("learner", 8, 3)


def test_in_a_recipe_with_a_config(specgen, tmp_path):
    root = toy_project(tmp_path, 3)
    [finding] = specgen(root, "validate", "--format=json").json["diagnostics"]
    assert (finding["rule"], finding["path"], finding["line"]) == ("toy-shards", CONFIG, 3)
    result = specgen(root, "layout", CONFIG, "--format=json")
    assert (result.status, only_role(result)) == (1, ("learner", 16, 3))


def test_drop_invalid_asks_it_too(specgen, tmp_path):
    sweep = (RECIPE, "scope: [mr, nightly]", 'n: [3, 4]\n        args: {shards: "{n}"}')
    root = toy_project(tmp_path, 1, sweep, (RECIPE, "nodes: 2", "nodes: 2\n  drop_invalid: true"))
    listed = specgen(root, "expand", "--format=json").json
    assert [job["spec"]["n"] for job in listed["jobs"]] == [4]
    assert [each["rule"] for each in listed["dropped"]] == ["toy-shards"]
    assert found(specgen(root, "validate", "--format=json")) == []

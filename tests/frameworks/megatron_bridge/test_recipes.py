"""Megatron-Bridge's recipes, which are Python functions."""

import pytest

from tests.frameworks.megatron_bridge.toy_bridge import CHECKOUT, COMMON, HEADER, RECIPES, recipe
from tests.support import commit_all, git, write_tree

NAME = "small_pretrain_8gpu_h100_bf16_config"
TP, PP, EP = (f"model.{each}_model_parallel_size" for each in ("tensor", "pipeline", "expert"))
VPP = "model.virtual_pipeline_model_parallel_size"
MOE = "Qwen/Qwen3-30B-A3B"


@pytest.fixture
def check(specgen, tmp_path):
    def run(*recipes, files=None):
        write_tree(tmp_path, {**CHECKOUT, RECIPES: HEADER + "".join(recipes), **(files or {})})
        return specgen(tmp_path, "validate", "--format", "json").json

    return run


def found(report):
    return [(each["severity"], each["rule"], each["line"]) for each in report["diagnostics"]]


@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ("world-size", [f"{TP} = 16"], [f"{TP} = 8"]),
        ("layers-pp", [f"{PP} = 8"], [f"{PP} = 4"]),
        ("global-batch", ["train.global_batch_size = 24"], ["train.global_batch_size = 48"]),
        ("vpp-needs-pp", [f"{VPP} = 2"], [f"{VPP} = 2", f"{PP} = 2"]),
        (
            "interleaved-microbatches",
            ["train.global_batch_size = 24", f"{VPP} = 3", f"{PP} = 4"],
            ["train.global_batch_size = 24", f"{PP} = 4"],
        ),
        (
            "layout-stage-count",
            [f"{VPP} = 3", f"{PP} = 2", 'model.pipeline_model_parallel_layout = "E(t*9|)*3t*9L"'],
            [f"{VPP} = 2", f"{PP} = 2", 'model.pipeline_model_parallel_layout = "E(t*9|)*3t*9L"'],
        ),
        (
            "source-assertion",
            ["train.micro_batch_size = 4", "dataset.packed = True"],
            ["train.micro_batch_size = 1", "dataset.packed = True"],
        ),
    ],
)
def test_an_error_points_at_a_line_that_sets_the_value(check, rule, bad, good):
    [(severity, name, line)] = found(check(recipe(NAME, *bad)))
    assert (severity, name) == ("error", rule)
    assert 5 <= line < 5 + len(bad)
    assert found(check(recipe(NAME, *good))) == []


def test_an_unset_etp_is_what_the_source_makes_it(check):
    settings = f"{TP} = 2", f"{EP} = 8", "model.sequence_parallel = True"
    assert found(check(recipe(NAME, *settings, model=MOE))) == []
    model = "src/megatron/bridge/models/transformer_config.py"
    older = {model: CHECKOUT[model].replace("size = 1", "size = None")}
    report = check(recipe(NAME, *settings, model=MOE), files=older)
    assert [rule for _, rule, _ in found(report)] == ["expert-world-size"]


def test_a_layout_may_be_a_list(check):
    stages = '[["embedding", *["decoder"] * 18], [*["decoder"] * {}, "loss"]]'
    layout = "model.pipeline_model_parallel_layout = " + stages
    assert found(check(recipe(NAME, f"{PP} = 2", layout.format(18)))) == []
    assert found(check(recipe(NAME, f"{PP} = 2", layout.format(17))))[0][1] == "layout-layer-count"


def test_a_shared_line_is_one_finding_that_names_its_recipes(check):
    names = [f"{each}_pretrain_64gpu_h100_bf16_config" for each in "ab"]
    [finding] = check(*map(recipe, [*names, NAME]))["diagnostics"]
    assert (finding["path"], finding["line"], finding["jobs"]) == (COMMON, 8, names)
    assert [note["message"] for note in finding["related"]][-2:] == [f"in {n}" for n in names]


def test_the_state_must_fit_the_card_in_the_name(check):
    assert found(check(recipe("a_1gpu_h100_config")))[0][:2] == ("error", "out-of-memory")
    assert found(check(recipe("a_1gpu_gb300_config"))) == []
    assert found(check(recipe("a_1gpu_h100_config", 'peft = "lora"'))) == []


def test_a_path_that_the_user_gives_is_no_error_and_hides_none(check):
    assert found(check(recipe(NAME, 'peft = "lora"'))) == []
    report = check(recipe(NAME, 'peft = "lora"', "dataset.packed = True"))
    assert "packing needs" in report["diagnostics"][0]["message"]


def test_what_the_runner_corrects_is_a_warning(check):
    assert found(check(recipe(NAME, "model.seq_length = 2048"))) == [
        ("warning", "source-assertion", 5)
    ]


@pytest.mark.parametrize(
    ("line", "severity"),
    [("config.model.seq_length = config.dataset.seq_length", "warning"), ("pass", "error")],
)
def test_an_older_runner_corrects_the_length_itself(check, line, severity):
    files = {
        "scripts/training/recipe_runner.py": "",
        "scripts/training/run_recipe.py": f"def main():\n    {line}\n",
    }
    report = check(recipe(NAME, "model.seq_length = 2048"), files=files)
    assert found(report) == [(severity, "source-assertion", 5)]


def test_a_misspelt_field_is_reported(check):
    [finding] = check(recipe(NAME, "model.tensor_model_paralel_size = 2"))["diagnostics"]
    assert finding["rule"] == "bridge-unknown-field"
    assert "tensor_model_parallel_size?" in finding["hint"]


def test_other_unknown_fields_need_megatrons_source(check):
    text = recipe(NAME, "model.of_core = 1", "model.of_nobody = 1")
    assert found(check(text)) == []
    submodule = {
        ".gitmodules": "[submodule]\n  path = 3rdparty/Megatron-LM\n",
        "3rdparty/Megatron-LM/megatron/core/transformer/transformer_config.py": "of_core: int",
    }
    assert found(check(text, files=submodule)) == [("warning", "bridge-unknown-field", 6)]


def test_a_recipe_that_cannot_be_followed_is_not_checked(check):
    report = check(recipe(NAME, f"{TP} = 16").replace("return cfg", "return other.tune(cfg)"))
    assert found(report) == []
    assert any(NAME in each["reason"] for each in report["unchecked"])


def test_layout_takes_a_recipes_name(check, specgen, tmp_path):
    check(recipe(NAME, f"{TP} = 2"), recipe("other_4gpu_h100_config", f"{TP} = 8"))
    result = specgen(tmp_path, "layout", NAME, "--format", "json")
    [launch] = result.json["launches"]
    [role] = launch["roles"]
    assert (result.status, role["world"], role["tp"], role["dp"]) == (0, 8, 2, 4)
    assert role["memory"]["fit"] == "under"
    alias = f"from megatron.bridge.recipes.small import {NAME} as short_config\n"
    write_tree(tmp_path, {RECIPES.replace("small", "aliases"): alias})
    assert specgen(tmp_path, "layout", "short_config", "--format", "json").json["launches"] == [
        launch
    ]
    assert "no recipe" in specgen(tmp_path, "layout", COMMON).stderr


def test_the_hook_checks_the_recipes_that_use_an_edited_file(check, specgen, tmp_path):
    assert found(check(recipe(NAME))) == []
    commit_all(tmp_path)
    assert specgen(tmp_path, "validate", "--hook").status == 0
    write_tree(tmp_path, {COMMON: CHECKOUT[COMMON].replace("size=32", "size=24")})
    git(tmp_path, "add", "-A")
    result = specgen(tmp_path, "validate", "--hook")
    assert result.status == 1
    assert f"in {NAME}" in result.stdout


def test_a_walk_through_an_unknown_value_does_not_hide_later_checks(check):
    walk = """
        def plain(value):
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items()}
            if isinstance(value, list):
                return [plain(each) for each in value]
            return plain(value.inner) if value.is_wrapped else value
    """
    files = {COMMON: CHECKOUT[COMMON] + walk.replace("\n", "\n        import elsewhere\n", 1)}
    header = "from megatron.bridge.recipes.common import elsewhere, plain\n"
    settings = "peft = plain(elsewhere.OPTIONS) and None", "peft = None", "dataset.packed = True"
    report = check(header, recipe(NAME, *settings), files=files)
    assert [rule for _, rule, _ in found(report)] == ["source-assertion"]


def test_a_value_that_goes_through_a_property_is_reported_in_the_recipe(check):
    path = "src/megatron/bridge/training/config.py"
    alias = """packed: bool = False

            @property
            def joined(self):
                return self.packed

            @joined.setter
            def joined(self, value):
                self.packed = value
"""
    config = CHECKOUT[path].replace("packed: bool = False\n", alias)
    (error,) = check(recipe(NAME, "dataset.joined = True"), files={path: config})["diagnostics"]
    assert (error["rule"], error["path"], error["line"]) == ("source-assertion", RECIPES, 5)

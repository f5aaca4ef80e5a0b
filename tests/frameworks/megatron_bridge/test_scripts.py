"""Scripts that start a recipe of Megatron-Bridge, and override its values."""

import pytest

from tests.frameworks.megatron_bridge.toy_bridge import CHECKOUT, HEADER, RECIPES, recipe
from tests.support import write_tree

NAME = "small_pretrain_8gpu_h100_bf16_config"
START = "torchrun --nproc-per-node 4 scripts/training/run_recipe.py"


@pytest.fixture
def check(specgen, tmp_path):
    def run(words, start=START, name=NAME):
        text = HEADER + recipe(NAME, "model.tensor_model_parallel_size = 4")
        write_tree(tmp_path, {**CHECKOUT, RECIPES: text})
        (tmp_path / "run.sh").write_text(f"{start} --recipe {name} \\\n  {words}\n")
        return specgen(tmp_path, "validate", "run.sh", "--format", "json").json["diagnostics"]

    return run


@pytest.mark.parametrize(
    ("rule", "fails", "passes"),
    [
        ("world-size", "-tp 8", "-tp 2"),
        ("global-batch", "train.global_batch_size=3", "train.global_batch_size=4"),
        ("source-assertion", "dataset.packed=true", "dataset.packed=true train.micro_batch_size=1"),
        ("source-assertion", "peft=lora", "peft=lora checkpoint.load=$WORK/weights"),
        ("hydra-override", "dataset.seq_lenght=2048", "dataset.seq_length=2048"),
        ("hydra-override", "peft.dim=8", "train.manual_gc=false"),
        ("trainer-argument", "--tensor_parallel 2", "--tensor_model_parallel_size 2"),
        ("trainer-argument", "-tp two", "-tp $SIZE"),
    ],
)
def test_a_mistake_points_at_the_scripts_word(check, rule, fails, passes):
    [found] = check(fails)
    place = found["path"], found["line"]
    assert (found["severity"], found["rule"], place) == ("error", rule, ("run.sh", 2))
    assert check(passes) == []


def test_a_recipe_that_does_not_exist(check):
    [found] = check("", name=NAME.replace("small", "smal"))
    assert found["hint"] == f"did you mean {NAME}?"


def test_a_misspelt_key_of_megatron_is_a_warning_without_its_source(check):
    [found] = check("model.tensor_model_paralel_size=2")
    assert (found["severity"], found["rule"]) == ("warning", "hydra-override")


def test_a_recipe_that_does_not_fit_the_scripts_gpus_is_reported_in_the_script(check):
    [found] = check("", START.replace("4", "2"))
    assert (found["rule"], found["path"]) == ("world-size", "run.sh")
    assert RECIPES in [note["path"] for note in found["related"]]


def test_nodes_that_the_user_is_told_to_give_are_unknown(check):
    start = "#SBATCH --nodes=1\n#SBATCH --ntasks-per-node=2\n{}srun python " + START.split()[-1]
    assert [each["rule"] for each in check("", start.format(""))] == ["world-size"]
    assert check("", start.format("# sbatch --nodes=2 run.sh\n")) == []


def test_words_that_may_override_anything_prevent_an_error(check):
    assert check("-tp 8 $(cat more)") == []


def test_a_value_from_a_flag_points_at_that_flag(check):
    [found] = check("train.manual_gc=false -tp 8")
    assert found["column"] == len("  train.manual_gc=false ") + 1

"""What Megatron's source refuses between start-up and the first training step."""

import pytest

from tests.frameworks.megatron.toy_megatron import ARGUMENTS, LAYERS, NEW_CHECKS, SOURCE, TRAINING
from tests.projects import CONFIG, FILES, project
from tests.support import commit_all, git

HEADS = CONFIG, "heads: 8", "heads: 4"


@pytest.fixture
def validate(specgen, tmp_path):
    def run(*edits):
        root = project(tmp_path, *edits, files=FILES | SOURCE)
        report = specgen(root, "validate", "--format", "json").json
        reasons = [each["reason"] for each in report["unchecked"]]
        return report["diagnostics"], [each for each in reasons if "after start-up" in each]

    return run


def before_training(*lines):
    return TRAINING, NEW_CHECKS, "".join(f"    {line}\n" for line in lines)


def in_model(line):
    return LAYERS, "# new model", line


def test_a_refusal_after_the_model_has_its_stage_its_flag_and_its_line(validate):
    (found,), _ = validate(before_training("assert args.train_iters > 5, 'too short'"))
    assert (found["rule"], found["stage"], found["path"]) == ("source-assertion", "later", CONFIG)
    assert found["message"] == "Megatron refuses --train-iters 3: too short"
    assert found["related"][-1]["path"] == TRAINING


def test_arithmetic_on_a_flag_that_is_missing_is_refused(validate):
    (found,), _ = validate(before_training("print(float(args.backend))"))
    assert "NoneType" in found["message"]
    assert found["message"].endswith("as the argument backend is not set")


@pytest.mark.parametrize("targets", ["args.iteration", "args.iteration, flops, tokens"])
def test_a_checkpoint_gives_as_many_values_as_its_caller_takes(validate, targets):
    load = TRAINING, "def train_step", "def load_checkpoint():\n    pass\n\n\ndef train_step"
    use = before_training(f"{targets} = load_checkpoint()", "assert args.iteration == 0")
    assert validate(load, use) == ([], [])


def test_a_layer_is_built_on_an_unread_base_and_reports_the_line_that_divides(validate):
    wider = LAYERS, "heads, parts)", "heads, parts * 4)"
    assert validate(wider) == ([], [])
    (found,), _ = validate(wider, HEADS)
    assert "4 is not divisible by 8" in found["message"]
    assert "self.heads =" in SOURCE[LAYERS].splitlines()[found["related"][-1]["line"] - 1]


@pytest.mark.parametrize("stage", ["is_last", "not is_last"])
def test_the_first_and_the_last_pipeline_stage_are_built(validate, stage):
    (found,), _ = validate(in_model(f"assert {stage}, 'on one stage'"))
    assert "on one stage" in found["message"]


@pytest.mark.parametrize(
    "lines",
    [
        ["with contextlib.suppress(AssertionError):", "    assert False"],
        ["try:", "    assert False", "except AssertionError:", "    pass"],
        ["plugin.adjust(args)", "assert args.train_iters > 5"],
        ["either = model if torch.rand(1) else args", "either.size = 1", "assert model.size == 1"],
        ["exit()", "assert False"],
        ["assert model.weight.sum() > 0"],
    ],
)
def test_what_may_pass_at_run_time_is_no_error(validate, lines):
    assert validate(before_training("model.size = 0", *lines))[0] == []


def test_a_change_to_a_modules_value_lasts_for_one_launch(validate):
    other = CONFIG.replace("small", "other"), FILES[CONFIG].replace("iters: 3", "iters: 4")
    once = before_training("assert layers.SPEC.module", "layers.SPEC.module = None")
    assert [each for each in validate(other, once)[0] if each["severity"] == "error"] == []


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("pretrain_gpt.py", "    pretrain()\n", ""), "does not get to a training step"),
        ((LAYERS, "class Model(", "@torch.jit.script\nclass Model("), "does not follow Model"),
        (before_training("first, second = [args.train_iters]"), "expected 2 values"),
        (before_training("assert args.train_iters > torch.rand(1)"), "not known decides"),
        (before_training("exit(1)"), "the program exits at"),
        (before_training("torch.hooked(pretrain)()", "assert not args.train_iters"), "may stop at"),
        (before_training("while True: pass"), "more than 200,000 steps"),
    ],
)
def test_what_is_not_followed_is_listed(validate, edit, reason):
    diagnostics, (said,) = validate(edit)
    assert diagnostics == []
    assert reason in said


def test_a_model_that_cannot_be_read_does_not_hide_what_comes_after_it(validate):
    edits = in_model("print($)"), before_training("assert args.train_iters > 5")
    assert [each["stage"] for each in validate(*edits)[0]] == ["later"]


def test_the_hook_and_the_cache_see_an_edit_of_the_model(specgen, tmp_path):
    root = project(tmp_path, files=FILES | SOURCE)
    commit_all(root)
    assert specgen(root, "validate").status == 0
    for line, status in (("assert False", 1), ("assert True", 0), ("assert False", 1)):
        (root / LAYERS).write_text(SOURCE[LAYERS].replace("# new model", line))
        git(root, "add", "-A")
        assert specgen(root, "validate", "--hook").status == status


@pytest.mark.parametrize(
    ("edit", "errors"),
    [
        ((ARGUMENTS, NEW_CHECKS, "    os.environ.setdefault('MODE', '0')\n"), 0),
        ((ARGUMENTS, NEW_CHECKS, "    plugin.fill(os.environ)\n"), 0),
        (("pretrain_gpt.py", "def add_own", "os.environ['MODE'] = '0'\ndef add_own"), 0),
        ((ARGUMENTS, NEW_CHECKS, "    os.environ['MODE'] = '1'\n"), 1),
    ],
)
def test_a_variable_that_start_up_sets_stays_set(validate, edit, errors):
    check = before_training("import os", "assert os.getenv('MODE', '1') == '0'")
    assert len(validate(edit, check)[0]) == errors

"""Each aspect of a launch counts as not checked until a check claims it."""

import json

import pytest

from specgen.core.diagnostics import Span
from specgen.frameworks.aspects import _BY_RULE, Aspect, Examined, Gap
from specgen.frameworks.registry import FRAMEWORKS
from specgen.validate.report.launches import launch_lines
from specgen.validate.rules.catalogue import all_rules
from tests.projects import CONFIG, GOLDEN, RECIPE, found, project
from tests.shell.helpers import MODEL_FLAGS, diagnostics, rules, unchecked, verl
from tests.support import REPOSITORY, write_tree

GPT = f"CUDA_DEVICE_MAX_CONNECTIONS=1 torchrun --nproc-per-node 8 pretrain_gpt.py {MODEL_FLAGS} "
SLIME = "python train.py --actor-num-nodes 1 --actor-num-gpus-per-node 8 --hf-checkpoint Qwen3-8B "
HUGE = "--num-layers 80 --hidden-size 8192 --num-attention-heads 64 --bf16"


@pytest.fixture
def report(specgen, tmp_path):
    def validate(script, *options):
        write_tree(tmp_path, {"run.sh": script})
        return specgen(tmp_path, "validate", "run.sh", *options, "--format=json").json

    return validate


@pytest.mark.parametrize(
    ("script", "options", "open_aspects"),
    [
        (GPT, ["--gpu-memory=80"], ["start-up"]),
        (GPT, [], ["start-up", "memory"]),
        (GPT + "--load gone", ["--gpu-memory=80"], ["start-up", "input files"]),
        (GPT + "--load .", ["--gpu-memory=80"], ["start-up"]),
        (
            GPT.replace("node 8", "node $N") + "--global-batch-size 8",
            [],
            ["start-up", "layout", "memory"],
        ),
        (verl(), [], ["flags", "start-up", "model", "memory"]),
    ],
)
def test_what_no_check_claims_is_listed(report, script, options, open_aspects):
    result = report(script, *options)
    assert result["launches"] == [
        {"path": "run.sh", "line": 1, "checked": "partial", "unchecked": open_aspects}
    ]
    assert result["unchecked"]


def test_the_branches_of_a_script_are_one_launch(report):
    script = f"if [ -f x ]; then A=--bf16; else A=--fp16; fi\n{GPT} $A\ntorchrun fit.py\n"
    launches = report(script)["launches"]
    assert [(each["line"], each["checked"]) for each in launches] == [(2, "partial"), (3, "none")]


def test_a_project_without_megatron_does_not_hear_of_it(specgen, tmp_path):
    root = project(tmp_path, (CONFIG, "TEST_TYPE", "FRAMEWORK: other\nTEST_TYPE"))
    text = specgen(root, "validate", "--verbose").stdout
    assert "1 launch: 0 checked fully, 0 in part, 1 not at all" in text
    assert "megatron" not in text.lower()


def test_without_a_card_only_a_state_that_fits_no_card_is_an_error(tmp_path):
    [error] = diagnostics(tmp_path, GPT + HUGE)
    assert (error.rule, "the largest card has 288.0 GiB" in error.message) == (
        "out-of-memory",
        True,
    )
    assert rules(tmp_path, GPT + HUGE + " --tensor-model-parallel-size 8") == []


def test_a_launch_behind_a_blank_to_fill_in_is_checked(tmp_path):
    guard = 'DATA=""\nif [ -z "$DATA" ]; then\n  echo "set DATA"\n  exit 1\nfi\n'
    assert rules(tmp_path, guard + GPT + "--load $DATA") == []
    assert "world-size" in rules(tmp_path, guard + GPT + "--tensor-model-parallel-size 16")


def test_a_guard_that_cannot_be_passed_is_listed(tmp_path):
    script = "A=yours\nif [ $A = yours ]; then exit 1; fi\nsrun -A $A python fit.py"
    assert "exits at run.sh:2" in unchecked(tmp_path, script)["script-not-followed"]


@pytest.mark.parametrize("unknown", ["$(cat flags)", '"${FLAGS[@]}"'])
def test_unknown_arguments_after_a_switch_may_hold_any_flag(tmp_path, unknown):
    script = f"mapfile FLAGS < flags\n{SLIME} --use-dynamic-batch-size --colocate "
    assert "slime-batch" in rules(tmp_path, script)
    assert rules(tmp_path, script + unknown) == []


def test_slimes_converter_is_compared_with_the_checkpoint(tmp_path):
    write_tree(tmp_path, {"m/config.json": '{"num_hidden_layers": 28}'})
    script = "python convert.py --hf-checkpoint m --hidden-size 64 --num-layers "
    assert rules(tmp_path, script + "28") == []
    [warning] = diagnostics(tmp_path, script + "24")
    assert (warning.rule, warning.severity) == ("slime-model-shape", "warning")


def test_errors_come_first_and_warnings_on_what_does_not_run_are_counted(specgen, tmp_path):
    live = (CONFIG, "TEST_TYPE", "TEST_TYPE: regular\nTEST_TYPE")
    root = project(
        tmp_path, live, (GOLDEN.replace("dev", "old"), "{"), (RECIPE, "nightly", "nigthly")
    )
    assert ("warning", "orphan-golden") in found(specgen(root, "validate", "--format=json"))
    text = specgen(root, "validate").stdout
    assert text.index("error[unknown-scope]") < text.index("warning[duplicate-key]")
    assert "warning[orphan-golden]" not in text and "1 orphan-golden" in text
    assert "warning[orphan-golden]" in specgen(root, "validate", "--verbose").stdout


def test_the_tables_name_what_exists():
    assert _BY_RULE.keys() <= all_rules().keys()
    schema = (REPOSITORY / "schemas/model-config.schema.json").read_text()
    [listed] = [
        each["FRAMEWORK"]["enum"] for each in _mappings(json.loads(schema)) if "FRAMEWORK" in each
    ]
    assert set(listed) == {*FRAMEWORKS, "other"}


def _mappings(node):
    if isinstance(node, dict):
        yield node
        for child in node.values():
            yield from _mappings(child)


@pytest.mark.parametrize("more", ['"$@"', "$REST"])
def test_a_flag_that_the_caller_may_add_is_not_missing(tmp_path, more):
    script = GPT.replace("--micro-batch-size 1", "")
    assert rules(tmp_path, script + "--load $CHECKPOINT") == ["required-arg"]
    assert rules(tmp_path, script + more) == []
    assert "--micro-batch-size" in unchecked(tmp_path, script + more)["required-arg"]
    assert rules(tmp_path, script + more + " --tensor-model-parallel-size 16") == ["world-size"]


def test_the_summary_gives_each_open_aspect_a_reason_in_120_columns(specgen, tmp_path):
    scripts = {"a.sh": GPT + "--data-path /a/b", "b.sh": GPT + "--data-path /c/d", "c.sh": SLIME}
    text = specgen(write_tree(tmp_path, scripts), "validate", *scripts).stdout
    *lines, _ = text.partition("not checked, and the main reason")[2].splitlines()
    assert max(map(len, lines)) <= 120
    assert any(line.startswith("  input files in 3: ") and "job runs" in line for line in lines)
    assert any("memory in " in line and "--gpu-memory" in line for line in lines)


def test_the_summary_only_counts_the_rarer_aspects():
    aspects = list(Aspect)[:5]
    launches = [
        Examined("a.sh", Span("a.sh", line), "", True, frozenset(Gap(a, a.name) for a in open_ones))
        for line in range(1, 6)
        if (open_ones := aspects[:line])
    ]
    *_, third, rest = launch_lines(launches)
    assert third == f"  {aspects[2].value} in 3: {aspects[2].name}"
    assert rest == f"  less often: {aspects[3].value} in 2; {aspects[4].value} in 1"

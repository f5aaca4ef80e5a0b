import shlex

import pytest

from specgen.frameworks.megatron.rule_dsl import BASE_EXAMPLE
from tests.frameworks.megatron.later_cases import LATER
from tests.frameworks.megatron.toy_megatron import ARGUMENTS, SOURCE
from tests.projects import config_from_words
from tests.support import write_tree

DATA = "--mock-data --tokenizer-type NullTokenizer --vocab-size 32000"
GPT = BASE_EXAMPLE.replace("CUDA_DEVICE_MAX_CONNECTIONS=1 ", "") + f" {DATA}"


@pytest.fixture
def validate(specgen, tmp_path):
    def run(path, *options):
        return specgen(tmp_path, "validate", path, *options, "--format", "json").json

    return run


def errors(report):
    found = report["diagnostics"]
    return [(each["rule"], each["stage"]) for each in found if each["severity"] == "error"]


@pytest.mark.parametrize(("rule", "first", "last", "refused", "repair"), LATER)
def test_what_the_real_megatron_refuses(validate, tmp_path, rule, first, last, refused, repair):
    for release in {first, last}:
        for words, wanted in (([refused], [(rule, "later")]), ([refused, repair], [])):
            text, options = config_from_words(BASE_EXAMPLE, DATA, f"MEGATRON=0.{release}", *words)
            write_tree(tmp_path, {"model_config.yaml": text})
            assert errors(validate("model_config.yaml", *options)) == wanted


@pytest.fixture
def script(validate, tmp_path):
    def run(entry, flags, release="0.20"):
        launch = f"CUDA_DEVICE_MAX_CONNECTIONS=1 torchrun --nproc-per-node 8 {entry} {flags}\n"
        write_tree(tmp_path, {"run.sh": launch})
        return validate("run.sh", *(["--megatron", release] if release else []))

    return run


def test_only_megatrons_own_scripts_need_a_learning_rate(script):
    flags = GPT.replace("--lr 1e-4", "")
    assert errors(script("pretrain_gpt.py", flags)) == [("training-arg", "later")]
    assert errors(script("pretrain_mine.py", flags)) == []
    assert errors(script("pretrain_gpt.py", f"{flags} --lr $(cat rate)")) == []


def test_the_evaluation_interval_had_a_default(script):
    flags = GPT.replace("--eval-interval 50", "")
    assert errors(script("pretrain_gpt.py", flags, "0.15")) == []
    [finding] = script("pretrain_gpt.py", flags, release=None)["diagnostics"]
    assert (finding["rule"], finding["severity"]) == ("training-arg", "warning")
    assert errors(script("pretrain_gpt.py", f"{flags} --full-validation")) == []


def test_the_caller_of_a_script_may_export_a_variable(script):
    report = script("pretrain_gpt.py", f"{GPT} --apply-query-key-layer-scaling")
    assert errors(report) == []
    assert "attention-variables" in [each["rule"] for each in report["unchecked"]]


def test_the_default_tokenizer_needs_its_files(script):
    flags = GPT.replace("--tokenizer-type NullTokenizer", "--vocab-file v.json")
    [finding] = script("pretrain_gpt.py", flags, "0.16")["diagnostics"]
    assert finding["message"] == "GPT2BPETokenizer needs --merge-file"
    assert errors(script("pretrain_gpt.py", flags, "0.17")) == []


def test_a_hybrid_model_has_its_own_script_and_its_own_layers(script):
    spec = "--spec megatron.core.models.hybrid.hybrid_layer_specs hybrid_stack_spec"
    assert errors(script("pretrain_gpt.py", f"{GPT} {spec}")) == [("hybrid-pattern", "later")]

    def hybrid(pattern, more=""):
        flags = f"{GPT} {spec} --hybrid-layer-pattern {shlex.quote(pattern)} {more}"
        return [rule for rule, _ in errors(script("pretrain_hybrid.py", flags))]

    groups = "--group-query-attention --num-query-groups 3"
    assert (hybrid("M-M-", groups), hybrid("M-M*", groups)) == ([], ["heads-query-groups"])
    assert (hybrid("M-ME"), hybrid("M-ME", "--num-experts 4")) == (["moe-layers"], [])
    assert hybrid("M-M-", "--num-experts 4") == ["moe-layers"]
    stages = "--pipeline-model-parallel-size 2 --decoder-seq-length 8"
    assert hybrid("M-|M-", stages) == ["decoder-seq-length"]


def test_a_source_without_the_quoted_code_overrules_the_rule(validate, tmp_path):
    text, _ = config_from_words(BASE_EXAMPLE, "--seed 0")
    parser = SOURCE[ARGUMENTS].replace('"train-iters"', '"train-iters", "seed"')
    write_tree(tmp_path, {**SOURCE, ARGUMENTS: parser, "model_config.yaml": text})
    for code, refused in (("pass", False), ("raise ValueError('should be a positive int')", True)):
        write_tree(tmp_path, {"megatron/training/initialize.py": f"def seed():\n    {code}\n"})
        found = errors(validate("model_config.yaml", "--megatron-source", "."))
        assert (("value-range", "later") in found) == refused

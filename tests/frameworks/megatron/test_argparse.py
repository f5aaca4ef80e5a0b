"""Megatron's flags are refused where Python's own argparse refuses them."""

import argparse
import shlex

import pytest

from specgen.frameworks.megatron.rule_dsl import BASE_EXAMPLE
from tests.support import write_tree


def argparse_refuses(words):
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--wandb-exp-name")
    parser.add_argument("--normalization", choices=["LayerNorm", "RMSNorm"])
    parser.add_argument("--profile-ranks", nargs="+", type=int)
    parser.add_argument("--tensor-model-parallel-size", type=int)
    try:
        parser.parse_args(shlex.split(words))
    except (argparse.ArgumentError, SystemExit):
        return True
    return False


@pytest.mark.parametrize(
    ("words", "refused"),
    [
        ("--wandb-exp-name -first", True),
        ("--wandb-exp-name=-first", False),
        ("--wandb-exp-name '-first try'", False),
        ("--wandb-exp-name -", False),
        ("--wandb-exp-name -1.5", False),
        ("--profile-ranks -x", True),
        ("--normalization rms --normalization RMSNorm", True),
        ("--normalization --normalization RMSNorm", True),
        ("--normalization LayerNorm --normalization RMSNorm", False),
        ("--tensor-model-parallel-size two --tensor-model-parallel-size 1", True),
        ("--tensor-model-parallel-size 0 --tensor-model-parallel-size 1", False),
    ],
)
def test_a_value_is_bad_where_argparse_stops(specgen, tmp_path, words, refused):
    variable, flags = BASE_EXAMPLE.split(" ", 1)
    launch = f"{variable} torchrun --nproc-per-node 8 pretrain_gpt.py {flags} {words}\n"
    root = write_tree(tmp_path, {"run.sh": launch})
    found = specgen(root, "validate", "run.sh", "--format=json").json["diagnostics"]
    assert any(each["rule"] == "bad-value" for each in found) == argparse_refuses(words) == refused

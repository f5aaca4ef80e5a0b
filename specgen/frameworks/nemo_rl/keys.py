"""Finds misspelt keys in a recipe, which NeMo-RL merges into its parents without a word."""

from __future__ import annotations

from specgen.core.registry import define
from specgen.core.wording import nearest
from specgen.frameworks.checks import Found
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import python_files
from specgen.frameworks.nemo_rl.launch import Run

_SPACES = bytes(each if chr(each).isalnum() or chr(each) == "_" else 32 for each in range(256))
MISSPELT_KEY = define(
    "nemo-rl-key",
    "warning",
    """A recipe adds a key that is nearly one of its parents', so the parent's value stays.

NeMo-RL accepts any key in a recipe:

    defaults: ../grpo_math_1B.yaml
    policy: {dtensor_cfg: {tensor_paralel_size: 2}}

Correct the key. One that NeMo-RL's source names is not reported.""",
    subject="NeMo-RL",
)


def misspelt_keys(run: Run) -> Found:
    added = set(run.added)
    for key in run.added:
        section, _, name = key.rpartition(".")
        value = run.written.get(key)
        if section in added or not (value and value.span) or name.isupper():
            continue
        inherited = (each.rpartition(".") for each in run.written if each not in added)
        others = [leaf for above, _, leaf in inherited if above == section]
        meant = nearest(name, (each for each in others if abs(len(each) - len(name)) < 2), 0.85)
        if meant and name.encode() not in _words(run.context):
            message = f"no parent has the key {key}, so it may have no effect"
            yield MISSPELT_KEY.at(value.span, message, hint=f"did you mean {meant}?", facts=[key])


@per_context
def _words(context: Context) -> set[bytes]:
    """Return the names that NeMo-RL's source uses as keys or attributes."""
    located = context.source("nemo_rl", "models/policy/lm_policy.py")
    texts = python_files(located.root / "nemo_rl") if located else ()
    return {word for _, text in texts for word in text.translate(_SPACES).split()}

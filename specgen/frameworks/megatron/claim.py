"""Which commands are Megatron's."""

from __future__ import annotations

import re

from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command, Markers

_PARALLEL_FLAGS = {
    "--tensor-model-parallel-size",
    "--pipeline-model-parallel-size",
    "--expert-model-parallel-size",
}
_FLAGS = {
    *_PARALLEL_FLAGS,
    *("--num-layers", "--num-attention-heads", "--max-position-embeddings", "--micro-batch-size"),
}
_CONFIG_FLAGS = {
    *_FLAGS,
    *("--context-parallel-size", "--global-batch-size", "--hidden-size", "--seq-length"),
    *("--tokenizer-type", "--train-iters", "--use-checkpoint-args", "--yaml-cfg"),
}
_PRETRAIN = re.compile(r"(?:.*/)?pretrain_(?:gpt|bert|t5|mamba|hybrid|vlm)\.py", re.DOTALL)


def is_pretraining(entry: str) -> bool:
    """Whether the entry is one of Megatron-LM's own, whose arguments are all known."""
    return bool(_PRETRAIN.fullmatch(entry))


def claim(command: Command) -> Command | None:
    if command.python and is_pretraining(command.entry):
        return command._replace(strict=True)
    if command.config:
        # The format of model configs is Megatron-LM's, so one of its flags is enough.
        args = command.config.args
        return command if not args or not _CONFIG_FLAGS.isdisjoint(args) else None
    flags = _FLAGS.intersection(chars(word).partition("=")[0] for word in command.line)
    enough = len(flags) > (1 if flags & _PARALLEL_FLAGS else 2)
    return command if enough and command.python else None


MARKERS = Markers(
    entry=r"pretrain_\w+\.py",
    setting=r"--(?:(?:tensor|pipeline|expert)-model-parallel-size|num-layers)(?![\w-])",
)

"""Which commands are slime's."""

from __future__ import annotations

from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command, Markers

ACTOR = ("--actor-num-nodes", "--actor-num-gpus-per-node")
_OTHERS = {
    *("--tensor-model-parallel-size", "--pipeline-model-parallel-size", "--num-layers"),
    *("--expert-model-parallel-size", "--num-attention-heads", "--micro-batch-size"),
    *("--max-position-embeddings", "--hf-checkpoint", "--rollout-num-gpus-per-engine"),
}
_ONLY_SLIME = {"--hf-checkpoint", "--rollout-batch-size", "--prompt-data"}


def only_converts(command: Command) -> bool:
    """Whether it is given a checkpoint and a model's flags, but no layout and nothing to train."""
    flags = _flags(command)
    trains = flags.intersection(ACTOR) or flags >= _ONLY_SLIME or "--micro-batch-size" in flags
    split = any(flag.endswith("-parallel-size") for flag in flags)
    return flags >= {"--hf-checkpoint", "--num-layers", "--hidden-size"} and not (trains or split)


def _flags(command: Command) -> set[str]:
    return {chars(word).partition("=")[0] for word in command.line}


def claim(command: Command) -> Command | None:
    if command.config or not command.python:
        return None
    if only_converts(command):
        return command
    flags = _flags(command)
    own = flags.intersection(ACTOR)
    return command if (own and len(own | flags & _OTHERS) > 1) or flags >= _ONLY_SLIME else None


MARKERS = Markers(entry="(?!)", setting="--actor-num-gpus-per-node")

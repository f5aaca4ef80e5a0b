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


def claim(command: Command) -> Command | None:
    if command.config or not command.python:
        return None
    flags = {chars(word).partition("=")[0] for word in command.line}
    own = flags.intersection(ACTOR)
    return command if (own and len(own | flags & _OTHERS) > 1) or flags >= _ONLY_SLIME else None


MARKERS = Markers(entry="(?!)", setting="--actor-num-gpus-per-node")

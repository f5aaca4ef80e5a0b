"""Megatron's rules, by subject. They are checked in this order, causes before their effects."""

from specgen.frameworks.megatron.rules import parsing  # isort: skip
from specgen.frameworks.megatron.rules import ranks  # isort: skip
from specgen.frameworks.megatron.rules import dimensions  # isort: skip
from specgen.frameworks.megatron.rules import pipeline  # isort: skip
from specgen.frameworks.megatron.rules import batch  # isort: skip
from specgen.frameworks.megatron.rules import experts  # isort: skip
from specgen.frameworks.megatron.rules import hybrid  # isort: skip
from specgen.frameworks.megatron.rules import environment  # isort: skip
from specgen.frameworks.megatron.rules import training_flags  # isort: skip
from specgen.frameworks.megatron.rules import model_flags  # isort: skip
from specgen.frameworks.megatron.rules import training_loop  # isort: skip
from specgen.frameworks.megatron.rules import forward_pass  # isort: skip

__all__ = [
    "batch",
    "dimensions",
    "environment",
    "experts",
    "forward_pass",
    "hybrid",
    "model_flags",
    "parsing",
    "pipeline",
    "ranks",
    "training_flags",
    "training_loop",
]

"""Megatron's rules, by subject. They are checked in this order, causes before their effects."""

# ruff: noqa: F401, I001
from specgen.frameworks.megatron.rules import parsing
from specgen.frameworks.megatron.rules import ranks
from specgen.frameworks.megatron.rules import dimensions
from specgen.frameworks.megatron.rules import pipeline
from specgen.frameworks.megatron.rules import batch
from specgen.frameworks.megatron.rules import experts
from specgen.frameworks.megatron.rules import hybrid
from specgen.frameworks.megatron.rules import environment
from specgen.frameworks.megatron.rules import training_flags
from specgen.frameworks.megatron.rules import model_flags
from specgen.frameworks.megatron.rules import training_loop
from specgen.frameworks.megatron.rules import forward_pass

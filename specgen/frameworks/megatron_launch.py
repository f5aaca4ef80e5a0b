"""What Megatron Core would be started with, whichever framework drives it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from specgen.core.diagnostics import Span
from specgen.core.values import Setting, World


class ConfigFields(NamedTuple):
    """Settings that a framework hands to one of Megatron Core's config classes as they are."""

    name: str
    """TransformerConfig, OptimizerConfig or DistributedDataParallelConfig."""
    fields: Mapping[str, Setting]
    """Each has one word, written as in YAML."""
    label: str = ""


class MegatronLaunch(NamedTuple):
    """It comes from a command, or is translated from another framework's keys."""

    span: Span
    world: World
    args: Mapping[str, Setting]
    """By flag as written, in command-line order. A repeated flag holds its last value."""
    env: Mapping[str, Setting]
    entry: str | None = None
    """The Python script or module that is started."""
    mode: str = "pretraining"
    platform: str | None = None
    label: str = ""
    """Tells the launches of one file apart: an argument block, a branch or a role."""
    open_args: str = ""
    """Why there may be more arguments than `args` holds. Empty when there are no more."""
    open_env: str = ""
    """Why a variable that `env` lacks may be set all the same. Empty when it is unset."""
    layout_only: bool = False
    """Another program drives Megatron Core, so only the rules about ranks, model dimensions,
    layers and experts apply."""
    model_unknown: str = ""
    """For a `layout_only` launch: why a size of the model that `args` lack is not known."""
    others: Callable[[], Iterable[MegatronLaunch]] = tuple
    """The launches of the other jobs that run the same config."""
    state_savings: tuple[str, ...] | None = None
    """For a `layout_only` launch: what its flags leave out that may lower the weights, gradients
    or optimizer state on a GPU, such as "LoRA". None means that nobody has looked.

    Memory is judged only where this is empty. An absent flag then holds Megatron's default."""
    further_rules: tuple[str, ...] = ()
    """For a `layout_only` launch: the rules about batches and sequences that apply all the same."""
    configs: tuple[ConfigFields, ...] = ()
    """For a `layout_only` launch: what Megatron's source can check besides its sizes."""
    replaced: tuple[tuple[str, Setting], ...] = ()
    """The earlier values of repeated flags, which argparse converts too."""

    def labelled(self, message: str) -> str:
        return f"{message} (in {self.label})" if self.label else message

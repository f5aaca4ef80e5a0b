"""What a trainer would be started with. Parallelism rules see only this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from specgen.core.diagnostics import Span

Framework = Literal["megatron", "verl", "nemo", "perf", "other"]


class Setting(NamedTuple):
    """An argument or environment variable. A bare flag has no words."""

    words: tuple[str, ...]
    span: Span
    unknown: str = ""
    """Why the words cannot be known, such as "it comes from ${TP}". Empty when they can."""
    spelling: str = ""
    """What the user wrote, where a Launch was translated from another framework's keys."""


class World(NamedTuple):
    """How many ranks start. `size` is None when that cannot be known."""

    size: int | None
    origin: str
    """The arithmetic, such as "2 nodes x 8", or why the size is unknown."""
    span: Span | None = None
    per_node: int | None = None


class Launch(NamedTuple):
    """One start of a trainer, from a model config and a job or from a shell script."""

    framework: Framework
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
    layout_only: str = ""
    """Set where another framework drives Megatron Core, to why a missing model size is unknown.

    Only the rank, model-dimension, layer and expert rules then apply."""


class Caller(NamedTuple):
    """What the person who starts a file would supply."""

    world: World | None = None
    """For a file that states no size."""
    env: Mapping[str, str] = {}
    arguments: tuple[str, ...] = ()
    hf_config: str | None = None
    """A config.json or its folder, as given on the command line."""


class RoleLayout(NamedTuple):
    """How one role of a launch splits its ranks. None is unknown."""

    role: str
    world: int | None
    tp: int | None
    pp: int | None
    cp: int | None
    ep: int | None
    etp: int | None
    dp: int | None
    edp: int | None
    details: tuple[tuple[str, str], ...] = ()
    """Further rows for people, such as ("microbatches", "8 per step")."""


class LaunchLayout(NamedTuple):
    """The roles of one launch, the training role first."""

    line: int
    branch: str
    roles: tuple[RoleLayout, ...]

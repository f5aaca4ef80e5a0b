"""The aspects of a launch. Each counts as not checked until a check claims it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from specgen.core.diagnostics import Finding, Span, Unchecked
from specgen.core.registry import REGISTRY, define

ALL_RULES = "megatron-rules"
"""Stands in an Unchecked for every rule about a trainer's arguments."""
NOT_CHECKED = define(
    "launch-not-checked",
    "warning",
    """No check looked at one aspect of a launch.

The aspects are its flags, start-up, model, layout, memory and input files. Each is listed with the
unchecked rules until a check claims it, and fails nothing. Here the data is on another machine:

    torchrun --nproc-per-node 8 pretrain_gpt.py --data-path /cluster/text_document

The reason says what is missing, such as the trainer's source or the size of the card.""",
    subject="Launch scripts",
)


class Aspect(Enum):
    FLAGS = "flags"
    """The trainer has each flag or key, and takes its value."""
    START_UP = "start-up"
    """The trainer's own checks accept the settings."""
    MODEL = "model"
    """The model's sizes fit each other and the layout."""
    LAYOUT = "layout"
    """The GPUs and batches divide over the parallel sizes."""
    MEMORY = "memory"
    INPUT_FILES = "input files"


_UNCLAIMED = {
    Aspect.FLAGS: "the trainer's parser was not read, so a misspelt flag or key goes unnoticed",
    Aspect.START_UP: "the trainer's own checks were not read, only specgen's rules were used",
    Aspect.MODEL: "the model's shape is not known (give --hf-config)",
    Aspect.LAYOUT: "specgen does not know how this trainer splits its GPUs",
    Aspect.MEMORY: "specgen does not estimate the memory of this trainer",
    Aspect.INPUT_FILES: "the files that it reads were not looked for",
}
_RULES = {
    Aspect.FLAGS: ("unknown-flag", "bad-value", "hydra-override", "trainer-argument"),
    Aspect.MODEL: (
        *("heads-tp", "query-groups-tp", "hidden-heads", "ffn-tp", "heads-query-groups"),
        *("cp-a2a-heads", "seq-max-position", "per-layer-list", "layout-layer-count", "layers-pp"),
        *("layers-vpp", "uneven-stages", "ep-needs-experts", "experts-ep", "moe-layer-freq"),
        *("moe-router-groups", "moe-topk-experts", "moe-ffn-etp", "hybrid-pattern", "mamba-tp"),
        *("mamba-cp", "verl-split-heads", "rollout-model-shape", "rollout-context-length"),
        "slime-model-shape",
    ),
    Aspect.LAYOUT: (
        *("verl-train-batch", "verl-mini-batch", "verl-micro-batch", "verl-fsdp-grid"),
        *("verl-role-layouts", "verl-resource-pool", "rollout-world-size", "nemo-rl-cluster"),
        *("rollout-expert-parallel", "nemo-rl-rollout-batch", "nemo-rl-generation"),
        *("swift-generation-batch", "slime-batch", "slime-engines"),
        *("allocation", "engine-placement"),
    ),
    Aspect.MEMORY: ("out-of-memory", "memory-estimate"),
    Aspect.INPUT_FILES: ("checkpoint", "data-files"),
}
_BY_RULE = {rule: aspect for aspect, rules in _RULES.items() for rule in rules}
_BY_SUBJECT = {"Megatron layouts": Aspect.LAYOUT}


def aspects_of(rule: str) -> list[Aspect]:
    """Return the aspects that stay open while `rule` is undecided."""
    if rule == ALL_RULES:
        return list(Aspect)
    subject = REGISTRY[rule].subject if rule in REGISTRY else ""
    return [_BY_RULE.get(rule) or _BY_SUBJECT.get(subject, Aspect.START_UP)]


class Gap(NamedTuple):
    aspect: Aspect
    reason: str


class Examined(NamedTuple):
    """How far one launch was checked."""

    path: str
    """The script or config that was checked."""
    span: Span
    label: str
    """Tells the launches of one config apart."""
    claimed: bool
    """Whether any check applied to it."""
    gaps: frozenset[Gap]
    unclaimed: frozenset[Unchecked] = frozenset()
    """The gaps that no undecided rule reports."""
    megatron: bool = False
    """Whether it runs on Megatron Core."""
    sources: frozenset[str] = frozenset()


class Coverage:
    """What the checks of one launch have looked at."""

    def __init__(self) -> None:
        self.claimed: set[Aspect] = set()
        self.megatron = False
        """Whether Megatron's rules were applied."""
        self.sources: set[str] = set()
        """The packages and scripts that were read, other than Megatron, as output shows them."""
        self.skipped: dict[Aspect, str] = {}

    def claim(self, *aspects: Aspect) -> None:
        """Say that a check looked at these. It must yield an Unchecked for what it left open."""
        self.claimed.update(aspects)

    def skip(self, aspect: Aspect, reason: str) -> None:
        """Say why a check could not look, and what would help. This outweighs any claim."""
        self.skipped.setdefault(aspect, reason)

    def examined(self, path: str, span: Span, label: str, found: Iterable[Finding]) -> Examined:
        """Sum up, once all checks have run and `found` holds their findings."""
        undecided = [each for each in found if isinstance(each, Unchecked)]
        gaps = {Gap(aspect, each.reason) for each in undecided for aspect in aspects_of(each.rule)}
        reasons = {each: _UNCLAIMED[each] for each in Aspect if each not in self.claimed}
        reasons |= self.skipped
        reported = {gap.aspect for gap in gaps}
        silent = [Gap(*each) for each in reasons.items() if each[0] not in reported]
        texts = [f"{aspect.value}: {reason}" for aspect, reason in silent]
        if not self.claimed and not undecided:
            reason = next(iter(self.skipped.values()), "no rule applies to this trainer")
            silent, texts = [Gap(aspect, reason) for aspect in Aspect], [reason]
        unclaimed = frozenset(Unchecked(NOT_CHECKED.id, path, text) for text in texts)
        gaps.update(silent)
        claimed, sources = bool(self.claimed), frozenset(self.sources)
        return Examined(
            path, span, label, claimed, frozenset(gaps), unclaimed, self.megatron, sources
        )

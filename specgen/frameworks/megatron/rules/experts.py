"""Mixtures of experts and multi-token prediction."""

from __future__ import annotations

from specgen.frameworks.megatron.arguments import CP, EP, ETP, TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import has_expert_layer, layer_pattern
from specgen.frameworks.megatron.sizes import Sizes

_EXPERTS = "--num-experts 8"

Family(
    "ep-needs-experts",
    "Expert parallelism needs a model with experts.",
    fails=f"{EP} 2",
    passes=f"{EP} 2 {_EXPERTS}",
    layout=True,
).needs("EP > 1", "experts")

EXPERTS_EP = Family(
    "experts-ep",
    "The experts do not divide among the expert-parallel ranks.",
    fails=f"--num-experts 6 {EP} 4",
    passes=f"--num-experts 6 {EP} 2",
    layout=True,
)


@EXPERTS_EP.check()
def _experts_ep(m: Sizes) -> Problems:
    """EP divides the number of experts."""
    if m.ep > 1 and m.experts and m.experts % m.ep:
        yield problem(f"{m.ep} does not divide {m.experts}", m.ep, m.experts)


NEEDS_SP = Family(
    "moe-tp-needs-sp",
    "Experts under tensor parallelism need sequence parallelism.",
    fails=f"{_EXPERTS} {TP} 2",
    passes=f"{_EXPERTS} {TP} 2 --sequence-parallel",
    layout=True,
)


@NEEDS_SP.check()
def _needs_sp(m: Sizes) -> Problems:
    """Training experts with TP > 1 needs `--sequence-parallel`, or fails at the first step. Up to
    0.14, EP > 1 with TP > 1 needs it for inference too."""
    if m.tp == 1 or m["--sequence-parallel"]:
        return
    if m.release <= 14 and m.ep > 1:
        yield problem(f"{m.tp} with {m.ep} needs --sequence-parallel", m.tp, m.ep)
    elif m.trains and m.experts and has_expert_layer(m):
        yield problem(
            f"training {m.experts} with {m.tp} needs --sequence-parallel",
            m.tp,
            m.experts,
            late=True,
        )


_FREQUENCY = "--moe-layer-freq"
LAYER_FREQ = Family(
    "moe-layer-freq",
    "The list of expert layers does not match the model.",
    fails=f"{_EXPERTS} {_FREQUENCY} '([0]*3+[1]*11)'",
    passes=f"{_EXPERTS} {_FREQUENCY} '([0]*3+[1]*13)'",
    late=True,
    layout=True,
)


@LAYER_FREQ.check(since=10, given=_FREQUENCY)
def _layer_freq(m: Sizes) -> Problems:
    """A list has one entry for each layer, each 0 or 1."""
    pattern = m[_FREQUENCY]
    if not isinstance(pattern, list) or not m.experts or layer_pattern(m) or m["--spec"]:
        return
    if len(pattern) != m.layers:
        yield problem(
            f"{_FREQUENCY} has {len(pattern)} entries for {m.layers}", _FREQUENCY, m.layers
        )
    elif max(pattern, default=0) > 1:
        yield problem(f"{_FREQUENCY} holds a {max(pattern)}; only 0 and 1 are allowed", _FREQUENCY)


_GROUP_TOPK, _GROUPS = "--moe-router-group-topk", "--moe-router-num-groups"
ROUTER_GROUPS = Family(
    "moe-router-groups",
    "Group-limited routing does not fit the experts.",
    fails=f"{_EXPERTS} {_GROUP_TOPK} 2 {_GROUPS} 3",
    passes=f"{_EXPERTS} {_GROUP_TOPK} 2 {_GROUPS} 4",
    layout=True,
).needs(_GROUP_TOPK, _GROUPS, since=11)


@ROUTER_GROUPS.check(since=11, given=_GROUP_TOPK)
def _router_groups(m: Sizes) -> Problems:
    """The groups divide the experts, and no more are chosen than there are."""
    chosen, groups = m.optional(_GROUP_TOPK), m.optional(_GROUPS, "{} router groups")
    if chosen and groups:
        if not m.experts:
            yield problem(f"{groups} need --num-experts", groups)
        elif m.experts % groups:
            yield problem(f"{groups} do not divide {m.experts}", groups, m.experts)
        elif chosen > groups:
            yield problem(f"{chosen} is more than {groups}", chosen, groups)


TOPK = Family(
    "moe-topk-experts",
    "Each token is routed to more experts than there are.",
    fails="--num-experts 2 --moe-router-topk 4",
    passes="--num-experts 4 --moe-router-topk 4",
    late=True,
    layout=True,
)


@TOPK.check(given="--num-experts")
def _topk(m: Sizes) -> Problems:
    """Top-k is at most the number of experts, or the first forward pass fails."""
    if m.experts and (topk := m.size("--moe-router-topk")) > m.experts and has_expert_layer(m):
        yield problem(f"{topk} is more than {m.experts}", topk, m.experts)


FFN_ETP = Family(
    "moe-ffn-etp",
    "An expert's width does not divide among its tensor-parallel ranks.",
    fails=f"{_EXPERTS} --moe-ffn-hidden-size 1022 {ETP} 4",
    passes=f"{_EXPERTS} --moe-ffn-hidden-size 1022 {ETP} 2",
    late=True,
    layout=True,
)


@FFN_ETP.check()
def _ffn_etp(m: Sizes) -> Problems:
    """ETP divides an expert's FFN size, or the model cannot be built."""
    if m.etp > 1 and m.experts:
        width = m.optional("--moe-ffn-hidden-size", "expert FFN size {}") or m.ffn
        if width % m.etp and has_expert_layer(m):
            yield problem(f"{m.etp} does not divide {width}", m.etp, width)


_MTP = "--mtp-num-layers 1 --position-embedding-type rope"
Family(
    "mtp-position-embedding",
    "Multi-token prediction does not support this position embedding.",
    fails="--mtp-num-layers 1",
    passes=_MTP,
    layout=True,
).needs(
    "--mtp-num-layers",
    "--position-embedding-type=rope|none or --use-rotary-position-embeddings",
    12,
    16,
).needs("--mtp-num-layers", "--position-embedding-type=rope|none", since=17)

Family(
    "mtp-cp",
    "Multi-token prediction does not support context parallelism.",
    fails=f"MEGATRON=0.13 {_MTP} {CP} 2",
    passes=f"MEGATRON=0.14 {_MTP} {CP} 2",
    layout=True,
).excludes("--mtp-num-layers", "CP > 1", 12, 13)

"""How the ranks are laid out in the dense and the expert grid."""

from __future__ import annotations

from math import prod

from specgen.frameworks.megatron.arguments import CP, EP, ETP, PP, TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.sizes import Sizes

WORLD_SIZE = Family(
    "world-size",
    "The GPUs do not divide into whole copies of the model.",
    fails=f"{TP} 4 {PP} 4",
    passes=f"{TP} 4 {PP} 2",
    layout=True,
)


@WORLD_SIZE.check()
def _world_size(m: Sizes) -> Problems:
    """TP x PP x CP divides the world size. A separate encoder pipeline (up to 0.13) adds its
    ranks to each copy, and weight shards (from 0.19) take the place of TP."""
    ranks, text, factors = m.grid
    if ranks > 1 and m.world % ranks:
        verb = "cannot hold" if ranks > m.world else "do not divide into copies of"
        yield problem(f"{m.world} {verb} the model grid {text} = {ranks}", *factors, m.world)


@WORLD_SIZE.check(until=13, given="--encoder-tensor-model-parallel-size")
def _encoder(m: Sizes) -> Problems:
    """The encoder's TP is at most the decoder's, and divides the attention heads."""
    tp = m.size("--encoder-tensor-model-parallel-size", "encoder TP {}")
    if tp > m.tp:
        yield problem(f"{tp} is above the decoder's {m.tp}", tp, m.tp)
    elif tp > 0 and m.heads % tp:
        yield problem(f"{tp} does not divide {m.heads}", tp, m.heads)


@WORLD_SIZE.check(since=19, given="--tensor-parallel-num-weight-shards")
def _shards(m: Sizes) -> Problems:
    """Weight shards are a multiple of TP."""
    if m.dense_width % m.tp:
        yield problem(f"{m.dense_width} is not a multiple of {m.tp}", m.dense_width, m.tp)


EP_DIVIDES_DP = Family(
    "ep-divides-dp",
    "Experts are spread over more data-parallel ranks than there are.",
    fails=f"MEGATRON=0.9 --num-experts 8 {EP} 8 {PP} 2",
    passes=f"MEGATRON=0.9 --num-experts 8 {EP} 4 {PP} 2",
    layout=True,
)


@EP_DIVIDES_DP.check(until=9)
def _ep_divides_dp(m: Sizes) -> Problems:
    """EP divides DP. Later releases do not need this; a project that wants it as its own policy
    in any release gives the rule a severity under `rules` in specgen.yaml."""
    if m.ep > 1 and m.dp % m.ep:
        policy = m.release > 9
        why = ", as this project's policy asks" if policy else ""
        yield problem(f"{m.ep} does not divide {m.dp}{why}", m.ep, m.dp, policy=policy)


EXPERT_WORLD_SIZE = Family(
    "expert-world-size",
    "The GPUs do not divide into whole copies of the experts.",
    fails=f"GPUS=16 {TP} 2 {PP} 2 {EP} 8 --num-experts 8 --sequence-parallel",
    passes=f"GPUS=16 {TP} 2 {PP} 2 {EP} 8 --num-experts 8 --sequence-parallel {ETP} 1",
    layout=True,
)


@EXPERT_WORLD_SIZE.check(since=10)
def _expert_world_size(m: Sizes) -> Problems:
    """ETP x EP x PP divides the world size, in dense models too. An unset ETP follows TP."""
    etp, ep, pp = m.expert_width, m.ep, m.pp
    ranks = etp * ep * pp
    if ranks > 1 and (world := m.expert_world) % ranks:
        verb = "cannot hold" if ranks > world else "do not divide into copies of"
        yield problem(
            f"{world} {verb} the expert grid {etp} x {ep} x {pp} = {ranks}", ep, etp, pp, world
        )


@EXPERT_WORLD_SIZE.check(since=19, given="--expert-tensor-parallel-num-weight-shards")
def _expert_shards(m: Sizes) -> Problems:
    """Expert weight shards are a multiple of ETP."""
    if m.expert_width % m.etp:
        yield problem(f"{m.expert_width} is not a multiple of {m.etp}", m.expert_width, m.etp)


_MAPPING = "--use-tp-pp-dp-mapping"
RANK_ORDER = Family(
    "rank-order",
    "The tp-pp-dp rank order does not fit this layout.",
    fails=f"{_MAPPING} {PP} 2 {CP} 2",
    passes=f"{_MAPPING} {PP} 2",
    layout=True,
).excludes(_MAPPING, "CP > 1 or EP > 1", until=10)


@RANK_ORDER.check(since=11, given=_MAPPING)
def _rank_order(m: Sizes) -> Problems:
    """With that order and PP > 1, the dense and expert grids must form the same pipeline groups,
    which needs expert DP equal to DP."""
    if m[_MAPPING] and m.pp > 1 and m.edp != m.dp:
        yield problem(
            f"{_MAPPING} with {m.pp} needs {m.edp} to equal {m.dp}", _MAPPING, m.edp, m.dp
        )


_INSTANCES = "--num-distributed-optimizer-instances"
INSTANCES = Family(
    "dist-opt-instances",
    "The optimizer's instances do not divide the data-parallel ranks.",
    fails=f"--use-distributed-optimizer {_INSTANCES} 3",
    passes=f"--use-distributed-optimizer {_INSTANCES} 2",
    layout=True,
)


@INSTANCES.check(since=10, given=_INSTANCES)
def _instances(m: Sizes) -> Problems:
    """The instances divide DP x CP (DP alone in 0.10), and from 0.13 expert DP too. More than one
    needs the distributed optimizer, and in 0.12 also EP 1."""
    count = m.size(_INSTANCES, "{} optimizer instances")
    if count == 1:
        return
    if m.release == 10 and m.dp % count:
        yield problem(f"{count} do not divide {m.dp}", count, m.dp)
    elif m.dp * m.cp % count:
        yield problem(f"{count} do not divide {m.dp} x {m.cp}", count, m.dp)
    elif m.release >= 13 and m.edp % count:
        yield problem(f"{count} do not divide {m.edp}", count, m.edp)
    elif m.trains and not (m["--use-distributed-optimizer"] or m["--use-megatron-fsdp"]):
        yield problem(f"{count} need --use-distributed-optimizer", count, late=True)
    elif m.trains and m.release == 12 and m.ep > 1:
        yield problem(f"{count} exclude {m.ep} in 0.12", count, m.ep, late=True)


_LEVELS = "--hierarchical-context-parallel-sizes"
HIERARCHICAL_CP = Family(
    "hierarchical-cp",
    "The levels of context parallelism do not make up CP.",
    fails=f"{CP} 8 {_LEVELS} 2 2",
    passes=f"{CP} 4 {_LEVELS} 2 2",
    layout=True,
).needs("--cp-comm-type=a2a+p2p", _LEVELS, since=10)


@HIERARCHICAL_CP.check(since=10, given=_LEVELS)
def _hierarchical_cp(m: Sizes) -> Problems:
    """The product of the levels equals CP."""
    if (levels := m[_LEVELS]) and prod(levels) != m.cp:
        text = " x ".join(map(str, levels))
        yield problem(
            f"the context-parallel levels {text} do not multiply to {m.cp}", _LEVELS, m.cp
        )

"""Whether the model's widths and its sequence can be split."""

from __future__ import annotations

from specgen.core.sizes import UnknownSize
from specgen.frameworks.megatron.arguments import CP, TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import has_dense_mlp, layer_pattern
from specgen.frameworks.megatron.sizes import Sizes

_GQA = "--group-query-attention --num-query-groups"

HEADS_TP = Family(
    "heads-tp",
    "The attention heads do not divide among the tensor-parallel ranks.",
    fails=f"--num-attention-heads 4 {TP} 8",
    passes=f"--num-attention-heads 4 {TP} 4",
    layout=True,
)


@HEADS_TP.check()
def _heads_tp(m: Sizes) -> Problems:
    """TP divides the attention heads."""
    if m.tp > 1 and m.heads % m.tp:
        yield problem(f"{m.tp} does not divide {m.heads}", m.tp, m.heads)


QUERY_GROUPS = Family(
    "query-groups-tp",
    "The query groups do not divide among the tensor-parallel ranks.",
    fails=f"MEGATRON=0.15 {_GQA} 2 {TP} 8",
    passes=f"MEGATRON=0.16 {_GQA} 2 {TP} 8",
    layout=True,
)


@QUERY_GROUPS.check()
def _query_groups(m: Sizes) -> Problems:
    """TP divides the query groups; from 0.16 the groups may divide TP instead. With
    `--group-query-attention` their number defaults to 1."""
    if m.tp > 1 and (groups := m.query_groups) and groups % m.tp:
        if m.release < 16:
            later = "0.16 and later accept this" if m.tp % groups == 0 else None
            yield problem(f"{m.tp} does not divide {groups}", m.tp, groups, hint=later)
        elif m.tp % groups:
            yield problem(f"neither of {m.tp} and {groups} divides the other", m.tp, groups)


HIDDEN_HEADS = Family(
    "hidden-heads",
    "The hidden size does not divide into heads.",
    fails="--num-attention-heads 12",
    passes="--num-attention-heads 12 --kv-channels 64",
    layout=True,
)


@HIDDEN_HEADS.check()
def _hidden_heads(m: Sizes) -> Problems:
    """The attention heads divide the hidden size, unless `--kv-channels` is given."""
    if not m.args.given("--kv-channels") and m.hidden % m.heads:
        yield problem(
            f"{m.heads} do not divide {m.hidden}", m.heads, m.hidden, hint="or give --kv-channels"
        )


FFN_TP = Family(
    "ffn-tp",
    "The feed-forward width does not divide among the tensor-parallel ranks.",
    fails=f"--ffn-hidden-size 2730 {TP} 4",
    passes=f"--ffn-hidden-size 2730 {TP} 2",
    late=True,
    layout=True,
)


@FFN_TP.check()
def _ffn_tp(m: Sizes) -> Problems:
    """TP divides the FFN size, in a model that has a dense feed-forward layer."""
    if m.tp > 1 and m.ffn % m.tp and has_dense_mlp(m):
        yield problem(f"{m.tp} does not divide {m.ffn}", m.tp, m.ffn)


SEQ_CP = Family(
    "seq-cp",
    "The sequence does not divide among the context-parallel ranks.",
    fails=f"--seq-length 1020 {CP} 4",
    passes=f"--seq-length 1020 {CP} 2",
    layout=True,
)


@SEQ_CP.check()
def _seq_cp(m: Sizes) -> Problems:
    """With CP > 1, 2 x CP divides `--seq-length`: each rank takes two pieces of it."""
    if m.cp > 1 and m["--seq-length"] is not None and m.sequence % (2 * m.cp):
        yield problem(f"2 x {m.cp} does not divide {m.sequence}", m.cp, m.sequence)


SEQ_SP = Family(
    "seq-sp",
    "The sequence does not divide for sequence parallelism.",
    fails=f"--seq-length 1022 {TP} 4 --sequence-parallel",
    passes=f"--seq-length 1022 {TP} 2 --sequence-parallel",
    late=True,
    layout=True,
)


@SEQ_SP.check()
def _seq_sp(m: Sizes) -> Problems:
    """With sequence parallelism, TP divides each context-parallel rank's share of the sequence.
    Megatron fails on this only at the first step."""
    if m.trains and m.sequence_parallel and m.sequence // m.cp % m.tp:
        if m.launch.entry and (not m.entry_name.startswith("pretrain_") or "vlm" in m.entry_name):
            raise UnknownSize(f"{m.entry_name} may pad the sequence")
        share = f"{m.sequence} / {m.cp}" if m.cp > 1 else f"{m.sequence}"
        yield problem(
            f"sequence parallelism needs {m.tp} to divide {share}", m.tp, m.sequence, m.cp
        )


MAX_POSITION = Family(
    "seq-max-position",
    "The sequence is longer than the position embeddings.",
    fails="--seq-length 8192",
    passes="--seq-length 4096",
    layout=True,
)


@MAX_POSITION.check()
def _max_position(m: Sizes) -> Problems:
    """`--max-position-embeddings` is at least each sequence length, with RoPE too."""
    most = m.size("--max-position-embeddings")
    for length in (m.sequence, m.optional("--decoder-seq-length")):
        if length and length > most:
            yield problem(f"{length} is above {most}", length, most)


HEADS_GROUPS = Family(
    "heads-query-groups",
    "The attention heads do not divide into query groups.",
    fails=f"{_GQA} 3",
    passes=f"{_GQA} 4",
    late=True,
    layout=True,
)


@HEADS_GROUPS.check(given="--group-query-attention")
def _heads_groups(m: Sizes) -> Problems:
    """The query groups divide the heads, or the first forward pass cannot reshape them."""
    if (groups := m.query_groups) and m.heads % groups:
        if m["--multi-latent-attention"] or "*" not in (layer_pattern(m) or "*"):
            return
        yield problem(f"{groups} do not divide {m.heads}", groups, m.heads)


A2A_HEADS = Family(
    "cp-a2a-heads",
    "All-to-all context parallelism cannot split the heads.",
    fails=f"--num-attention-heads 4 {CP} 8 --cp-comm-type a2a",
    passes=f"--num-attention-heads 4 {CP} 4 --cp-comm-type a2a",
    layout=True,
    severity="warning",
)


@A2A_HEADS.check(since=10, given="--cp-comm-type")
def _a2a_heads(m: Sizes) -> Problems:
    """With `a2a`, TP x CP divides the heads. Megatron does not check; its kernels should."""
    if m.cp > 1 and "a2a" in m["--cp-comm-type"] and m.heads % (m.tp * m.cp):
        yield problem(f"a2a needs {m.tp} x {m.cp} to divide {m.heads}", m.cp, m.tp, m.heads)


PER_LAYER = Family(
    "per-layer-list",
    "A per-layer setting does not match the number of layers.",
    fails="--no-rope-freq 3",
    passes="--no-rope-freq 4",
    layout=True,
)


@PER_LAYER.check(since=10, given="--cp-comm-type")
def _comm_types(m: Sizes) -> Problems:
    """Several `--cp-comm-type` values number one per layer (from 0.12, only with CP > 1)."""
    count = len(m["--cp-comm-type"])
    if count > 1 and (m.release < 12 or m.cp > 1) and count != m.layers:
        yield problem(
            f"--cp-comm-type has {count} values for {m.layers}", "--cp-comm-type", m.layers
        )


@PER_LAYER.check(since=13, given="--no-rope-freq")
def _no_rope(m: Sizes) -> Problems:
    """A number for `--no-rope-freq` divides the layers; a list has one entry for each."""
    flag = "--no-rope-freq"
    if isinstance(value := m[flag], list):
        if value and len(value) != m.layers:
            yield problem(f"{flag} has {len(value)} entries for {m.layers}", flag, m.layers)
    elif value and m.layers % value:
        yield problem(f"{flag} {value} does not divide {m.layers}", flag, m.layers)

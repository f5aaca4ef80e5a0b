"""The numbers that decide a job's memory. They are hashable, so equal jobs are counted once."""

from __future__ import annotations

from typing import NamedTuple

# A layer is a string of blocks, such as "*-". These are the symbols of Megatron's hybrid patterns.
ATTENTION, LATENT_ATTENTION, MAMBA, DELTA_NET, MLP, MOE = "*+MG-E"


class Attention(NamedTuple):
    heads: int
    groups: int
    head_size: int
    gated: bool
    qk_norm: bool
    qkv_bias: bool


class LatentAttention(NamedTuple):
    q_rank: int
    """0 where the query is not compressed."""
    kv_rank: int
    qk_size: int
    rope_size: int
    v_size: int
    replicated: bool
    """Whether each TP rank holds the whole of the down projections."""


class Experts(NamedTuple):
    total: int
    top_k: int
    ffn: int
    shared_ffn: int
    latent: int
    """The width that experts work in. 0 where it is the hidden size."""


class Mamba(NamedTuple):
    heads: int
    head_size: int
    groups: int
    state_size: int


class DeltaNet(NamedTuple):
    key_width: int
    value_width: int
    value_heads: int
    key_size: int
    kernel: int


class Model(NamedTuple):
    hidden: int
    ffn: int
    gated: bool
    bias: bool
    norm_bias: bool
    positions: int
    """Rows of the learned position embedding."""
    tied: bool
    attention: Attention
    latent: LatentAttention | None
    experts: Experts | None
    mamba: Mamba | None
    delta_net: DeltaNet | None
    mtp_layer: str
    mtp_shared: bool
    """Whether one layer serves every depth of multi-token prediction (MTP)."""


class ModelChunk(NamedTuple):
    """A virtual pipeline stage. The first also has the embedding, and the last the loss."""

    layers: tuple[str, ...]
    mtp_depths: int = 0


class Grid(NamedTuple):
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1
    etp: int = 1
    sequence_parallel: bool = False


class Storage(NamedTuple):
    """Bytes for each parameter, and the ranks that share them."""

    weight: int
    gradient: int
    master: int
    moments: float
    embedding_moments: float
    """Muon leaves embeddings to Adam."""
    step_gradient: int
    """The copy of a 16-bit gradient that the optimizer step makes."""
    sharded: int
    """0 for nothing, 1 for the optimizer, 2 for gradients too, and 3 for weights too."""
    copies: float
    """The ranks that hold the same dense parameters, and so can share. Infinite if unknown."""
    expert_copies: float


class Step(NamedTuple):
    """How forward and backward passes run."""

    sequence: int
    """0 where activations cannot be counted."""
    micro_batch: int
    microbatches: int
    group: int
    """The microbatches that run through one chunk before the next chunk has its turn."""
    element: int
    """Bytes of an activation."""
    fp8: bool
    attention: str
    """The kernel: "fused", "flash" or "unfused"."""
    loss: str
    """The kernel: "te", "native" or "unfused"."""
    deferred: int
    """The microbatches whose output layer waits for the end of the step to get its gradient."""
    capacity: float
    """The rows that experts get, as a share of an even routing."""
    features: frozenset[str]
    """The switches that change which tensors exist. `blocks` and `estimate` name them."""
    dropped: frozenset[str]
    """The modules that are recomputed or offloaded, by Megatron's names."""
    recompute: str
    """For whole layers: "uniform", "block" or empty."""
    recompute_layers: int


class Workload(NamedTuple):
    model: Model
    vocabulary: int
    """With padding."""
    least_vocabulary: int
    """What the lower bound may count. It is less where the vocabulary is a guess."""
    chunks: tuple[ModelChunk, ...]
    """In the order of the model, so rank r has chunks r, r + PP and so on."""
    grid: Grid
    storage: Storage
    step: Step

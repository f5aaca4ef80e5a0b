"""What each kind of block holds on one rank: its parameters, and its tensors for one microbatch.

The shapes are those of Megatron Core's modules. An activation counts if autograd saves it.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from specgen.frameworks.memory import workload
from specgen.frameworks.memory.workload import Grid, Model, Step

FP32 = 4
_MAMBA_KERNEL, _MAMBA_CHUNK = 4, 128  # MambaMixer's d_conv and chunk_size, which have no flags
_DELTA_CHUNK = 64  # the chunk length of the gated delta rule's kernel

Matrix = tuple[int, int]
Saved = tuple[float, str]
"""Bytes, and the modules whose recomputation or offload frees them, with spaces between."""


class Block(NamedTuple):
    matrices: tuple[Matrix, ...]
    """Of the linear layers, apart from the experts'."""
    dense: int
    """Parameters: the matrices, and norms, biases and the like."""
    expert: int
    expert_matrices: tuple[Matrix, ...]
    """Of one expert."""
    kept: float
    """Bytes from the forward pass until the backward pass."""
    scratch: float
    """Further bytes while its own backward pass runs."""


@lru_cache(maxsize=1024)
def block(kind: str, model: Model, grid: Grid, step: Step) -> Block:
    return _KINDS[kind](Shapes(model, grid, step))


class Shapes:
    """The sizes that all blocks share."""

    def __init__(self, model: Model, grid: Grid, step: Step) -> None:
        self.model, self.grid, self.step = model, grid, step
        self.tokens = step.sequence * step.micro_batch / grid.cp
        self.own_tokens = self.tokens / grid.tp if grid.sequence_parallel else self.tokens
        """Between the tensor-parallel regions."""
        self.stream = self.own_tokens * model.hidden * step.element
        """Bytes of the tensor that one block hands to the next."""
        self.norm = model.hidden * (2 if model.norm_bias else 1)
        self.dropout_mask = self.stream / step.element if self.has("hidden dropout") else 0
        self.cast = 1 / step.element if step.fp8 else 1
        """An FP8 linear layer saves its input in one byte."""

    def has(self, feature: str) -> bool:
        return feature in self.step.features

    def split(self, width: float) -> float:
        """Count the bytes of an activation whose `width` is divided among the TP ranks."""
        return self.tokens * width / self.grid.tp * self.step.element

    def block(
        self,
        matrices: Iterable[Matrix],
        vectors: int,
        saved: Iterable[Saved],
        scratch: float,
        experts: tuple[int, tuple[Matrix, ...]] = (0, ()),
    ) -> Block:
        """Build a block, with what each has: a norm in front, and the residual's dropout behind."""
        kept, freed = self.dropout_mask, 0.0
        for size, modules in saved:
            if self.step.dropped.isdisjoint(modules.split()):
                kept += size
            else:
                freed += size
        matrices = tuple(matrices)
        dense = sum(rows * columns for rows, columns in matrices) + vectors + self.norm
        # The gradients of the block's output and of its input, and what comes back for them.
        return Block(matrices, dense, *experts, kept, scratch + freed + 2 * self.stream)


def _core_attention(s: Shapes, q: int, k: int, v: int, out: int) -> tuple[list[Saved], float]:
    """Return what attention over these widths saves, and its scratch."""
    step, heads = s.step, s.model.attention.heads
    if step.attention != "unfused":
        saved = [
            (s.split(q + k + v), "mla_up_proj offload_core_attn"),
            (s.split(out), "offload_attn_proj"),
            (s.split(heads) / step.element * FP32, ""),  # the softmax's sums
        ]
        # The projection saves a copy of its own if the kernel's output has another order (Flash
        # Attention puts the batch first), other tokens (all-to-all CP) or another type.
        reordered = step.attention == "flash" and step.micro_batch > 1
        if reordered or s.has("all-to-all CP") or step.fp8:
            saved.append((s.split(out) * s.cast, "core_attn"))
        # The gradients of all four, and the query's again in an fp32 accumulator.
        return saved, s.split(q + k + v + out) + s.split(q) / step.element * FP32
    scores = s.tokens * step.sequence * heads / s.grid.tp
    each = step.element
    if s.has("fp32 softmax") and each < FP32:
        each = FP32 if s.has("attention dropout") else FP32 + each
    if s.has("attention dropout"):
        each += 1 + step.element  # the mask, and the probabilities after it
    saved = [
        (s.split(2 * q + out), "mla_up_proj offload_core_attn"),  # K and V repeat for each head
        (s.split(out) * s.cast, "offload_attn_proj"),
        (scores * each, "core_attn offload_core_attn"),
    ]
    # The softmax has a gradient on each side. With dropout, one takes the place of its output.
    return saved, scores * step.element * (1 if s.has("attention dropout") else 2)


def _attention(s: Shapes) -> Block:
    a, hidden, tp = s.model.attention, s.model.hidden, s.grid.tp
    q, kv = a.heads * a.head_size, a.groups * a.head_size
    qkv = (q * (2 if a.gated else 1) + 2 * kv) // tp
    vectors = (qkv if a.qkv_bias else 0) + (hidden if s.model.bias else 0)
    kv = max(a.groups, tp) * a.head_size  # a rank works on at least one whole group
    saved, scratch = _core_attention(s, q, kv, kv, q)
    saved += [(s.stream, "offload_attn_norm"), (s.stream * s.cast, "offload_qkv_linear")]
    if a.qk_norm:
        vectors += 2 * a.head_size
        saved.append((s.split(q + kv), ""))
    if a.gated:
        saved.append((s.split(2 * q), ""))  # the gate, and the output after it
    return s.block([(qkv, hidden), (hidden, q // tp)], vectors, saved, scratch)


def _latent_attention(s: Shapes) -> Block:
    a, heads, hidden, tp = s.model.latent, s.model.attention.heads, s.model.hidden, s.grid.tp
    assert a
    q, v = heads * (a.qk_size + a.rope_size), heads * a.v_size
    down = [rank for rank in (a.q_rank, a.kv_rank + a.rope_size) if rank]
    matrices = [
        *((rank if a.replicated else rank // tp, hidden) for rank in down),
        (q // tp, a.q_rank or hidden),
        ((heads * a.qk_size + v) // tp, a.kv_rank),
        (hidden, v // tp),
    ]
    saved, scratch = _core_attention(s, q, q, v, v)
    compressed = s.stream / hidden * (a.q_rank + a.kv_rank)
    saved += [
        (s.stream, "offload_attn_norm"),
        (s.stream * s.cast, "layernorm offload_qkv_linear"),
        (compressed * s.cast, "mla_up_proj"),
        (compressed if s.model.attention.qk_norm else 0, ""),
    ]
    vectors = a.q_rank + a.kv_rank if s.model.attention.qk_norm else 0
    return s.block(matrices, vectors + (hidden if s.model.bias else 0), saved, scratch)


def _feed_forward(s: Shapes, ffn: int, width: int) -> tuple[tuple[Matrix, ...], int, int]:
    """Return one rank's matrices, its biases, and the width that is saved before the activation."""
    first = ffn * (2 if s.model.gated else 1)
    biases = first + width if s.model.bias else 0
    # Unfused, the product of a gated unit also saves the activated gate.
    return ((first, width), (width, ffn)), biases, first + (ffn if s.has("unfused gate") else 0)


def _mlp(s: Shapes) -> Block:
    ffn, column = s.model.ffn // s.grid.tp, s.tokens * s.step.element
    matrices, biases, inner = _feed_forward(s, ffn, s.model.hidden)
    saved = [
        (s.stream, "offload_mlp_norm"),
        (s.stream * s.cast, "mlp"),
        (column * (inner + ffn * s.cast), "mlp"),
    ]
    # The activation's backward pass has both gradients, when its own output is already free.
    return s.block(matrices, biases, saved, column * matrices[0][0])


def _moe(s: Shapes) -> Block:
    e, hidden, grid, element = s.model.experts, s.model.hidden, s.grid, s.step.element
    assert e
    ffn, width = e.ffn // grid.etp, e.latent or hidden
    expert, biases, inner = _feed_forward(s, ffn, width)
    count = e.total // grid.ep * (sum(rows * columns for rows, columns in expert) + biases)
    # With even routing a rank gets as many rows as it sends, from each rank of its ETP group.
    column = s.own_tokens * e.top_k * grid.etp * s.step.capacity * element
    weighted = ffn if s.has("unfused routing weights") else 0
    saved = [
        (s.stream, "offload_mlp_norm"),
        (s.stream, "layernorm"),
        (s.own_tokens * e.total * 2 * FP32, "moe"),  # the router's scores, before and after top-k
        (column * width * s.cast, "moe offload_expert_fc1"),
        (column * inner, "moe offload_moe_act"),
        (column * (weighted + ffn * s.cast), "moe moe_act"),
        (column / grid.etp * width if s.has("saved expert output") else 0, "moe"),
    ]
    matrices: list[Matrix] = [(e.latent, hidden), (hidden, e.latent)] if e.latent else []
    vectors = e.total * hidden  # the router
    if shared := e.shared_ffn // grid.tp:
        both, biases, inner = _feed_forward(s, shared, hidden)
        matrices, vectors = [*matrices, *both], vectors + biases
        saved.append((s.tokens * element * (inner + shared * s.cast), "moe shared_experts"))
    # Rows exist twice while they are sent or sorted. Later the activation has its gradients.
    scratch = column * max(2 * width, expert[0][0])
    return s.block(matrices, vectors, saved, scratch, (count, expert))


def _mamba(s: Shapes) -> Block:
    m, hidden, tp = s.model.mamba, s.model.hidden, s.grid.tp
    assert m
    inner = m.heads * m.head_size
    convolved = inner + 2 * m.groups * m.state_size
    projected = inner + convolved + m.heads
    # The convolution with its bias; dt, A and D for each head; the gated norm.
    vectors = (convolved * (_MAMBA_KERNEL + 1) + 3 * m.heads + inner) // tp
    # The fused scan saves its input, and its output before the gate. The norm and the projection
    # save theirs.
    saved = [(s.stream * (1 + s.cast), ""), (s.split(projected + inner * (2 + s.cast)), "")]
    # Its backward pass convolves again, and has each chunk's state and its gradient in fp32.
    states = s.split(inner * m.state_size / _MAMBA_CHUNK) / s.step.element * FP32
    scratch = s.split(projected + 2 * convolved + inner) + 2 * states
    return s.block([(projected // tp, hidden), (hidden, inner // tp)], vectors, saved, scratch)


def _delta_net(s: Shapes) -> Block:
    d, hidden, tp = s.model.delta_net, s.model.hidden, s.grid.tp
    assert d
    value = d.value_width
    convolved = 2 * d.key_width + value
    projected = convolved + value + 2 * d.value_heads
    vectors = (convolved * d.kernel + 2 * d.value_heads) // tp + value // d.value_heads
    # The rule saves Q and K for each value head, V, and a square matrix for each chunk.
    rule = d.value_heads * (2 * d.key_size + _DELTA_CHUNK) + value
    widths = projected + convolved + rule + value * (1 + s.cast)
    saved = [(s.stream * (1 + s.cast), ""), (s.split(widths), "")]
    scratch = s.split(rule + 2 * value * d.key_size / _DELTA_CHUNK)  # gradients, and chunk states
    return s.block([(projected // tp, hidden), (hidden, value // tp)], vectors, saved, scratch)


_KINDS = {
    workload.ATTENTION: _attention,
    workload.LATENT_ATTENTION: _latent_attention,
    workload.MLP: _mlp,
    workload.MOE: _moe,
    workload.MAMBA: _mamba,
    workload.DELTA_NET: _delta_net,
}

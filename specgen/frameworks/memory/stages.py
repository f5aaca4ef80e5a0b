"""Adds the blocks up to the memory of one rank of each pipeline stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from specgen.frameworks.memory.blocks import FP32, Block, Shapes, block
from specgen.frameworks.memory.workload import Grid, ModelChunk, Step, Workload

# The workspaces for cuBLAS, as Transformer Engine and PyTorch size them. Megatron's tests set
# PyTorch's to the larger size on any card, with CUBLAS_WORKSPACE_CONFIG=:4096:8.
_WORKSPACE = 32 * 2**20
_TE_WORKSPACE_BEFORE_HOPPER, _TORCH_WORKSPACE_BEFORE_HOPPER = 4 * 2**20, 8 * 2**20
_GROUPED_GEMM_STREAMS = 4  # each has a workspace of Transformer Engine's


class Parameters(NamedTuple):
    dense: int
    expert: int
    vocabulary: int
    """Those of the word embedding and the output layer."""


class Stage(NamedTuple):
    """Bytes on one rank. The last five add up to the peak."""

    parameters: int
    certain: Parameters
    """Without the embeddings of a vocabulary that is only a guess."""
    state: int
    """Weights, gradients and optimizer state at their least: the lower bound."""
    weights: int
    gradients: int
    optimizer: int
    activations: int
    """At the fullest moment, with the logits and the temporary tensors of that moment."""
    buffers: int

    @property
    def parts(self) -> dict[str, int]:
        return dict(zip(self._fields[-5:], self[-5:], strict=True))

    @property
    def peak(self) -> int:
        return sum(self[-5:])


class _Pass(NamedTuple):
    """Bytes of one microbatch in one chunk."""

    kept: float
    scratch: float
    """The most that is there on top of `kept` at any moment."""


def _chain(parts: Iterable[_Pass | Block]) -> _Pass:
    """Add up parts that run one after another.

    When the backward pass reaches a part, the parts after it have freed what they kept.
    """
    kept = scratch = 0.0
    for part in parts:
        kept, scratch = kept + part.kept, max(scratch - part.kept, part.scratch)
    return _Pass(kept, scratch)


@lru_cache(maxsize=1024)
def stages(work: Workload) -> tuple[Stage, ...]:
    counter = _Counter(work)
    return tuple(counter.stage(rank) for rank in range(work.grid.pp))


def model_parameters(work: Workload) -> int:
    """Count the parameters of the whole model. One that several ranks hold counts once."""
    return sum(_Counter(work._replace(grid=Grid())).parameters(0))


class _Counter:
    def __init__(self, work: Workload) -> None:
        self.work, self.step, self.last = work, work.step, len(work.chunks) - 1
        self.shapes = Shapes(work.model, work.grid, work.step)
        self.table = work.vocabulary // work.grid.tp * work.model.hidden
        """The parameters of a word embedding."""
        layers = {layer for chunk in work.chunks for layer in chunk.layers}
        kinds = set("".join(layers) + work.model.mtp_layer)
        self.blocks = {kind: block(kind, work.model, work.grid, work.step) for kind in kinds}
        self.layers = {
            layer: _chain(self.blocks[kind] for kind in layer)
            for layer in (*layers, work.model.mtp_layer)
        }

    def _chunks(self, rank: int) -> Sequence[ModelChunk]:
        return self.work.chunks[rank :: self.work.grid.pp]

    def _mtp_layers(self, rank: int) -> int:
        depths = sum(chunk.mtp_depths for chunk in self._chunks(rank))
        return min(depths, 1) if self.work.model.mtp_shared else depths

    def _blocks(self, rank: int) -> list[tuple[Block, int]]:
        kinds = "".join("".join(chunk.layers) for chunk in self._chunks(rank))
        kinds += self.work.model.mtp_layer * self._mtp_layers(rank)
        return [(each, kinds.count(kind)) for kind, each in self.blocks.items() if kind in kinds]

    def parameters(self, rank: int) -> Parameters:
        model, grid, norm = self.work.model, self.work.grid, self.shapes.norm
        blocks, mtp = self._blocks(rank), self._mtp_layers(rank)
        embeds, is_last = rank == 0 or mtp > 0, rank == grid.pp - 1
        dense = sum(each.dense * count for each, count in blocks)
        # An MTP layer norms its two inputs and its output, and projects the inputs to one.
        dense += mtp * (3 * norm + 2 * model.hidden**2 // grid.tp)
        dense += (model.positions * model.hidden if embeds else 0) + (norm if is_last else 0)
        tables = int(embeds or is_last) if model.tied else embeds + is_last
        expert = sum(each.expert * count for each, count in blocks)
        return Parameters(dense, expert, tables * self.table)

    def _state(self, held: Parameters) -> tuple[int, int, int, float]:
        """Count weights, gradients, optimizer state, and the optimizer's copy of the gradients."""
        s = self.work.storage
        whole = sum(held)
        share = (held.dense + held.vocabulary) / s.copies + held.expert / s.expert_copies
        optimized = share if s.sharded else whole
        embeddings = held.vocabulary / (s.copies if s.sharded else 1)
        moments = (optimized - embeddings) * s.moments + embeddings * s.embedding_moments
        return (
            int(s.weight * (share if s.sharded > 2 else whole)),
            int(s.gradient * (share if s.sharded > 1 else whole)),
            int(s.master * optimized + moments),
            s.step_gradient * optimized,
        )

    def stage(self, rank: int) -> Stage:
        work, held = self.work, self.parameters(rank)
        weights, gradients, optimizer, step_copy = self._state(held)
        least = held.vocabulary * work.least_vocabulary // max(work.vocabulary, 1)
        certain = held._replace(vocabulary=least)
        state = sum(self._state(certain)[:3])
        passes = [self._pass(index) for index in range(rank, self.last + 1, work.grid.pp)]
        activations = _fullest(passes, rank, work.grid.pp, self.step) if self.step.sequence else 0
        # The optimizer step starts when all activations are free.
        buffers = sum(self._buffers(rank, held)) + max(step_copy - activations, 0)
        return Stage(
            sum(held), certain, state, weights, gradients, optimizer, int(activations), int(buffers)
        )

    def _buffers(self, rank: int, held: Parameters) -> Iterator[float]:
        """Yield what stays allocated between steps, besides the state."""
        work, s, element = self.work, self.shapes, self.step.element
        blocks, is_last = self._blocks(rank), rank == work.grid.pp - 1
        yield from self._workspaces(grouped=held.expert > 0 and s.has("grouped GEMM"))
        if s.has("fused accumulation"):
            # Autograd is handed a dummy gradient, which is kept for each shape of weight.
            shapes = {m for each, _ in blocks for m in (*each.matrices, *each.expert_matrices)}
            yield element * sum(rows * columns for rows, columns in shapes)
            yield element * self.table if is_last else 0
        if work.grid.sequence_parallel and (is_last or s.has("local layers")):
            yield s.stream * work.grid.tp  # Megatron's own linear layers gather into one buffer
        linear = held.expert + sum(
            count * rows * columns for each, count in blocks for rows, columns in each.matrices
        )
        if work.storage.sharded > 2:
            # FSDP gathers the embeddings and two layers at a time, with their gradients.
            layers = max(sum(len(chunk.layers) for chunk in self._chunks(rank)), 2)
            yield 2 * element * (held.vocabulary + 2 * (held.dense + held.expert) / layers)
        elif self.step.fp8:
            # A matrix is there in FP8 by rows and by columns. Other parameters keep their type.
            yield 2 * linear
            if work.storage.weight < element:
                yield (element - 1) * (sum(held) - linear) - linear

    def _workspaces(self, grouped: bool) -> Iterator[float]:
        s, older = self.shapes, self.shapes.has("before Hopper")
        small = older and not s.has("stated workspace")
        yield 2 * (_TORCH_WORKSPACE_BEFORE_HOPPER if small else _WORKSPACE)  # forward and backward
        if s.has("local layers"):  # Megatron's own attention keeps a buffer for its scores
            yield s.split(self.work.model.attention.heads * self.step.sequence)
        else:
            streams = 1 + (_GROUPED_GEMM_STREAMS if grouped else 0)
            yield streams * (_TE_WORKSPACE_BEFORE_HOPPER if older else _WORKSPACE)

    def _through(self, layers: Sequence[str]) -> _Pass:
        """Add up a pass through some layers.

        Layers that are recomputed keep their input, and come back one group at a time.
        """
        step, each = self.step, [self.layers[layer] for layer in layers]
        if not step.recompute:
            return _chain(each)
        count, saved = step.recompute_layers, self.shapes.stream
        if self.shapes.has("distributed inputs"):
            saved /= self.work.grid.tp
        if step.recompute == "block":
            groups, plain = each[:count], each[count:]
        else:
            groups, plain = [_chain(each[i : i + count]) for i in range(0, len(each), count)], []
        return _chain([*(_Pass(saved, sum(group) - saved) for group in groups), *plain])

    def _pass(self, index: int) -> _Pass:
        work, s, chunk = self.work, self.shapes, self.work.chunks[index]
        parts = [self._through(chunk.layers)]
        if index == 0:  # the embedding's gradient is a whole table, before it is accumulated
            parts.insert(0, _Pass(s.dropout_mask, self.table * self.step.element))
        if chunk.mtp_depths:
            # Around the layer: the embedding, both normed inputs, and the final norm's two sides.
            around = _Pass(5 * s.stream + s.dropout_mask, 0)
            parts += [self._through([work.model.mtp_layer]), around] * chunk.mtp_depths
        if index == self.last:
            parts.append(self._loss())
        return _chain(parts)

    def _loss(self) -> _Pass:
        work, s, step = self.work, self.shapes, self.step
        logits = s.tokens * work.vocabulary / work.grid.tp
        saved, most = _logit_bytes(step)
        forward = logits * most + (s.tokens * step.sequence if s.has("attention mask") else 0)
        backward = (logits + (0 if s.has("fused accumulation") else self.table)) * step.element
        mtp = logits * saved * sum(chunk.mtp_depths for chunk in work.chunks)
        deferred = step.deferred * (logits * step.element + s.stream)
        # The final norm's input and output are kept. The logits are gone after one backward pass.
        return _Pass(2 * s.stream, mtp + deferred + max(forward, backward))


def _logit_bytes(step: Step) -> tuple[int, int]:
    """Return the bytes of each logit: those saved for the backward pass, and the peak."""
    if step.loss == "te":  # its kernel writes the gradient over the logits
        return step.element, step.element
    copy = FP32 if step.element < FP32 else 0
    # The compiled steps of the native fusion do not work in place, so they make one more copy.
    # Pairs of Megatron-LM's release goldens that differ only in this kernel confirm it.
    return FP32, step.element + copy + (FP32 if step.loss == "native" else 0)


def _fullest(passes: Sequence[_Pass], rank: int, pp: int, step: Step) -> float:
    """Return the most bytes in the 1F1B schedule: some forward passes, then both kinds in turn."""
    chunks, ahead = len(passes), pp - rank - 1
    if chunks == 1:
        return passes[0].kept * min(ahead + 1, step.microbatches) + passes[0].scratch
    warmup = 2 * ahead + (chunks - 1) * step.group + ("overlapped experts" in step.features)
    # The schedule repeats after a group has been through every chunk.
    count = min(step.microbatches, (warmup // (step.group * chunks) + 2) * step.group)
    order = [
        chunk
        for start in range(0, count, step.group)
        for chunk in range(chunks)
        for _ in range(min(step.group, count - start))
    ]
    held = sum(passes[chunk].kept for chunk in order[:warmup])
    most = 0.0
    for index, mirrored in enumerate(order):
        backward = passes[-1 - mirrored]
        if warmup + index < len(order):
            held += passes[order[warmup + index]].kept
        most = max(most, held + backward.scratch)
        held -= backward.kept
    return most

"""How the batch is split into microbatches."""

from __future__ import annotations

from specgen.frameworks.megatron.arguments import CHUNKS, GBS, MBS, PP, AlreadyReported
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.sizes import Sizes

_DECREASE = "--decrease-batch-size-if-needed"

GLOBAL_BATCH = Family(
    "global-batch",
    "The global batch does not divide into whole microbatches.",
    fails=f"{GBS} 12",
    passes=f"{GBS} 16",
    layout=True,
)


@GLOBAL_BATCH.check()
def _global_batch(m: Sizes) -> Problems:
    """Micro batch x DP divides the global batch. `--decrease-batch-size-if-needed` rounds it down
    instead, if at least one microbatch is left."""
    if (batch := m.optional(GBS)) is None:
        return
    micro, ranks = m.size(MBS), m.batch_ranks
    if batch % (micro * ranks) and not (m[_DECREASE] and batch > micro * ranks):
        yield problem(
            f"{batch} is not a multiple of {micro} x {ranks} = {micro * ranks}", batch, micro, ranks
        )


EVAL_BATCH = Family(
    "eval-batch",
    "The evaluation batch does not divide into whole microbatches.",
    fails="--eval-global-batch-size 12",
    passes="--eval-global-batch-size 16",
    layout=True,
)


@EVAL_BATCH.check(since=18)
def _eval_batch(m: Sizes) -> Problems:
    """The same holds for evaluation, whose sizes default to those of training.
    `--decrease-batch-size-if-needed` does not lift this."""
    own_batch, own_micro = (
        m.optional("--eval-global-batch-size"),
        m.optional("--eval-micro-batch-size"),
    )
    if own_batch is None and own_micro is None and not m[_DECREASE]:
        return
    batch, micro = own_batch or m.optional(GBS), own_micro or m.size(MBS)
    if batch is None:
        if (training := m.size(MBS)) % micro:
            yield problem(
                f"{micro} does not divide the default batch, {training} x DP", micro, training
            )
        return
    ranks = m.batch_ranks if m.release >= 20 else m.dp
    if batch % (micro * ranks):
        if own_batch is None and own_micro is None and batch < micro * ranks:
            raise AlreadyReported
        message = f"in evaluation, {batch} is not a multiple of {micro} x {ranks} = {micro * ranks}"
        yield problem(message, batch, micro, ranks)


_GROUP = "--microbatch-group-size-per-virtual-pipeline-stage"
INTERLEAVED = Family(
    "interleaved-microbatches",
    "The microbatches do not fill an interleaved pipeline.",
    fails=f"{PP} 4 {CHUNKS} 2 {GBS} 12",
    passes=f"{PP} 4 {CHUNKS} 2 {GBS} 16",
    late=True,
    layout=True,
)


@INTERLEAVED.check()
def _interleaved(m: Sizes) -> Problems:
    """Microbatches run in groups, of PP unless set. A group is at least PP and at most all of
    them, and the last group is full or at least PP. Megatron fails only at the first step."""
    if not m.trains or m.pp == 1 or not m.interleaved:
        return
    count, group = m.microbatches, m.optional(_GROUP, "group size {}")
    if group is None:
        if count % m.pp:
            yield problem(f"an interleaved pipeline needs {m.pp} to divide {count}", count, m.pp)
    elif not m.pp <= group <= count:
        yield problem(f"{group} must lie between {m.pp} and {count}", group, count, m.pp)
    elif 0 < count % group < m.pp:
        message = f"{count} with {group} leave a last group of {count % group}, below {m.pp}"
        yield problem(message, group, count, m.pp)

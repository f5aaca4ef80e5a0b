"""The rules that compare a launch's memory with its card."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked
from specgen.core.registry import define
from specgen.core.sizes import UnknownSize
from specgen.core.wording import listing
from specgen.frameworks.cards import LARGEST, Card, Fit, gib
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.arguments import MBS, TP, Arguments
from specgen.frameworks.megatron.evaluate import checks_for, failures
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.memory.estimate import Estimate, estimate
from specgen.frameworks.memory.stages import Stage

OUT_OF_MEMORY = define(
    "out-of-memory",
    "error",
    """The weights, gradients and optimizer state on one GPU are larger than the card.

    These tensors exist in every step, whatever the batch, so the job cannot run. An 8B model in
    bf16 with Adam needs 18 bytes for each parameter, about 135 GiB, unless something shards it:

        --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --swiglu --bf16   # on 80 GiB

    The finding names the nearest changes, such as `--use-distributed-optimizer`. An unknown
    vocabulary or number of GPUs takes its most favourable value. The rule is not checked if
    something that specgen does not model may lower the state: offload, FSDP, frozen layers, LoRA
    or a fork's flags. The card comes from `--gpu-memory`, from `gpu_memory` in specgen.yaml or
    from the platform's name. Without a card, only a state that is larger than every known card is
    reported. An inference job is not checked.

    In an RL launch, the weights of a vLLM or SGLang engine must fit into its share of the card, and
    the state of a role that trains with FSDP must fit into the card. Quantised weights, and an
    offload that lasts through the training step, are not checked.
    """,
    subject="Memory",
    one_per_place=True,
)
MEMORY_ESTIMATE = define(
    "memory-estimate",
    "warning",
    """The estimated peak of GPU memory is larger than the card.

    The state fits, but not together with the activations and buffers:

        --seq-length 131072 --micro-batch-size 4    # and no recomputation

    This is an estimate, so it is a warning. `specgen layout` shows each stage by part. A job
    without this finding can still run out of memory, most of all above 85% of the card.
    """,
    subject="Memory",
    one_per_place=True,
)
# Other sizes can repair these, but the layout is valid with them.
_NOT_THE_LAYOUT = ("global-batch", "eval-batch", "interleaved-microbatches", "seq-max-position")


def check_memory(
    launch: MegatronLaunch, card: Card, context: Context, hint: str = ""
) -> Iterator[Finding]:
    """Compare a training launch with its card. With LARGEST, only its state is compared.

    A `hint` from an earlier run saves the search for changes that fit.
    """
    args, path = Arguments(launch, chosen_release(context).release), launch.span.path
    try:
        found = estimate(args, context.caller.vocab)
        if found.savings:
            raise UnknownSize(f"the estimate leaves out {listing(found.savings, 3)}")
        fit = _fit(found, card)
        if fit >= Fit.OVER and not _is_valid(args, context):
            raise UnknownSize("the layout is not valid")
    except UnknownSize as why:
        yield from (Unchecked(rule.id, path, str(why)) for rule in (OUT_OF_MEMORY, MEMORY_ESTIMATE))
        return
    if fit is Fit.OVER and found.peak_savings:
        reason = f"the estimate leaves out {listing(found.peak_savings, 3)}"
        yield Unchecked(MEMORY_ESTIMATE.id, path, reason)
    elif fit >= Fit.OVER:
        finding = (_out_of_memory if fit is Fit.CANNOT else _over)(args, found, card)
        if context.hints:
            finding = finding._replace(hint=hint or _hint(args, found, card, context))
        yield finding
    elif not found.work.step.sequence:
        yield Unchecked(MEMORY_ESTIMATE.id, path, "the tokens in a micro-batch are not known")


def _fit(found: Estimate, card: Card) -> Fit:
    fit = card.fit(found.state, found.peak)
    return Fit.UNDER if card is LARGEST and fit is not Fit.CANNOT else fit


def known_fit(context: Context, args: Arguments) -> Fit:
    """Return what the rules would say. Without an estimate they say nothing."""
    try:
        found = estimate(args, context.caller.vocab)
    except UnknownSize:
        return Fit.UNDER
    fit = _fit(found, context.card(args.launch.platform) or LARGEST)
    return Fit.UNDER if found.savings or (fit is Fit.OVER and found.peak_savings) else fit


def _is_valid(args: Arguments, context: Context) -> bool:
    checks = (
        check
        for check in checks_for(args, context.project.settings.severities)
        if check.family.layout and check.family.id not in _NOT_THE_LAYOUT
    )
    return not any(each.is_error for each in failures(args, checks))


def _out_of_memory(args: Arguments, found: Estimate, card: Card) -> Diagnostic:
    stage = max(found.stages, key=lambda each: each.state)
    message = f"weights, gradients and optimizer state need {gib(stage.state)} GiB"
    return OUT_OF_MEMORY.at(
        _place(args, TP),
        message + _against(args, found, stage, card),
        *_state_notes(found, stage),
        card.note,
        facts=(sum(stage.certain), card.size),
        stage="later",
    )


def _state_notes(found: Estimate, stage: Stage) -> Iterator[Note]:
    """Yield the arithmetic, without a vocabulary that is only a guess."""
    storage, held = found.work.storage, stage.certain
    count = sum(held)
    weights, gradients = count * storage.weight, count * storage.gradient
    yield Note(f"weights: {count:,} parameters x {storage.weight} bytes = {gib(weights)} GiB")
    yield Note(f"gradients: {count:,} x {storage.gradient} bytes = {gib(gradients)} GiB")
    optimizer, each = stage.state - weights - gradients, storage.master + storage.moments
    shared = f"{count:,}"
    if storage.sharded:
        shared = f"{count - held.expert:,} / {storage.copies:g} ranks"
        if held.expert:
            shared = f"({shared} + {held.expert:,} / {storage.expert_copies:g})"
    more = ", more for embeddings" if storage.embedding_moments > storage.moments else ""
    if optimizer > 0:
        yield Note(f"optimizer: {shared} x {each:g} bytes{more} = {gib(optimizer)} GiB")
    if not found.work.least_vocabulary:
        yield Note("the embeddings come on top: the vocabulary is not known")


def _over(args: Arguments, found: Estimate, card: Card) -> Diagnostic:
    stage = max(found.stages, key=lambda each: each.peak)
    parts = " + ".join(f"{name} {gib(size)}" for name, size in stage.parts.items())
    return MEMORY_ESTIMATE.at(
        _place(args, MBS),
        f"the estimated peak is {gib(stage.peak)} GiB" + _against(args, found, stage, card),
        Note(f"{gib(stage.peak)} GiB = {parts}"),
        *(Note(f"assumed: {each}") for each in found.assumed),
        card.note,
        facts=(stage.parameters, found.work.step.sequence, found.work.step.micro_batch, card.size),
    )


def _against(args: Arguments, found: Estimate, stage: Stage, card: Card) -> str:
    where = f" of pipeline stage {found.stages.index(stage)}" if len(found.stages) > 1 else ""
    return args.launch.labelled(f" on each GPU{where}, and {card.name} has {gib(card.size)} GiB")


def _place(args: Arguments, flag: str) -> Span:
    setting = args.settings.get(flag)
    return setting.span if setting else args.launch.span


def _hint(args: Arguments, found: Estimate, card: Card, context: Context) -> str:
    from specgen.frameworks.memory.changes import fitting_changes

    if card is LARGEST:
        return "give --gpu-memory to see which changes fit your card"
    checks = checks_for(args, context.project.settings.severities)
    changes = fitting_changes(args, found, card, context.caller.vocab, checks)
    if not changes:
        return "no nearby change brings the estimate under the card"
    what = "the estimate" if found.work.step.sequence else "the estimate without activations"
    return f"{what} is under the card with " + ", or ".join(changes)

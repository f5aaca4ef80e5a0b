"""What ms-swift's own argument classes refuse."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Note, Span
from specgen.core.registry import define
from specgen.core.sizes import Size, UnknownSize, product
from specgen.frameworks.checks import Violations, attempt, multiples_near, violation
from specgen.frameworks.config.flags import FlagConfig
from specgen.frameworks.framework import Role

GENERATION_BATCH = define(
    "swift-generation-batch",
    "error",
    """GRPO's generation batch does not divide into steps, prompts and ranks.

The generation batch is a whole number of global batches. It holds `--num_generations` samples of
each prompt, and each data-parallel rank takes whole micro-batches of those prompts:

    NPROC_PER_NODE=8 megatron rlhf --rlhf_type grpo --global_batch_size 16 --num_generations 8

Here 2 prompts are too few for 8 ranks. Raise `--global_batch_size` or `--steps_per_generation`.""",
    subject="ms-swift",
)
OPTIONS = define(
    "swift-options",
    "error",
    """ms-swift refuses two options together.

Stage sizes need a pipeline, a share of frozen layers excludes one, and `--tp_comm_overlap` needs
sequence parallelism, which TP 1 switches off:

    megatron sft --freeze_parameters_ratio 0.5 --pipeline_model_parallel_size 2

Remove one of the two.""",
    subject="ms-swift",
)
_PP = "--pipeline_model_parallel_size"


def check(config: FlagConfig, role: Role, span: Span) -> Iterator[Finding]:
    yield from attempt(OPTIONS, span, _options(config))
    if config.get("--rlhf_type").text == "grpo":
        yield from attempt(GENERATION_BATCH, span, _generation_batch(config, role))


def _options(config: FlagConfig) -> Violations:
    for flag in ("--decoder_first_pipeline_num_layers", "--decoder_last_pipeline_num_layers"):
        if config.is_set(flag) and config.on(flag) and (pp := config.size(_PP)) == 1:
            yield violation(f"{flag} needs PP above 1", config.note(flag), pp)
    flag = "--freeze_parameters_ratio"
    share = config.get(flag).text
    if share.lstrip("0").startswith(".") and share.strip("0.") and (pp := config.size(_PP)) > 1:
        yield violation(f"{flag} {share} excludes PP {pp}", config.note(flag), pp)
    if config.is_set(flag := "--tp_comm_overlap") and config.on(flag):
        tp = config.size("--tensor_model_parallel_size")
        if tp == 1 or not config.on("--sequence_parallel"):
            message = f"{flag} needs --sequence_parallel, and TP above 1"
            yield violation(message, config.note(flag), tp)


def _generation_batch(config: FlagConfig, role: Role) -> Violations:
    step = config.size("--global_batch_size")
    steps = config.optional_size("--steps_per_generation")
    expected = product(step, steps) if steps else step
    batch = config.optional_size("--generation_batch_size") or expected
    samples, micro = config.size("--num_generations"), config.size("--micro_batch_size")
    facts: tuple[Size | Note, ...]
    if steps and batch != expected:
        fault, facts, hint = f"is not {step} x {steps} steps", (expected,), "give only one of them"
    elif batch % step:
        fault, facts = f"is not a multiple of the global batch {step}", (step,)
        hint = f"use {multiples_near(batch, step)}"
    elif role.dp is None:
        raise UnknownSize("the number of data-parallel ranks is not known")
    elif batch % (unit := samples * role.dp * micro):
        fault = f"is not a multiple of {samples} samples x DP {role.dp} x micro batch {micro}"
        facts, hint = (samples, micro), f"it must be a multiple of {unit}"
    else:
        return
    message = f"the generation batch {batch} {fault}"
    yield violation(message, batch, *facts, hint=hint)

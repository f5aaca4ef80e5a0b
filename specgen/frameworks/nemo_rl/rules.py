"""What NeMo-RL refuses in its cluster, its backends, its batches and its generation."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding
from specgen.core.registry import define
from specgen.core.sizes import Size, product
from specgen.core.wording import plural
from specgen.frameworks.checks import Violations, attempt, divisors, each_role, violation
from specgen.frameworks.megatron.rules.batch import GLOBAL_BATCH
from specgen.frameworks.megatron.rules.dimensions import HEADS_TP
from specgen.frameworks.megatron.rules.ranks import WORLD_SIZE
from specgen.frameworks.needs import gpus_of
from specgen.frameworks.nemo_rl.launch import (
    GENERATION,
    NODES,
    PER_NODE,
    RESOURCES,
    GenerationSizeMissing,
    NemoRun,
)
from specgen.frameworks.nemo_rl.roles import axis, data_parallel, generation_gpus
from specgen.frameworks.rules import batch_divides, divides

CLUSTER = define(
    "nemo-rl-cluster",
    "error",
    """The cluster's GPUs cannot be divided among the roles as the recipe asks.

Generation that is not colocated takes GPUs of a single node, or else whole nodes. A reward model
and teachers take theirs too, and training gets what is left:

    cluster: {num_nodes: 2, gpus_per_node: 8}
    policy: {generation: {colocated: {enabled: false, resources: {num_nodes: 2}}}}

Leave some for training. On several nodes, `resources.gpus_per_node` must be the cluster's.
`cluster.segment_size` must divide the nodes that train.""",
    subject="NeMo-RL",
)
BACKEND = define(
    "nemo-rl-backend",
    "error",
    """A role enables options that exclude each other.

Exactly one of `megatron_cfg` and `dtensor_cfg` is enabled, and at most one of `sequence_packing`
and `dynamic_batching`. Megatron's context parallelism needs `sequence_packing`. DTensor's excludes
it, and also sequence parallelism if TP is above 1:

    policy: {megatron_cfg: {enabled: true}}   # over a parent that enables dtensor_cfg

Switch the parent's choice off in the recipe.""",
    subject="NeMo-RL",
)
PADDING = define(
    "nemo-rl-padding",
    "error",
    """Sequences are not padded enough for context and sequence parallelism.

`make_sequence_length_divisible_by` must be a multiple of 2 x CP if CP is above 1. For Megatron's
packed sequences, it is that times TP under sequence parallelism. The base config makes it follow
DTensor's TP, which is 1 on Megatron:

    policy: {megatron_cfg: {enabled: true, context_parallel_size: 2}}

Set it, here to 4. The job fails only at its first step, or on DTensor at the first batch whose
length does not happen to divide.""",
    subject="NeMo-RL",
)
ROLLOUT_BATCH = define(
    "nemo-rl-rollout-batch",
    "error",
    """The samples of a step do not divide into training batches.

`policy.train_global_batch_size` must divide the prompts of a step times their generations:

    grpo: {num_prompts_per_step: 32, num_generations_per_prompt: 8}
    policy: {train_global_batch_size: 512}

Lower the batch, or sample more. The job fails only after its first generation.""",
    subject="NeMo-RL",
)
VLLM = define(
    "nemo-rl-generation",
    "error",
    """vLLM's replicas do not fit their GPUs or the model.

TP x PP divides the generation GPUs, TP divides the attention heads, EP is 1 or a multiple of TP,
and PP above 1 needs `async_engine`:

    cluster: {num_nodes: 1, gpus_per_node: 4}
    policy: {generation: {vllm_cfg: {tensor_parallel_size: 8}}}

Choose sizes that divide.""",
    subject="NeMo-RL",
)
LENGTH = define(
    "nemo-rl-length",
    "error",
    """vLLM may write a longer sequence than the policy takes.

A rollout asserts that prompt and response fit in `policy.max_total_sequence_length`:

    policy:
      max_total_sequence_length: 4096
      generation: {max_new_tokens: 16384, vllm_cfg: {max_model_len: 16384}}

Lower `max_model_len` to the policy's length. The job fails only at its first long response. This
is a warning where `max_new_tokens` leaves room for a prompt.""",
    subject="NeMo-RL",
)
_VLLM = GENERATION + "vllm_cfg"


def check(run: NemoRun) -> Iterator[Finding]:
    span, roles = run.span, run.trainers()
    yield from attempt(CLUSTER, span, _cluster(run))
    yield from attempt(CLUSTER, span, _segments(run))
    yield from each_role(run, roles, (BACKEND, _backend), (BACKEND, _batching), (PADDING, _padding))
    yield from each_role(run, roles, (WORLD_SIZE.rule, _dtensor_grid), (BACKEND, _dtensor_context))
    yield from each_role(run, roles, (HEADS_TP.rule, _dtensor_heads))
    yield from attempt(GLOBAL_BATCH.rule, span, _batch(run))
    yield from attempt(ROLLOUT_BATCH, span, _rollout_batch(run))
    if run.generates and run.config.get(GENERATION + "backend").text == "vllm":
        for each in (_vllm_options, _vllm_grid, _vllm_heads):
            yield from attempt(VLLM, span, each(run))
        yield from attempt(LENGTH, span, _length(run))


def _cluster(run: NemoRun) -> Violations:
    config = run.config
    try:
        nodes, per_node, generation, taken = run.pools
    except GenerationSizeMissing as missing:
        if config.has("async_rl"):  # That trainer has a default.
            raise
        yield violation(str(missing), config.note(GENERATION + "colocated.enabled"))
        return
    if min(nodes, per_node) < 1:
        message = f"no GPU is left for training: {run.world.origin}"
        yield violation(message, *taken[::-1], *map(config.size, (NODES, PER_NODE)))
    elif generation and per_node == (whole := config.size(PER_NODE)):
        own = config.optional_size(RESOURCES + "gpus_per_node")
        if own != whole:
            run.confirm("algorithms/grpo.py", "explicitly set and equal to")
            message = f"generation takes whole nodes, so its gpus_per_node must be {whole}"
            yield violation(message, own or taken[-1], whole)


def _segments(run: NemoRun) -> Violations:
    if (segment := run.config.optional_size("cluster.segment_size")) and run.world.size:
        nodes = Size(run.pools.nodes, gpus_of(run.world).notes)
        of = f"the {plural(nodes, 'node')} left for training"
        yield from divides(segment, f"segment size {segment}", nodes, of)


def _backend(run: NemoRun, role: str) -> Violations:
    config, backend = run.config, run.backend(role)
    switches = [f"{role}.{name}_cfg.enabled" for name in ("megatron", "dtensor")]
    if backend == "both":
        message = f"the {role} enables both Megatron and DTensor"
        yield violation(message, *map(config.note, switches))
    elif backend == "none":
        run.confirm("models/policy/lm_policy.py", "Please either set")
        message = f"the {role} enables neither Megatron nor DTensor"
        yield violation(message, *map(config.note, switches[::-1]))


def _batching(run: NemoRun, role: str) -> Violations:
    config, backend = run.config, run.backend(role)
    packing, dynamic = f"{role}.sequence_packing.enabled", f"{role}.dynamic_batching.enabled"
    if config.on(packing) and config.on(dynamic):
        message = f"the {role} enables both sequence packing and dynamic batching"
        yield violation(message, config.note(dynamic), config.note(packing))
    cp = axis(run, f"{role}.megatron_cfg", "context") if backend == "megatron" else Size(1)
    if cp > 1 and not config.on(packing):
        message = f"CP {cp} needs {packing} on Megatron"
        yield violation(message, cp, config.note(packing))


def _dtensor_grid(run: NemoRun, role: str) -> Violations:
    if run.backend(role) != "dtensor":
        return
    tp, cp = (axis(run, f"{role}.dtensor_cfg", name) for name in ("tensor", "context"))
    if tp * cp > 1 and (gpus := run.gpus()) % (tp * cp):
        message = (
            f"{plural(gpus, 'GPU')} do not divide into copies of the {role}'s grid "
            f"TP {tp} x CP {cp} = {tp * cp}"
        )
        facts = (*sorted((tp, cp), reverse=True), gpus)
        yield violation(message, *facts, hint=f"TP x CP can be {divisors(gpus)}")


def _dtensor_heads(run: NemoRun, role: str) -> Violations:
    section = f"{role}.dtensor_cfg"
    if run.backend(role) != "dtensor" or (tp := axis(run, section, "tensor")) == 1:
        return
    shape = run.shape(role)
    heads = shape.size("num_attention_heads")
    groups = shape.optional("num_key_value_heads") or heads
    # A hybrid's plan, or the user's own, may leave attention whole.
    whole = shape.model_type == "nemotron_h" or run.config.has(section + ".custom_parallel_plan")
    if not whole:
        count, what = (heads, "attention") if heads % tp else (groups, "key-value")
        named = f"the {role}'s TP {tp}"
        yield from divides(tp, named, count, f"{count} {what} heads")


def _dtensor_context(run: NemoRun, role: str) -> Violations:
    config, section = run.config, f"{role}.dtensor_cfg"
    if run.backend(role) != "dtensor" or (cp := axis(run, section, "context")) == 1:
        return
    if config.on(packing := f"{role}.sequence_packing.enabled"):
        message = f"DTensor cannot use CP {cp} together with sequence packing"
        yield violation(message, config.note(packing), cp)
    if (
        config.on(key := section + ".sequence_parallel")
        and (tp := axis(run, section, "tensor")) > 1
    ):
        run.confirm("models/**/*.py", "together with sequence parallel")
        message = f"DTensor cannot use CP {cp} together with sequence parallelism over TP {tp}"
        yield violation(message, config.note(key), cp, tp)


def _padding_parts(run: NemoRun, role: str) -> list[Size]:
    """Return the factors of the length that a sequence is split into."""
    config, backend = run.config, run.backend(role)
    section, packed = f"{role}.{backend}_cfg", config.on(f"{role}.sequence_packing.enabled")
    if backend != ("megatron" if packed else "dtensor"):
        return []
    cp, tp = axis(run, section, "context"), axis(run, section, "tensor_model")
    parts = [Size(2 * cp, cp.notes, f"2 x CP {cp}")] if cp > 1 else []
    if tp > 1 and config.on(section + ".sequence_parallel"):
        parts.append(Size(tp, tp.notes, "TP {}"))
    if parts and not packed:
        # Cross-tokenizer distillation pads every batch to the whole length.
        whole = config.has("teachers") and f"{role}.max_total_sequence_length"
        dynamic = f"{role}.dynamic_batching."
        rounded = config.on(dynamic + "enabled") and dynamic + "sequence_length_round"
        if (key := whole or rounded) and config.size(key) % parts[0] == 0:
            return []
    return parts


def _padding(run: NemoRun, role: str) -> Violations:
    if not (parts := _padding_parts(run, role)):
        return
    config, packs = run.config, run.backend(role) == "megatron"
    # A Megatron worker pads as it packs. The others get the batch that was padded for the policy.
    key, least = f"{role if packs else 'policy'}.make_sequence_length_divisible_by", product(*parts)
    if (stated := config.size(key)) % least:
        if packs:
            run.confirm("models/megatron/data.py", "minimum_pad_factor")
        message = f"{key} is {stated}, not a multiple of {' x '.join(map(format, parts))} = {least}"
        # Where it follows another key, that key is not the one to change.
        facts = (stated, least) if config.get(key).key == key else (least, stated)
        yield violation(message, *facts, hint=f"set it to {least}")


def _batch(run: NemoRun) -> Violations:
    config, key = run.config, "policy.train_global_batch_size"
    if run.backend("policy") in ("both", "none") or not (dp := data_parallel(run, "policy")):
        return
    batch, unit, how = config.size(key), dp, f"DP {dp}"
    if not any(config.on(f"policy.{n}.enabled") for n in ("sequence_packing", "dynamic_batching")):
        micro = config.size("policy.train_micro_batch_size")
        unit, how = product(micro, dp), f"micro batch {micro} x {how} = {micro * dp}"
    yield from batch_divides(batch, "global batch", unit, how)


def _rollout_batch(run: NemoRun) -> Violations:
    config = run.config
    method = next(filter(config.has, ("grpo", "ppo", "distillation")), None)
    if method is None or config.has("async_rl"):
        return
    names = ("num_prompts_per_step", "num_generations_per_prompt")
    prompts, each = (config.size(f"{method}.{name}") for name in names)
    if prompts * each % (batch := config.size("policy.train_global_batch_size")):
        message = (
            f"{prompts} prompts x {each} generations = {prompts * each} samples "
            f"do not divide into global batches of {batch}"
        )
        yield violation(message, batch, prompts, each)


def _vllm_options(run: NemoRun) -> Violations:
    tp, pp, ep = (axis(run, _VLLM, name) for name in ("tensor", "pipeline", "expert"))
    if ep > 1 and ep % tp:
        yield violation(f"vLLM's EP {ep} is not a multiple of its TP {tp}", ep, tp)
    if pp > 1 and not run.config.on(key := _VLLM + ".async_engine"):
        yield violation(f"vLLM's PP {pp} needs async_engine", pp, run.config.note(key))


def _vllm_grid(run: NemoRun) -> Violations:
    tp, pp = axis(run, _VLLM, "tensor"), axis(run, _VLLM, "pipeline")
    if (engine := product(tp, pp)) > 1:
        gpus, named = generation_gpus(run), f"vLLM's TP {tp} x PP {pp} = {engine}"
        yield from divides(engine, named, gpus, plural(gpus, "GPU"))


def _vllm_heads(run: NemoRun) -> Violations:
    if (tp := axis(run, _VLLM, "tensor")) > 1:
        heads = run.shape("policy").size("num_attention_heads")
        yield from divides(tp, f"vLLM's TP {tp}", heads, f"{heads} attention heads")


def _length(run: NemoRun) -> Violations:
    """Check vLLM's length. Asynchronous rollouts, as in NeMo-Gym, do not assert on it."""
    config, key = run.config, "policy.max_total_sequence_length"
    if config.on(_VLLM + ".async_engine") or config.has("env.nemo_gym"):
        return
    engine, total = config.optional_size(_VLLM + ".max_model_len"), config.optional_size(key)
    if engine and total and engine > total:
        new = config.size(GENERATION + "max_new_tokens")
        message = f"vLLM's max_model_len {engine} is above the policy's total length {total}"
        hint, severity = f"set it to {total}", LENGTH.severity if new >= total else "warning"
        yield violation(message, engine, total, new, hint=hint, severity=severity)

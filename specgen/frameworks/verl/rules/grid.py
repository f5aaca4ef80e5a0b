"""How the training roles split their ranks, beyond what Megatron's own rules check."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from specgen.core.diagnostics import Diagnostic, Finding
from specgen.core.registry import define
from specgen.core.sizes import UnknownSize, product
from specgen.core.wording import plural
from specgen.frameworks.checks import Violations, each_role, violation
from specgen.frameworks.config.config import BadSize
from specgen.frameworks.rules import divides, heads_split
from specgen.frameworks.verl.launch import AXES, Trainer, VerlRun

VIRTUAL = define(
    "verl-virtual-pipeline",
    "error",
    """A virtual pipeline size is set without a pipeline.

Megatron takes any value but null, even 1, as a request for the interleaved schedule, and refuses
it when PP is 1:

    actor_rollout_ref.actor.megatron.virtual_pipeline_model_parallel_size=1

Set it to `null`, or raise `pipeline_model_parallel_size`.""",
    subject="verl",
)
DYNAMIC = define(
    "verl-dynamic-context",
    "error",
    """Dynamic context parallelism is on, but the layout does not allow it.

It needs an even number of ranks outside TP and PP, no virtual pipeline, and a positive
`max_seqlen_per_dp_cp_rank`, which is null by default:

    actor_rollout_ref.actor.megatron.dynamic_context_parallel=True

Set the length, and choose TP and PP so that GPUs / (TP x PP) is even.""",
    subject="verl",
)
BRIDGE = define(
    "verl-mbridge",
    "error",
    """verl's Megatron engine is told not to use a bridge, and cannot start without one.

Each worker asserts the setting as it builds its engine:

    actor_rollout_ref.actor.megatron.use_mbridge=False

Remove the setting. `vanilla_mbridge` chooses between mbridge and Megatron-Bridge.""",
    subject="verl",
)
MISMATCH = define(
    "verl-role-layouts",
    "warning",
    """Active Megatron roles have different layouts.

Actor, reference and critic share their processes. The first to start creates the process groups,
and the others use those without comparing sizes. The critic inherits nothing from the actor:

    algorithm.adv_estimator=gae actor_rollout_ref.actor.megatron.tensor_model_parallel_size=2

Give every active role the same sizes.""",
    subject="verl",
)
FSDP = define(
    "verl-fsdp-grid",
    "error",
    """The Ulysses size or the FSDP shard size does not fit.

Each must divide the training GPUs, and Ulysses needs `model.use_remove_padding`:

    trainer.n_gpus_per_node=8 actor_rollout_ref.actor.ulysses_sequence_parallel_size=3

Choose a divisor of the GPU count.""",
    subject="verl",
)
HEADS = define(
    "verl-split-heads",
    "error",
    """The model's heads cannot be split over the ranks that share a sequence.

Ulysses splits the attention heads, and needs the key-value heads to divide by its size or to
divide it. Gated delta net layers split their heads over TP x CP. With 28 heads:

    actor_rollout_ref.actor.ulysses_sequence_parallel_size=8

Choose a size that divides the head count. The rule needs the model's config.json.""",
    subject="verl",
)


def check(run: VerlRun, roles: list[Trainer]) -> Iterator[Finding]:
    yield from _values(run, roles)
    if run.engine == "megatron":
        yield from each_role(run, roles, (VIRTUAL, _virtual), (DYNAMIC, _dynamic), (HEADS, _linear))
        yield from each_role(run, roles[1:], (MISMATCH, _mismatch))
        yield from each_role(run, [] if run.is_fork else roles, (BRIDGE, _bridge))
    elif run.engine in ("dp", "veomni", ""):
        yield from each_role(run, roles, (FSDP, _ulysses), (FSDP, _shards), (HEADS, _heads))


def _bridge(run: VerlRun, role: Trainer) -> Violations:
    if run.config.is_set(key := role.section + "use_mbridge") and not run.config.on(key):
        message = "verl's Megatron engine needs use_mbridge=True"
        yield violation(message, run.config.note(key), hint="remove the setting")


def _values(run: VerlRun, roles: list[Trainer]) -> Iterator[Diagnostic]:
    """Report sizes that are no number, which Megatron's rules would only see as unknown."""
    keys = () if run.kind == "sft" else ("trainer.nnodes", "trainer.n_gpus_per_node")
    reads = [partial(run.config.size, key) for key in keys]
    for read in reads + [partial(run.axis, role, name) for role in roles for name in AXES]:
        try:
            read()
        except BadSize as bad:
            yield from bad.diagnostics(run.span)
        except UnknownSize:
            continue


def _virtual(run: VerlRun, role: Trainer) -> Violations:
    stages = run.config.optional_size(run.grid(role) + "virtual_pipeline_model_parallel_size")
    if stages and (pp := run.axis(role, "pp")) == 1:
        message = f"the virtual pipeline size is {stages}, but PP is 1"
        yield violation(message, stages, pp, hint="set it to null")


def _dynamic(run: VerlRun, role: Trainer) -> Violations:
    config, switch = run.config, role.section + "dynamic_context_parallel"
    if not config.on(switch):
        return
    length = config.optional_size(key := role.section + "max_seqlen_per_dp_cp_rank", least=-(10**9))
    if length is None or length < 1:
        message = "dynamic context parallelism needs a positive max_seqlen_per_dp_cp_rank"
        yield violation(message, config.note(key), config.note(switch))
    stages = config.optional_size(run.grid(role) + "virtual_pipeline_model_parallel_size")
    if stages and stages > 1:
        message = "dynamic context parallelism does not work with a virtual pipeline"
        yield violation(message, stages, config.note(switch))
    world, grid = run.world_size(), product(run.axis(role, "tp"), run.axis(role, "pp"))
    if world % grid == 0 and (ranks := world // grid) % 2:
        message = (
            f"dynamic context parallelism needs GPUs / (TP x PP) to be "
            f"even, and {world} / {grid} = {ranks}"
        )
        yield violation(message, config.note(switch), grid, world)


def _mismatch(run: VerlRun, role: Trainer) -> Violations:
    pairs = [(name.upper(), run.axis(role, name), run.axis(run.main(), name)) for name in AXES]
    differing = [(name, own, actor) for name, own, actor in pairs if own != actor]
    if run.axis(role, "ep") == run.axis(run.main(), "ep") == 1:
        differing = [pair for pair in differing if pair[0] != "ETP"]
    if differing:
        sizes = ", ".join(f"{name} {own} against {actor}" for name, own, actor in differing)
        message = f"the {role.name} shares the actor's process groups, but has {sizes}"
        yield violation(message, *(size for pair in differing for size in pair[1:]))


def _linear(run: VerlRun, role: Trainer) -> Violations:
    if (ranks := product(run.axis(role, "tp"), run.axis(role, "cp"))) == 1:
        return
    for name in ("linear_num_key_heads", "linear_num_value_heads"):
        heads = run.shape(role.model + "path").optional(name)
        if heads and heads % ranks:
            message = f"{name} {heads} is not a multiple of TP x CP = {ranks}"
            yield violation(message, ranks, heads)


def _ulysses(run: VerlRun, role: Trainer) -> Violations:
    if (size := run.axis(role, "cp")) == 1:
        return
    padding = role.model + "use_remove_padding"
    own_actor = run.engine == "dp" and role.name == "actor" and not run.is_fork
    if own_actor and not run.config.on(padding):
        message = "Ulysses sequence parallelism needs use_remove_padding"
        yield violation(message, run.config.note(padding), size)
    world = run.world_size()
    yield from divides(size, f"Ulysses size {size}", world, plural(world, "GPU"))


def _shards(run: VerlRun, role: Trainer) -> Violations:
    if not run.engine or (size := run.config.size(role.section + "fsdp_size", least=-(10**9))) < 2:
        return
    if size < (world := run.world_size()):
        yield from divides(size, f"fsdp_size {size}", world, plural(world, "GPU"))


def _heads(run: VerlRun, role: Trainer) -> Violations:
    if run.engine == "dp" and (size := run.axis(role, "cp")) > 1:
        shape = run.shape(role.model + "path")
        yield from heads_split(shape, size, f"Ulysses size {size}")

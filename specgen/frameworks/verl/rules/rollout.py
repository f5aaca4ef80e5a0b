"""The inference roles: rollout, reward model and teachers."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding
from specgen.core.registry import define
from specgen.core.sizes import Size, product
from specgen.core.wording import plural
from specgen.frameworks.checks import Violations, divisors, each_role, violation
from specgen.frameworks.model_shape import EXPERTS
from specgen.frameworks.rules import heads_split
from specgen.frameworks.verl.defaults import ROLLOUT
from specgen.frameworks.verl.launch import Server, VerlRun
from specgen.frameworks.verl.rules.batch import longest_sequence

WORLD = define(
    "rollout-world-size",
    "error",
    """Inference replicas do not fit the GPUs that they run on.

A replica takes TP x DP x PP GPUs, and its TP defaults to 2 whatever the actor's is. It must divide
the training GPUs that it shares, fit a pool of its own, and fill whole nodes if it spans several:

    trainer.n_gpus_per_node=1

Set `actor_rollout_ref.rollout.tensor_model_parallel_size` to a size that fits. GPUs left idle in a
separate pool are a warning.""",
    subject="verl",
)
EXPERT = define(
    "rollout-expert-parallel",
    "error",
    """The expert-parallel size of an inference role is not one that its engine takes.

With vLLM and SGLang it is 1, or exactly TP x DP. Only TensorRT-LLM has `moe_tensor_parallel_size`,
and there that times EP must equal TP. With TP 8 and DP 8:

    actor_rollout_ref.rollout.expert_parallel_size=8

Set it to TP x DP, here 64.""",
    subject="verl",
)
ENGINE = define(
    "rollout-engine",
    "error",
    """The rollout names no engine, or asks for something that its engine lacks.

No engine has pipeline parallelism or the removed `sync` mode. A prefill/decode split needs vLLM or
SGLang, DP 1 and a replica that fits one node:

    actor_rollout_ref.rollout.name=vllm actor_rollout_ref.rollout.pipeline_model_parallel_size=2

Remove the setting, or use tensor parallelism instead.""",
    subject="verl",
)
SHAPE = define(
    "rollout-model-shape",
    "error",
    """The model cannot be split over the ranks of an inference replica.

The engine's TP must divide the attention heads and the feed-forward width, and divide the
key-value heads or be a multiple of them. Expert parallelism needs experts. With 52 heads:

    actor_rollout_ref.rollout.tensor_model_parallel_size=8

Choose a TP that divides them. The rule needs the model's config.json.""",
    subject="verl",
)
CONTEXT = define(
    "rollout-context-length",
    "error",
    """Sequences may be longer than the model's context window.

verl refuses a `max_model_len` above `max_position_embeddings`. Prompt and response limits that add
up to more are a warning, as responses are then cut short. With a window of 4096:

    data.max_prompt_length=1024 data.max_response_length=4000

Shorten them, or extend the window under `model.override_config`. The rule needs the model's
config.json.""",
    subject="verl",
)

_ENGINES = ("vllm", "sglang", "trtllm")


def check(run: VerlRun, roles: list[Server]) -> Iterator[Finding]:
    yield from check_sizes(run, roles)
    yield from each_role(run, [each for each in roles if each.prefix == ROLLOUT], (ENGINE, _named))
    yield from each_role(run, roles, (EXPERT, _experts), (ENGINE, _supported), (CONTEXT, _window))


def check_sizes(run: VerlRun, roles: list[Server]) -> Iterator[Finding]:
    """Run the rules that also hold in a fork with its own engines."""
    rollouts = [each for each in roles if each.prefix == ROLLOUT]
    yield from each_role(run, rollouts, (WORLD, _colocated), (WORLD, _own_pool))
    yield from each_role(run, roles, (WORLD, _nodes), (ENGINE, _one_node))
    yield from each_role(run, roles, (SHAPE, _heads), (SHAPE, _widths))


def _size(run: VerlRun, role: Server, axis: str) -> Size:
    return run.config.size(f"{role.prefix}{axis}_parallel_size")


def _per_node(run: VerlRun, role: Server) -> Size | None:
    if pool := run.own_pool(role):
        return run.config.optional_size(pool + "n_gpus_per_node", least=0)
    world = run.world
    if role.prefix != ROLLOUT:
        return None
    return Size(world.per_node or 0, run.world_size().notes)


def _colocated(run: VerlRun, role: Server) -> Violations:
    if run.own_pool(role) not in (None, ROLLOUT) or (replica := run.replica(role)) == 1:
        return
    if (world := run.world_size()) % replica:
        message = (
            f"a rollout replica takes {replica} GPUs, which does not divide "
            f"the {plural(world, 'training GPU')}"
        )
        hint = f"TP x DP of the rollout can be {divisors(world)}"
        if not run.config.is_set(key := ROLLOUT + "tensor_model_parallel_size"):
            message, hint = f"{message}: rollout TP defaults to 2", f"set {key}=1"
        yield violation(message, replica, world, hint=hint)


def _own_pool(run: VerlRun, role: Server) -> Violations:
    if (prefix := run.own_pool(role)) is None or (pool := run.gpus(prefix, least=0)) == 0:
        return
    replica = run.replica(role)
    if pool < replica:
        message = f"a rollout replica takes {replica} GPUs, but its pool has {pool}"
        yield violation(message, replica, pool)
    elif idle := pool % replica:
        message = f"replicas of {replica} GPUs leave {idle} of the rollout's {pool} idle"
        yield violation(message, replica, pool, severity="warning")


def _beyond_node(run: VerlRun, role: Server) -> tuple[Size, Size] | None:
    """Return the GPUs of a replica and of a node, if the replica is larger."""
    replica = run.replica(role)
    if replica == 1 or not (node := _per_node(run, role)) or replica <= node:
        return None
    return None if not run.own_pool(role) and run.world_size() % replica else (replica, node)


def _one_node(run: VerlRun, role: Server) -> Violations:
    key = role.prefix + "disaggregation.enabled"  # Other checks say so if it is unknown.
    if (
        not run.config.get(key).unknown
        and run.config.on(key)
        and (sizes := _beyond_node(run, role))
    ):
        replica, node = sizes
        message = f"a prefill/decode replica takes {replica} GPUs, and must fit one node of {node}"
        yield violation(message, replica, node)


def _nodes(run: VerlRun, role: Server) -> Violations:
    sizes = _beyond_node(run, role)
    if not sizes or run.config.on(role.prefix + "disaggregation.enabled"):
        return
    (replica, node), tp = sizes, _size(run, role, "tensor_model")
    if replica % node:
        message = f"a {role.name} replica of {replica} GPUs does not fill whole nodes of {node}"
        yield violation(message, replica, node)
    elif _size(run, role, "data") > 1 and node % tp and _engine(run, role) == "vllm":
        message = f"with DP above 1, vLLM needs TP {tp} to divide the {node} GPUs of a node"
        yield violation(message, replica, node)


def _engine(run: VerlRun, role: Server) -> str | None:
    return run.config.text(role.prefix + "name")


def _named(run: VerlRun, role: Server) -> Violations:
    if not _engine(run, role):
        message = f"{role.prefix}name is not set, and has no default"
        yield violation(message, hint=f"choose from {', '.join(_ENGINES)}")
    if run.config.text(key := role.prefix + "mode") == "sync":
        yield violation(
            "the rollout mode sync has been removed",
            run.config.note(key),
            hint="remove the setting",
        )


def _experts(run: VerlRun, role: Server) -> Violations:
    ep, moe = (
        run.config.optional_size(f"{role.prefix}{axis}_parallel_size") or Size(1)
        for axis in ("expert", "moe_tensor")
    )
    if ep == moe == 1:
        return
    tp = _size(run, role, "tensor_model")
    if (engine := _engine(run, role)) == "trtllm":
        if min(ep, moe) > 1 and ep * moe != tp:
            message = f"MoE TP {moe} x EP {ep} = {ep * moe} must equal TP {tp}"
            yield violation(message, ep, moe, tp)
        return
    if moe > 1:
        yield violation(f"moe_tensor_parallel_size needs trtllm, not {engine}", moe)
    dp = _size(run, role, "data")
    if ep not in (1, width := tp * dp):
        message = f"{role.name} EP {ep} must equal its TP {tp} x DP {dp} = {width}"
        yield violation(message, ep, tp, dp, hint=f"set it to {width}, or to 1")


def _supported(run: VerlRun, role: Server) -> Violations:
    pp = _size(run, role, "pipeline_model")
    if pp > 1 and (engine := _engine(run, role)) in _ENGINES:
        yield violation(f"verl runs {engine} without pipeline parallelism, but PP is {pp}", pp)
    if run.config.on(key := role.prefix + "disaggregation.enabled"):
        if (engine := _engine(run, role)) not in ("vllm", "sglang"):
            message = f"a prefill/decode split needs vllm or sglang, not {engine}"
            yield violation(message, run.config.note(key))
        if (dp := _size(run, role, "data")) > 1:
            yield violation(
                f"a prefill/decode split needs DP 1, not {dp}", dp, run.config.note(key)
            )


def _engine_tp(run: VerlRun, role: Server, attention: bool) -> Size:
    """Return the TP that the engine splits the model by.

    SGLang is given TP x DP as its TP, and divides it again only under DP attention.
    """
    tp, dp = _size(run, role, "tensor_model"), _size(run, role, "data")
    if dp == 1 or _engine(run, role) != "sglang":
        return tp
    if attention and run.config.on(role.prefix + "engine_kwargs.sglang.enable_dp_attention"):
        return tp
    return product(tp, dp)


def _heads(run: VerlRun, role: Server) -> Violations:
    if (tp := _engine_tp(run, role, attention=True)) > 1:
        shape = run.shape(role.model_path)
        yield from heads_split(shape, tp, f"{role.name} TP {tp}")


def _widths(run: VerlRun, role: Server) -> Violations:
    tp = _engine_tp(run, role, attention=False)
    ep = run.config.optional_size(role.prefix + "expert_parallel_size") or Size(1)
    if tp == ep == 1:
        return
    shape = run.shape(role.model_path)
    experts = shape.optional(*EXPERTS)
    if ep == 1:
        own = shape.optional("moe_intermediate_size") if experts else None
        width = own or shape.optional("intermediate_size")
        if width and width % tp:
            message = f"the feed-forward width {width} cannot be split over {role.name} TP {tp}"
            yield violation(message, tp, width)
    elif not experts:
        message = f"{role.name} EP is {ep}, but the model has no experts"
        yield violation(
            message, ep, severity="error" if _engine(run, role) == "vllm" else "warning"
        )
    elif experts % ep:
        message = f"{experts} experts cannot be split evenly over {role.name} EP {ep}"
        yield violation(
            message, ep, experts, severity="error" if _engine(run, role) == "sglang" else "warning"
        )


def _window(run: VerlRun, role: Server) -> Violations:
    stated = run.config.optional_size(role.prefix + "max_model_len")
    if not stated and role.prefix != ROLLOUT:
        return
    window = run.shape(role.model_path).size("max_position_embeddings")
    if stated and stated > window:
        message = f"max_model_len {stated} exceeds the model's context window of {window}"
        yield violation(message, stated, window)
    elif role.prefix == ROLLOUT and (longest := longest_sequence(run)) > window:
        message = f"prompt + response = {longest} exceeds the model's context window of {window}"
        yield violation(message, longest, window, severity="warning")

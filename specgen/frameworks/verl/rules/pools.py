"""Separate pools of GPUs, and the asynchronous trainers that use them."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding
from specgen.core.registry import define
from specgen.core.sizes import product
from specgen.frameworks.checks import Violations, attempt, violation
from specgen.frameworks.verl.defaults import ACTOR, REWARD, ROLLOUT
from specgen.frameworks.verl.launch import VerlRun

POOL = define(
    "verl-resource-pool",
    "error",
    """The pool of a reward model or of the teachers does not fit their replicas.

These pools come on top of the training GPUs, and have 0 nodes until `nnodes` is set. A reward model
needs room for one replica; teachers must fill their pool exactly:

    reward.reward_model.enable=True reward.reward_model.enable_resource_pool=True

Set the pool's `nnodes` and `n_gpus_per_node`, or change the replica's TP.""",
    subject="verl",
)
ASYNC = define(
    "verl-async",
    "error",
    """An asynchronous trainer is started with settings that it refuses.

The one-step-off and fully asynchronous trainers need `hybrid_engine` off, and the second also a
train batch of 0 and a generation batch of 1. `separate_async` needs rollout nodes, a checkpoint
engine, and a train batch of `parameter_sync_step` mini-batches:

    python3 -m verl.experimental.one_step_off_policy.main_ppo

Add what the message names, here `actor_rollout_ref.hybrid_engine=False`.""",
    subject="verl",
)


def check(run: VerlRun) -> Iterator[Finding]:
    checks = (POOL, _reward), (POOL, _teachers), (ASYNC, _separate), (ASYNC, _detached)
    for rule, found in () if run.supervised else checks:
        yield from attempt(rule, run.span, found(run))


def _reward(run: VerlRun) -> Violations:
    for role in run.reward_model():
        own = run.own_pool(role)
        pool, replica = run.gpus(own, least=0) if own else run.world_size(), run.replica(role)
        if pool < replica:
            message = f"a reward model replica takes {replica} GPUs, but its pool has {pool}"
            if pool:
                yield violation(message, replica, pool)
            else:
                yield violation(message, pool, run.config.note(REWARD + "enable_resource_pool"))


def _teachers(run: VerlRun) -> Violations:
    if not (teachers := run.teachers()):
        return
    pool = run.gpus("distillation.", least=0)
    if not pool:
        yield violation(
            "the teachers' pool has no GPUs", pool, run.config.note("distillation.enabled")
        )
    elif teachers[0].name == "teacher":
        if pool % (replica := run.replica(teachers[0])):
            message = (
                f"a teacher replica takes {replica} GPUs, which does not divide its pool of {pool}"
            )
            yield violation(message, replica, pool)
    else:
        counts = (
            run.config.size(role.prefix.removesuffix("inference.") + "num_replicas", least=0)
            for role in teachers
        )
        needs = [
            product(count, run.replica(role)) for count, role in zip(counts, teachers, strict=True)
        ]
        if (total := sum(needs)) != pool:
            yield violation(
                f"the teachers take {total} GPUs, but their pool has {pool}", pool, *needs
            )


def _separate(run: VerlRun) -> Violations:
    if not run.separate_async():
        return
    config, mode = run.config, run.config.note("trainer.v1.trainer_mode")
    if not (pool := run.gpus(ROLLOUT, least=0)):
        yield violation(
            "separate_async needs GPUs for the rollout", mode, pool, hint=f"set {ROLLOUT}nnodes"
        )
    if config.text(key := ROLLOUT + "checkpoint_engine.backend") == "naive":
        message = "separate_async cannot send weights with the naive checkpoint engine"
        yield violation(message, config.note(key), mode, hint=f"set {key}=nccl")
    if run.reward_model() and not config.on(key := REWARD + "enable_resource_pool"):
        message = "separate_async needs a pool of its own for the reward model"
        yield violation(message, config.note(REWARD + "enable"), mode, hint=f"set {key}=True")
    batch, mini = config.size("data.train_batch_size"), config.size(ACTOR + "ppo_mini_batch_size")
    steps = config.size("trainer.v1.separate_async.parameter_sync_step")
    if batch != steps * mini:
        message = (
            f"separate_async needs a train batch of {steps} sync steps x mini-batch "
            f"{mini} = {steps * mini}, not {batch}"
        )
        yield violation(message, batch, steps, mini, mode)


def _detached(run: VerlRun) -> Violations:
    if run.kind not in ("one-step-off", "fully-async"):
        return
    config = run.config
    if config.on(key := "actor_rollout_ref.hybrid_engine"):
        message = f"the {run.kind} trainer needs hybrid_engine off"
        yield violation(message, config.note(key), hint=f"set {key}=False")
    if run.kind == "fully-async":
        for key, wanted in ("data.train_batch_size", 0), ("data.gen_batch_size", 1):
            if (size := config.size(key, least=0)) != wanted:
                yield violation(f"the fully-async trainer needs {key}={wanted}, not {size}", size)

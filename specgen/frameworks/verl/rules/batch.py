"""Batch sizes and sequence lengths."""

from __future__ import annotations

from collections.abc import Iterator
from math import lcm

from specgen.core.diagnostics import Finding
from specgen.core.registry import define
from specgen.core.sizes import Size, product
from specgen.frameworks.checks import Violations, each_role, multiples_near, violation
from specgen.frameworks.rules import batch_divides, divides
from specgen.frameworks.verl.defaults import ACTOR, REF, ROLLOUT
from specgen.frameworks.verl.launch import Trainer, VerlRun

TRAIN_BATCH = define(
    "verl-train-batch",
    "error",
    """The train batch does not divide among the GPUs, or into mini-batches.

Without dynamic batching, prompts x samples must be a multiple of DP x micro-batch with Megatron,
and of the GPU count otherwise, and the batch must hold one mini-batch. With DP 4:

    data.train_batch_size=36 actor_rollout_ref.rollout.n=5
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=2

Choose the nearest batch that fits. A batch that verl pads or rounds down silently is a warning.""",
    subject="verl",
)
MINI_BATCH = define(
    "verl-mini-batch",
    "error",
    """The mini-batch cannot be split over the data-parallel ranks.

verl finds this at the first update, after loading weights and generating. With DP 8:

    actor_rollout_ref.actor.ppo_mini_batch_size=4 actor_rollout_ref.rollout.n=3

Make mini-batch x samples a multiple of DP.""",
    subject="verl",
)
MICRO_BATCH = define(
    "verl-micro-batch",
    "error",
    """A micro-batch size is missing, or does not divide what one rank holds.

Without dynamic batching each active role needs its `*_micro_batch_size_per_gpu`, and not the older
key as well. It must divide the rank's share, and a virtual pipeline needs a multiple of PP
micro-batches. With 4 sequences per rank:

    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=3

Choose a divisor of the share, or set `actor_rollout_ref.actor.use_dynamic_bsz=True`.""",
    subject="verl",
)
TOKEN_LIMIT = define(
    "verl-token-limit",
    "warning",
    """The token limit of a dynamic micro-batch is below the longest permitted sequence.

The step fails once such a sequence is generated, which may be hours in:

    data.max_prompt_length=8192 data.max_response_length=32768
    actor_rollout_ref.actor.use_dynamic_bsz=True

Raise `ppo_max_token_len_per_gpu`, or the context-parallel or Ulysses size that multiplies it.""",
    subject="verl",
)


def check(run: VerlRun, roles: list[Trainer]) -> Iterator[Finding]:
    if run.supervised:
        yield from each_role(
            run, roles, (TRAIN_BATCH, _supervised), (TOKEN_LIMIT, _supervised_tokens)
        )
        return
    learners = [role for role in roles if role.name != "reference"]
    yield from each_role(
        run, roles[:1], (TRAIN_BATCH, _train_batch_divides), (MICRO_BATCH, _modes_agree)
    )
    yield from each_role(run, learners, (TRAIN_BATCH, _holds_mini_batches), (MINI_BATCH, _mini))
    yield from each_role(run, learners, (MICRO_BATCH, _update_key), (MICRO_BATCH, _update_split))
    scorers = [role for role in roles if role.name != "critic"]
    yield from each_role(run, scorers, (MICRO_BATCH, _log_prob_key), (MICRO_BATCH, _log_prob_split))
    yield from each_role(run, roles, (TOKEN_LIMIT, _tokens))


def sequences(run: VerlRun, key: str) -> Size:
    return product(run.config.size(key), run.config.size(ROLLOUT + "n"))


def scoring_prefix(role: Trainer) -> str:
    """Return the prefix of a role's log-prob keys.

    The actor computes its log-probabilities under the rollout's keys.
    """
    return REF if role.name == "reference" else ROLLOUT


def longest_sequence(run: VerlRun) -> Size:
    prompt, response = (
        run.config.size(f"data.max_{part}_length") for part in ("prompt", "response")
    )
    return Size(prompt + response, response.notes + prompt.notes)


def _validates(run: VerlRun) -> bool:
    """Whether verl's early check of the train batch applies."""
    return not run.streams() and not run.config.on(ACTOR + "use_dynamic_bsz")


def _train_batch_divides(run: VerlRun, role: Trainer) -> Violations:
    if not _validates(run):
        return
    batch, samples = run.config.size("data.train_batch_size"), run.config.size(ROLLOUT + "n")
    if run.engine == "megatron":
        dp = run.data_parallel(role)
        micro = run.config.optional_size(ACTOR + "ppo_micro_batch_size_per_gpu")
        if not dp or not micro:
            return
        unit = product(micro, dp)
        named = f"DP {dp} x micro-batch {micro} = {unit}"
    else:
        unit = run.world_size()
        named = f"the {unit} training GPUs"
    yield from batch_divides(batch, "", unit, named, samples)


def _holds_mini_batches(run: VerlRun, role: Trainer) -> Violations:
    if run.streams() or run.separate_async():
        return
    batch = run.config.size("data.train_batch_size")
    mini = run.config.size(role.prefix + "ppo_mini_batch_size")
    if batch < mini and not run.config.on(role.prefix + "use_dynamic_bsz"):
        message = f"the train batch {batch} is smaller than the mini-batch {mini}"
        yield violation(message, mini, batch)
    elif batch % mini:
        message = f"the train batch {batch} is not a multiple of the mini-batch {mini}"
        hint = f"a train batch of {multiples_near(batch, mini)} fits"
        if _pads(run):
            yield violation(
                f"{message}, so verl pads it", batch, mini, hint=hint, severity="warning"
            )
        else:
            yield violation(message, batch, mini, hint=hint)


def _pads(run: VerlRun) -> bool:
    return run.kind == "ppo" and run.config.on("trainer.use_v1")


def _mini(run: VerlRun, role: Trainer) -> Violations:
    mini = run.config.size(role.prefix + "ppo_mini_batch_size")
    samples, named = run.config.size(ROLLOUT + "n"), f"the {role.name}'s mini-batch of"
    if dp := run.data_parallel(role):
        yield from batch_divides(mini, named, dp, f"DP {dp}", samples)


def _modes_agree(run: VerlRun, role: Trainer) -> Violations:
    keys = ROLLOUT + "log_prob_use_dynamic_bsz", ACTOR + "use_dynamic_bsz"
    if run.config.on(keys[0]) != run.config.on(keys[1]):
        message = "rollout.log_prob_use_dynamic_bsz must equal actor.use_dynamic_bsz"
        yield violation(
            message, *map(run.config.note, keys), hint="remove it, and it follows the actor"
        )


def _required(run: VerlRun, older: str, switch: str) -> Violations:
    config, key = run.config, older + "_per_gpu"
    if config.on(switch):
        return
    if config.text(key) is None:
        message = f"{key} must be set, as dynamic batching is off"
        yield violation(message, config.note(key), config.note(switch))
    elif config.text(older) is not None:
        message = f"{older} is set as well as {key.rpartition('.')[2]}"
        yield violation(
            message, config.note(older), config.note(key), hint="keep only the _per_gpu key"
        )


def _update_key(run: VerlRun, role: Trainer) -> Violations:
    return _required(run, role.prefix + "ppo_micro_batch_size", role.prefix + "use_dynamic_bsz")


def _log_prob_key(run: VerlRun, role: Trainer) -> Violations:
    older = scoring_prefix(role) + "log_prob_micro_batch_size"
    yield from _required(run, older, ACTOR + "use_dynamic_bsz")
    if role.name == "reference":
        if run.config.on(ACTOR + "use_dynamic_bsz"):
            yield from _required(run, older, REF + "log_prob_use_dynamic_bsz")
    elif _validates(run) and run.has_reference() and run.uses_lora():
        yield from _required(run, REF + "log_prob_micro_batch_size", ACTOR + "use_dynamic_bsz")


def _update_split(run: VerlRun, role: Trainer) -> Violations:
    if run.config.on(role.prefix + "use_dynamic_bsz"):
        return
    micro = run.config.optional_size(role.prefix + "ppo_micro_batch_size_per_gpu")
    total, dp = sequences(run, role.prefix + "ppo_mini_batch_size"), run.data_parallel(role)
    if not micro or not dp or total % dp:
        return
    whole = (
        run.config.get("data.train_batch_size").text
        == run.config.get(ACTOR + "ppo_mini_batch_size").text
    )
    if whole and role.name == "actor" and any(_train_batch_divides(run, role)):
        return  # one mistake, which the train batch's rule reports
    share = total // dp
    if share % micro:
        yield from _rank_share(run, micro, "micro-batch", f"{role.name}'s mini-batch", total, dp)
    elif run.engine == "megatron":
        stages = run.config.optional_size(run.grid(role) + "virtual_pipeline_model_parallel_size")
        count, pp = share // micro, run.axis(role, "pp")
        grouping = role.section + "override_transformer_config.microbatch_group_size_per_vp_stage"
        if stages and stages > 1:
            group = run.config.optional_size(grouping) or pp
            if count % group:
                message = (
                    f"a virtual pipeline needs a multiple of {group} micro-batches, and "
                    f"{total} sequences / DP {dp} / micro-batch {micro} = {count}"
                )
                yield violation(message, micro, total, dp, stages, group)


def _log_prob_split(run: VerlRun, role: Trainer) -> Violations:
    config, prefix = run.config, scoring_prefix(role)
    if config.on(prefix + "log_prob_use_dynamic_bsz") or run.streams() or run.separate_async():
        return
    if role.name == "actor" and config.on("algorithm.rollout_correction.bypass_mode"):
        return
    micro = config.optional_size(prefix + "log_prob_micro_batch_size_per_gpu")
    if not micro or micro == 1 or config.on("trainer.val_only"):
        return
    total, dp = sequences(run, "data.train_batch_size"), run.data_parallel(role)
    if _pads(run):
        learners = (run.main(), *run.critic())
        unit = lcm(*(sequences(run, r.prefix + "ppo_mini_batch_size") for r in learners))
        total = Size(-(-total // unit) * unit, total.notes)
    if dp and total % dp == 0:
        yield from _rank_share(run, micro, "the log-prob micro-batch", "batch", total, dp)


def _rank_share(
    run: VerlRun, micro: Size, named: str, batch: str, total: Size, dp: Size
) -> Violations:
    share = Size(total // dp, total.notes + dp.notes)
    of = f"the {batch} of {total} sequences / DP {dp} = {share} per rank"
    return divides(micro, f"{named} {micro}", share, of)


def _below(run: VerlRun, role: Trainer, key: str, longest: Size, named: str) -> Violations:
    key = run.config.known(key).key
    limit, ranks = run.config.size(key), run.axis(role, "cp")
    if limit * ranks < longest:
        cap = f"{limit} x {ranks} ranks = {limit * ranks}" if ranks > 1 else limit
        message = f"the limit of {cap} tokens per micro-batch is below {named} {longest}"
        hint = f"set {key} to at least {-(-longest // ranks)}"
        yield violation(message, limit, longest, hint=hint)


def _tokens(run: VerlRun, role: Trainer) -> Violations:
    keys = []
    if role.name != "reference" and run.config.on(role.prefix + "use_dynamic_bsz"):
        keys.append(role.prefix + "ppo_max_token_len_per_gpu")
    if role.name != "critic" and run.config.on(scoring_prefix(role) + "log_prob_use_dynamic_bsz"):
        keys.append(scoring_prefix(role) + "log_prob_max_token_len_per_gpu")
    for key in [] if run.config.on("trainer.val_only") else keys:
        yield from _below(run, role, key, longest_sequence(run), "prompt + response =")


def _supervised(run: VerlRun, role: Trainer) -> Violations:
    batch, dp = run.config.size("data.train_batch_size"), run.data_parallel(role)
    if dp and batch % dp:
        used = batch // dp * dp
        message = f"the train batch {batch} is not a multiple of DP {dp}, so verl trains on {used}"
        hint = f"a train batch of {multiples_near(batch, dp)} fits"
        yield violation(message, batch, dp, hint=hint, severity="warning" if used else "error")


def _supervised_tokens(run: VerlRun, role: Trainer) -> Violations:
    if run.config.on("data.use_dynamic_bsz"):
        yield from _below(
            run,
            role,
            "data.max_token_len_per_gpu",
            run.config.size("data.max_length"),
            "max_length",
        )

"""What slime refuses in its batches and its rollout engines."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding
from specgen.core.registry import define
from specgen.core.sizes import UnknownSize
from specgen.frameworks.checks import Violations, attempt, divisors, violation
from specgen.frameworks.rules import divides
from specgen.frameworks.slime.claim import ACTOR
from specgen.frameworks.slime.launch import SlimeRun

BATCH = define(
    "slime-batch",
    "error",
    """A rollout's samples do not fit the training batch.

A rollout gives `--rollout-batch-size` x `--n-samples-per-prompt` samples. They must fill at least
one global batch, and exactly `--num-steps-per-rollout` of them if that is given:

    --rollout-batch-size 8 --n-samples-per-prompt 8 --global-batch-size 256

Lower the global batch, or sample more. `--over-sampling-batch-size` is at least the rollout batch,
and `--use-dynamic-batch-size` needs `--max-tokens-per-gpu`.""",
    subject="slime",
)
ENGINES = define(
    "slime-engines",
    "error",
    """The rollout GPUs do not divide into SGLang engines.

Each engine takes `--rollout-num-gpus-per-engine` GPUs, which its pipeline stages share evenly:

    --rollout-num-gpus 4 --rollout-num-gpus-per-engine 8

Give the engines a size that divides the GPUs; GPUs that are left over are a warning. So is a
colocated run on several nodes of fewer than 8 GPUs without `--num-gpus-per-node`.
`--sglang-dp-size` needs `--sglang-enable-dp-attention`.""",
    subject="slime",
)
SFT_TEMPLATE = define(
    "slime-sft-template",
    "warning",
    """A supervised run applies the chat template before slime has masked the prompts.

The SFT rollout needs the messages, and applies the template itself:

    --rollout-function-path slime.rollout.sft_rollout.generate_rollout --apply-chat-template

Remove `--apply-chat-template`. This needs slime's source, as the flag did no harm before 2026.""",
    subject="slime",
)
_GLOBAL = "--global-batch-size"
_OWN_SAMPLES = ("--rollout-function-path", "--custom-generate-function-path")


def check(run: SlimeRun) -> Iterator[Finding]:
    for each in (_steps, _token_cap, _over_sampling, *([_one_step] if run.trains else [])):
        yield from attempt(BATCH, run.span, each(run))
    for each in (_engines, _engine_split, _node_size) if run.has_engines else ():
        yield from attempt(ENGINES, run.span, each(run))


def _steps(run: SlimeRun) -> Violations:
    config = run.config
    if config.is_set(flag := "--num-steps-per-rollout") and config.is_set(_GLOBAL):
        steps, batch, samples = config.size(flag), config.size(_GLOBAL), run.samples()
        if batch != samples // steps:
            message = f"the global batch {batch} is not {samples} samples / {steps} steps"
            hint = f"use {samples // steps}, or leave {_GLOBAL} out"
            yield violation(message, batch, samples, steps, hint=hint)


def _one_step(run: SlimeRun) -> Violations:
    config = run.config
    if not config.is_set(_GLOBAL) or config.is_set("--num-steps-per-rollout"):
        return
    batch, samples = config.size(_GLOBAL), run.samples()
    if samples >= batch or config.given("--use-dynamic-global-batch-size"):
        return
    rollouts = config.optional_size("--num-rollout", least=0)
    if config.given(*_OWN_SAMPLES, "--load-debug-rollout-data"):
        # slime plans its learning rate for the stated samples, and refuses a plan of no steps.
        if not rollouts or rollouts * samples >= batch or config.given("--lr-decay-iters"):
            raise UnknownSize("the script's own function may give more samples than it states")
    elif rollouts == 0:
        return
    message = f"a rollout's {samples} samples do not fill one global batch of {batch}"
    yield violation(message, batch, samples, hint=f"use at most {samples}")


def _token_cap(run: SlimeRun) -> Violations:
    config, flag = run.config, "--use-dynamic-batch-size"
    if config.is_set(flag) and not config.given("--max-tokens-per-gpu"):
        yield violation(f"{flag} needs --max-tokens-per-gpu", config.note(flag))


def _over_sampling(run: SlimeRun) -> Violations:
    if run.config.is_set(flag := "--over-sampling-batch-size"):
        sampled, kept = run.config.size(flag), run.config.size("--rollout-batch-size")
        if sampled < kept:
            message = f"{flag} {sampled} is below the rollout batch {kept}"
            yield violation(message, sampled, kept)


def _engines(run: SlimeRun) -> Violations:
    if (engine := run.engine()) > 1 and (gpus := run.rollout_gpus()) % engine:
        few = gpus < engine
        fault = "cannot hold an engine" if few else f"leave {gpus % engine} idle with engines"
        yield violation(
            f"{gpus} rollout GPUs {fault} of {engine}",
            engine,
            gpus,
            hint=f"an engine can take {divisors(gpus)}",
            severity=None if few else "warning",
        )


def _engine_split(run: SlimeRun) -> Violations:
    if (pp := run.sglang("pp")) > 1:
        engine, named = run.engine(), f"SGLang's PP {pp}"
        yield from divides(pp, named, engine, f"an engine's {engine} GPUs")
    if (dp := run.sglang("dp")) > 1 and not run.config.given("--sglang-enable-dp-attention"):
        yield violation(f"SGLang's DP {dp} needs --sglang-enable-dp-attention", dp)


def _node_size(run: SlimeRun) -> Violations:
    config, (size, _, _, per_node) = run.config, run.world
    small = size and per_node and per_node < min(size, 8) and config.is_set(ACTOR[1])
    if small and config.is_set("--colocate") and not config.given("--num-gpus-per-node"):
        message = f"slime places its engines as if a node had 8 GPUs, not {per_node}"
        hint = f"add --num-gpus-per-node {per_node}"
        yield violation(message, config.note(ACTOR[1]), hint=hint, severity="warning")

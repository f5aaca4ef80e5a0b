"""Finds the changed arguments that are likely to move a job's numbers away from its golden."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.values import Setting
from specgen.golden.compare.needs import reads_golden
from specgen.recipes.job import Job
from specgen.results.names import is_performance
from specgen.suite.dependencies import Change
from specgen.suite.suite import Suite

# Each is the last part of a flag or of a config key, with hyphens. Any other argument is silent.
_TRAINING = re.compile(
    r"(min-)?lr|learning-rate|lr-(warmup|decay|scheduler)-[\w-]+|weight-decay|optimizer"
    r"|clip-(grad|ratio)|(max-)?grad-(norm|clip)|adam-(beta\d|eps|epsilon)|[\w-]*dropout"
    r"|(global|train|ppo-mini)-batch-size|train-(iters|samples)|max-steps|total-training-steps"
    r"|[\w-]+-(loss-coeff?|loss-scaling-factor)|entropy-coeff|kl-coef|adv-estimator|split"
)
_MODEL = re.compile(
    r"seed|init-method-std|mock-data|(encoder-|decoder-|mtp-)?(num-layers|seq-length)"
    r"|(moe-)?(ffn-)?hidden-size|num-(attention-heads|query-groups|experts)|kv-channels"
    r"|moe-(router-(topk|load-balancing-type|score-function|pre-softmax)|layer-freq)"
    r"|vocab-size|tokenizer-type|swiglu|squared-relu|normalization|norm-epsilon|qk-layernorm"
    r"|position-embedding-type|rotary-(base|percent)|untie-embeddings-and-output-weights"
    r"|disable-bias-linear|(group-query|multi-latent)-attention|hybrid-(override|layer)-pattern"
    r"|bf16|fp16|fp[48]-(format|recipe)|temperature|top-[kp]|num-tokens-to-generate"
    r"|max-(prompt|response)-length"
)
_ROUNDING = re.compile(
    r"(tensor|pipeline|expert)-(model|tensor)-parallel-size|context-parallel-size"
    r"|micro-batch-size|attention-backend|transformer-impl"
)


class StaleGolden(NamedTuple):
    job: str
    golden: str
    changes: list[str]
    """Such as `--lr 0.1 -> 0.2`."""
    span: Span
    """Where the first new value is written."""


def stale_golden(
    suite: Suite, job: Job, before: Mapping[str, Setting], change: Change
) -> StaleGolden | None:
    """Check an enabled job, given its old arguments and all the files that changed with them."""
    with suppress(SpecgenError):  # An unreadable config is reported by itself.
        golden, config = suite.files(job).golden, suite.config(job)
        if job.disabled or not (golden and config and reads_golden(suite, job)):
            return None
        if change.reaching(golden) or not suite.project.exists(golden):
            return None
        forms = [_MODEL]
        if config.mode in ("pretraining", "rl") and not all(map(is_performance, config.metrics)):
            forms += [_TRAINING] if config.approximate else [_TRAINING, _ROUNDING]
        after = suite.arguments(job)
        moved = [
            flag
            for flag in {**after, **before}
            if any(form.fullmatch(_last_part(flag)) for form in forms)
            if _differs(flag, before.get(flag), after.get(flag))
        ]
        if moved:
            span = next((after[flag].span for flag in moved if flag in after), config.root.span)
            changes = [_described(flag, before.get(flag), after.get(flag)) for flag in moved]
            return StaleGolden(job.id, golden, changes, span)
    return None


def _last_part(flag: str) -> str:
    return flag.lstrip("-+").rpartition(".")[2].replace("_", "-")


def _differs(flag: str, old: Setting | None, new: Setting | None) -> bool:
    """Tell whether the value changed. A number's spelling and a stated default do not count."""
    if old and new:
        return list(map(_value, old.words)) != list(map(_value, new.words))
    from specgen.frameworks.megatron.flags import find_flag, known_releases

    known, stated = find_flag(flag, known_releases()[-1]), old or new
    default = [_value(str(known.default))] if known and known.takes_value else None
    return stated is not None and list(map(_value, stated.words)) != default


def _value(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


def _described(flag: str, old: Setting | None, new: Setting | None) -> str:
    if old and new:
        return f"{flag} {' '.join(old.words)} -> {' '.join(new.words)}"
    return " ".join([flag, *new.words, "added"]) if new else f"{flag} removed"

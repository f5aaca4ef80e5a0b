"""Samples to verdicts, for each metric and for the whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import median
from typing import Literal, NamedTuple

from specgen.ab.decision import LOOKS, Criterion, Decision, Verdict, decide
from specgen.ab.policy import matches, own_name
from specgen.ab.samples import Samples
from specgen.core.wording import listing, plural, suggestion

_SOUNDS_FAST = re.compile(
    r"throughput|bandwidth|flops|(?<![a-z])(bw|mfu|[qtfs]ps|[gm]bps)(?![a-z])|(per.?|/)s(ec(ond)?)?\b",
    re.IGNORECASE,
)


class Judged(NamedTuple):
    """One metric. `base` and `head` are medians over the rounds that were judged."""

    name: str
    criterion: Criterion
    decision: Decision
    base: float | None
    head: float | None
    reason: str = ""
    settled: bool = True
    """False while more rounds are wanted."""


class Comparison(NamedTuple):
    verdict: Verdict | Literal["skipped", "error"]
    reason: str
    metrics: list[Judged]
    samples: Samples


class _Series(NamedTuple):
    """One metric's values. The last two count the rounds in which just one side reported it."""

    base: list[float]
    head: list[float]
    pairs: list[tuple[float, float]]
    base_alone: int
    head_alone: int


def compare(samples: Samples) -> Comparison:
    series = {name: _series(samples, name) for name in judged_names(samples)}
    together = sum(bool(each.pairs) for each in series.values())
    throughputs = set(samples.throughputs)
    metrics = []
    for name, values in series.items():
        criterion = samples.policy.criterion(name, samples.of_jobs, name in throughputs)
        metrics.append(_judge(name, criterion, values, together, samples))
    if samples.head_failure:
        return Comparison("error", samples.head_failure, metrics, samples)
    if samples.base_failure and all(each.decision.verdict != "regression" for each in metrics):
        return Comparison("skipped", samples.base_failure, metrics, samples)
    for verdict, state in ("regression", "regressed"), ("inconclusive", "undecided"):
        if names := [each.name for each in metrics if each.decision.verdict == verdict]:
            reason = f"{len(names)} of {plural(len(metrics), 'metric')} {state}"
            reason += f": {listing(names, 5)}"
            reason += f"; {samples.base_failure}" if samples.base_failure else ""
            return Comparison(verdict, reason, metrics, samples)  # type: ignore[arg-type]
    if not metrics:
        return Comparison("inconclusive", "there is no metric to judge", metrics, samples)
    return Comparison("pass", f"{plural(len(metrics), 'metric')} within limits", metrics, samples)


def reported_names(samples: Samples) -> list[str]:
    return list(dict.fromkeys(name for each in samples.rounds for side in each for name in side))


def judged_names(samples: Samples) -> list[str]:
    names = reported_names(samples)
    return [name for name in names if samples.policy.keeps(name, samples.of_jobs)]


def _series(samples: Samples, name: str) -> _Series:
    base = [each.base[name] for each in samples.rounds if name in each.base]
    head = [each.head[name] for each in samples.rounds if name in each.head]
    pairs = [(b[name], h[name]) for b, h in samples.rounds if name in b and name in h]
    return _Series(base, head, pairs, len(base) - len(pairs), len(head) - len(pairs))


def _judge(
    name: str, criterion: Criterion, values: _Series, together: int, samples: Samples
) -> Judged:
    rounds = max(len(values.base), len(values.head))
    undecided = Decision("inconclusive", len(values.pairs))
    judged = Judged(name, criterion, undecided, _median(values.base), _median(values.head))
    if samples.head_failure or (samples.base_failure and not values.base):
        return judged._replace(reason="not compared")
    if values.base_alone and not values.head_alone:
        reason = f"missing on head in {values.base_alone} of {plural(rounds, 'round')}"
        return judged._replace(decision=Decision("regression", rounds), reason=reason)
    if not values.base:
        return judged._replace(reason="only head reports it")
    if not values.pairs:
        return judged._replace(reason="no round has it on both sides", settled=False)
    if min(map(min, values.pairs)) < 0:
        return judged._replace(reason="negative values have no ratio")
    base, head = ([pair[side] for pair in values.pairs] for side in (0, 1))
    decision = decide(base, head, criterion, together, samples.round_limit)
    middles = _median(base[: decision.rounds]), _median(head[: decision.rounds])
    # Stopping at any other round would be a look that the error rate does not allow for.
    settled = decision.verdict != "inconclusive" and decision.rounds in LOOKS
    return Judged(name, criterion, decision, *middles, _remark(decision, values, middles), settled)


def _remark(decision: Decision, values: _Series, middles: tuple[float | None, ...]) -> str:
    remarks = []
    if decision.rounds < LOOKS[0]:
        remarks.append(f"a verdict takes at least {LOOKS[0]} rounds")
    if middles.count(0) == 1:
        remarks.append(f"0 on {'head' if middles[0] else 'base'}")
    if gaps := values.base_alone + values.head_alone:
        remarks.append(f"one side lacks it in {plural(gaps, 'round')}")
    return "; ".join(remarks)


def _median(values: list[float]) -> float | None:
    # Halved first, because the sum of two finite values can overflow.
    return 2 * median(value / 2 for value in values) if values else None


def doubts(comparison: Comparison) -> Iterator[str]:
    """Signs that a pattern is misspelt or missing, which would turn a verdict on its head."""
    samples = comparison.samples
    policy, names = samples.policy, reported_names(samples)
    own_names = [own_name(name, samples.of_jobs) for name in names]
    for pattern in dict.fromkeys((*policy.only, *(c.pattern for c in policy.options))):
        if names and pattern and not any(matches(pattern, n, samples.of_jobs) for n in names):
            yield f"no metric matches {pattern!r}; {suggestion(pattern, own_names)}"
    if unstated := [
        each.name
        for each in comparison.metrics
        if not each.criterion.higher_is_better
        and _SOUNDS_FAST.search(own_name(each.name, samples.of_jobs).replace("_", "-"))
        and policy.criterion(each.name, samples.of_jobs, True).higher_is_better
    ]:
        yield f"lower counts as better for {listing(unstated, 5)}; if not, use --higher-is-better"

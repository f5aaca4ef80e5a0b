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
from specgen.results.names import LOSS

# Both are matched against a name's words, in lower case and joined by spaces.
_RATE = re.compile(
    r"throughput|bandwidth|flops|speed|efficien|util"
    r"|\b(bw|mfu|[qtfs]ps|[gm]bps|rate|free|available|saved|per ([mun]?s|sec(ond)?|min(ute)?))\b"
)
_COST = re.compile(
    r"(?<!per )\b(time|timing|latency|duration|elapsed|runtime|ttft|tpot|[mun]s|seconds"
    r"|mem|memory|loss)\b"
)


class MetricVerdict(NamedTuple):
    """One metric. `base` and `head` are medians over the rounds that were judged."""

    name: str
    criterion: Criterion
    decision: Decision
    base: float | None
    head: float | None
    reason: str = ""
    settled: bool = True
    """False while more rounds are wanted."""
    needs_direction: bool = False
    """Whether it would be a pass if lower were known to be better."""


class AbComparison(NamedTuple):
    verdict: Verdict | Literal["skipped", "error"]
    reason: str
    metrics: list[MetricVerdict]
    samples: Samples


class _Series(NamedTuple):
    """One metric's values. The last two count the rounds in which just one side reported it."""

    base: list[float]
    head: list[float]
    pairs: list[tuple[float, float]]
    base_alone: int
    head_alone: int


def compare(samples: Samples) -> AbComparison:
    series = {name: _series(samples, name) for name in judged_names(samples)}
    together = sum(bool(each.pairs) for each in series.values())
    throughputs = set(samples.throughputs)
    metrics = []
    for name, values in series.items():
        criterion = samples.policy.criterion(name, samples.of_jobs, name in throughputs)
        metrics.append(_judge(name, criterion, values, together, samples))
    if samples.head_failure:
        return AbComparison("error", samples.head_failure, metrics, samples)
    if samples.base_failure and all(each.decision.verdict != "regression" for each in metrics):
        return AbComparison("skipped", samples.base_failure, metrics, samples)
    for verdict, state in ("regression", "regressed"), ("inconclusive", "undecided"):
        if names := [each.name for each in metrics if each.decision.verdict == verdict]:
            reason = f"{len(names)} of {plural(len(metrics), 'metric')} {state}"
            reason += f": {listing(names, 5)}"
            reason += f"; {samples.base_failure}" if samples.base_failure else ""
            return AbComparison(verdict, reason, metrics, samples)  # type: ignore[arg-type]
    if not metrics:
        return AbComparison("inconclusive", "there is no metric to judge", metrics, samples)
    if warning := head_warning(samples):
        return AbComparison("inconclusive", warning, metrics, samples)
    return AbComparison("pass", f"{plural(len(metrics), 'metric')} within limits", metrics, samples)


def untested(comparison: AbComparison) -> str | None:
    """Why the comparison shows nothing about head, however noisy or quiet the machine is."""
    samples = comparison.samples
    if samples.base_failure:
        return samples.base_failure
    if not any(each.base.keys() & each.head.keys() for each in samples.rounds):
        return "no round measured both sides"
    return head_warning(samples)


def head_warning(samples: Samples) -> str | None:
    """Why head may not have worked. A loss counts even where --metric leaves it out."""
    lost = (name for base, head in samples.rounds for name in base if name not in head)
    loss = next((name for name in lost if LOSS.search(own_name(name, samples.of_jobs))), None)
    return samples.head_warning or (loss and f"head has no number for {loss}, and base has")


def reported_names(samples: Samples) -> list[str]:
    measured = (name for each in samples.rounds for side in each for name in side)
    return list(dict.fromkeys((*measured, *samples.not_finite)))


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
) -> MetricVerdict:
    rounds = max(len(values.base), len(values.head))
    undecided = Decision("inconclusive", len(values.pairs))
    judged = MetricVerdict(name, criterion, undecided, _median(values.base), _median(values.head))
    if samples.head_failure or (samples.base_failure and not values.base):
        return judged._replace(reason="not compared")
    if values.base_alone and not values.head_alone:
        reason = f"missing on head in {values.base_alone} of {plural(rounds, 'round')}"
        return judged._replace(decision=Decision("regression", rounds), reason=reason)
    if not values.base:
        return judged._replace(reason="only head reports it" if values.head else "never a number")
    if not values.pairs:
        return judged._replace(reason="no round has it on both sides", settled=False)
    if min(map(min, values.pairs)) < 0:
        return judged._replace(reason="negative values have no ratio")
    base, head = ([pair[side] for pair in values.pairs] for side in (0, 1))
    decision = decide(base, head, criterion, together, samples.round_limit)
    if decision.verdict == "pass" and _direction_is_guessed(name, samples):
        opposite = criterion._replace(higher_is_better=True)
        drop = decide(base, head, opposite, together, samples.round_limit)
        if drop.verdict != "pass" and (drop.change or 0) < opposite.limit:
            judged = _decided(judged, drop, base, head, values)
            reason = "it fell, and whether that is better is not known"
            decision = drop._replace(verdict="inconclusive")
            return judged._replace(decision=decision, reason=reason, needs_direction=True)
    return _decided(judged, decision, base, head, values)


def _decided(
    judged: MetricVerdict, decision: Decision, base: list[float], head: list[float], values: _Series
) -> MetricVerdict:
    middles = _median(base[: decision.rounds]), _median(head[: decision.rounds])
    # Stopping at any other round would be a look that the error rate does not allow for.
    settled = decision.verdict != "inconclusive" and decision.rounds in LOOKS
    reason = _remark(decision, values, middles)
    return MetricVerdict(judged.name, judged.criterion, decision, *middles, reason, settled)


def _words(name: str, samples: Samples) -> str:
    """Split a name into words: `perf/stepTime` is "perf step time", `tokens/s` "tokens per s"."""
    own = re.sub(r"/(?=([mun]?s|sec(ond)?)\b)", " per ", own_name(name, samples.of_jobs))
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own)).lower()


def _direction_is_guessed(name: str, samples: Samples) -> bool:
    """Tell whether nothing says that lower is better: no option, reader or name of a cost."""
    if name in samples.throughputs or samples.policy.states_direction(name, samples.of_jobs):
        return False
    words = _words(name, samples)
    return bool(_RATE.search(words)) or not _COST.search(words)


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


def notes(comparison: AbComparison) -> Iterator[str]:
    """What was not judged, and signs that a pattern is misspelled or missing."""
    samples = comparison.samples
    policy, names = samples.policy, reported_names(samples)
    own_names = [own_name(name, samples.of_jobs) for name in names]
    for pattern in dict.fromkeys((*policy.only, *(c.pattern for c in policy.options))):
        if names and pattern and not any(matches(pattern, n, samples.of_jobs) for n in names):
            yield f"no metric matches {pattern!r}; {suggestion(pattern, own_names)}"
    if unstated := [
        each.name
        for each in comparison.metrics
        if _direction_is_guessed(each.name, samples)
        and (each.decision.verdict != "pass" or _RATE.search(_words(each.name, samples)))
        and each.decision.change is not None
    ]:
        yield (
            f"lower counts as better for {listing(unstated, 5)}; "
            "say which it is with --higher-is-better or --lower-is-better"
        )
    if samples.left_out and not policy.only:
        yield f"not judged: {listing(samples.left_out, 10)}; to judge one, run with --metric"
    never = [name for name in samples.not_numbers if name not in names]
    if wanted := [name for name in never if policy.keeps(name, samples.of_jobs)]:
        yield f"not judged, because no run has a number for it: {listing(wanted, 10)}"
    if (warning := head_warning(samples)) and warning != comparison.reason:
        yield warning

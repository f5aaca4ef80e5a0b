"""Runs base and head in turns until every metric is decided or a limit is reached."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.ab.command import Run, RunFailed
from specgen.ab.comparison import compare, reported_names
from specgen.ab.decision import LOOKS
from specgen.ab.health import (
    RoundCurves,
    only_zeros,
    read_curves,
    require_complete,
    require_finite_loss,
    sign_of_failure,
)
from specgen.ab.metrics import MetricsReader
from specgen.ab.policy import own_name
from specgen.ab.samples import Round, Samples, Stop, write_samples
from specgen.ab.worktree import delete
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.results.folder import OUTPUT_FOLDER
from specgen.results.values import Metrics, NonNumber, is_number

LOGS_FOLDER = "ab-logs"


class Pair(NamedTuple):
    """One command, or the job with the id `job`. Without a base, its head runs once."""

    job: str | None
    base: Run | None
    head: Run


class Bench(NamedTuple):
    """How to measure. `say` takes a line of progress."""

    reader: MetricsReader
    out: Path
    warmup: int
    seconds: float | None
    say: Callable[[str], None]


class _Reading(NamedTuple):
    metrics: Metrics
    not_finite: list[str]
    not_numbers: list[str]
    curves: RoundCurves


def run_rounds(bench: Bench, pairs: Sequence[Pair], samples: Samples) -> Samples:
    """Run the rounds, and save the samples after each, so that a stopped run can be judged."""
    started = time.monotonic()
    for number in range(1 - bench.warmup, samples.round_limit + 1):
        begun = time.monotonic()
        samples, pairs = _run_round(bench, pairs, samples, number)
        if _is_over(samples, pairs):
            return _finish(bench, samples, "failure")
        if number > 0:
            write_samples(bench.out, samples)
            if not (pairs := _open_pairs(bench, pairs, samples)):
                return _finish(bench, samples, "decided")
        now = time.monotonic()
        another_fits = bench.seconds is None or (now - started) + (now - begun) <= bench.seconds
        if not another_fits and number < samples.round_limit:
            return _finish(bench, samples, "time-limit")
    return _finish(bench, samples, "round-limit")


def _is_over(samples: Samples, pairs: Sequence[Pair]) -> bool:
    """Tell whether head has failed, or base has failed for every job."""
    return bool(samples.head_failure) or not any(pair.base for pair in pairs)


def _finish(bench: Bench, samples: Samples, stop: Stop) -> Samples:
    samples = samples._replace(stopped=stop)
    write_samples(bench.out, samples)
    return samples


def _open_pairs(bench: Bench, pairs: Sequence[Pair], samples: Samples) -> list[Pair]:
    """Return the pairs that must run again, because a metric of theirs is undecided."""
    if len(reported_names(samples)) > limits.AB_METRICS:
        hint = "a metric must have the same name in every run"
        message = f"there are more than the limit of {limits.AB_METRICS:,} metrics"
        raise SpecgenError(message, hint=hint)
    done, metrics = len(samples.rounds), compare(samples).metrics
    unsettled = [each.name for each in metrics if done < LOOKS[0] or not each.settled]
    if metrics:
        state = f"{len(unsettled)} of {plural(len(metrics), 'metric')} open"
        bench.say(f"round {done} of at most {samples.round_limit}: {state}")
    jobs = {name.partition(":")[0] if samples.of_jobs else None for name in unsettled}
    return [pair for pair in pairs if pair.base and pair.job in jobs]


def _run_round(
    bench: Bench, pairs: Sequence[Pair], samples: Samples, number: int
) -> tuple[Samples, list[Pair]]:
    """One round. Those before the first are warm-up, and are kept only if they are the last.

    A base that fails is taken out of its pair. Its head still runs: it must be known to work.
    """
    label = f"{number:03}" if number > 0 else f"warmup{number + bench.warmup}"
    measured, remaining = Round({}, {}), []
    order = ("head", "base") if number % 2 else ("base", "head")
    for pair in pairs:
        samples, found = _run_pair(bench, pair, samples, order, label)
        samples = _check_pair(bench, pair, samples, found)
        has_base = "base" in found and found["base"].metrics and not _died_alone(found)
        remaining.append(pair if has_base else pair._replace(base=None))
        prefix = f"{pair.job}:" if pair.job else ""
        for side, reading in found.items():
            getattr(measured, side).update((prefix + n, v) for n, v in reading.metrics.items())
            samples = samples._replace(
                not_finite=_joined(samples.not_finite, (prefix + n for n in reading.not_finite)),
                not_numbers=_joined(samples.not_numbers, (prefix + n for n in reading.not_numbers)),
            )
    if number <= 0 and not _is_over(samples, remaining):
        bench.say(f"warm-up {number + bench.warmup} of {bench.warmup}")
        return samples, remaining
    names = dict.fromkeys((*samples.throughputs, *measured.base, *measured.head))
    higher = tuple(n for n in names if bench.reader.is_throughput(own_name(n, samples.of_jobs)))
    return samples._replace(rounds=(*samples.rounds, measured), throughputs=higher), remaining


def _run_pair(
    bench: Bench, pair: Pair, samples: Samples, order: Sequence[str], label: str
) -> tuple[Samples, dict[str, _Reading]]:
    """What was read from each side that ran and did not fail."""
    found = {}
    for side in order:
        run = pair.head if side == "head" else pair.base
        if run and not samples.head_failure:
            folder = bench.out / LOGS_FOLDER / f"{label}-{side}" / (pair.job or "")
            try:
                found[side] = _read(bench.reader, run, folder)
            except RunFailed as failure:
                bench.say(f"the failed run's logs are in {folder}")
                samples = failed(samples, side, f"{_subject(pair, side)} failed: {failure}")
    return samples, found


def _check_pair(bench: Bench, pair: Pair, samples: Samples, found: dict[str, _Reading]) -> Samples:
    """Records what the two sides show together that neither shows alone."""
    base, head = found.get("base"), found.get("head")
    subject = _subject(pair, "head")
    # A head without metrics beside a base with some is left to count as a regression.
    if head and not head.metrics and not (base and base.metrics):
        return failed(samples, "head", f"{subject} {bench.reader.nothing_found}")
    if base and not base.metrics:
        return failed(samples, "base", f"{_subject(pair, 'base')} {bench.reader.nothing_found}")
    if not base or not head:
        return samples
    if pair.job and base.curves.steps > 1 and not head.curves.steps:
        return failed(samples, "head", f"{subject} left no results that can be read, and base did")
    if _died_alone(found):
        reason = base.curves.faults[0].reason
        return failed(samples, "base", f"{_subject(pair, 'base')} failed: {reason}")
    sign = sign_of_failure(base.curves, head.curves) or only_zeros(base.metrics, head.metrics)
    if sign and not samples.head_warning:
        samples = samples._replace(head_warning=f"{subject} {sign}")
    if bench.reader.source == "results":
        logged = {*base.curves.by_name, *head.curves.by_name}
        left_out = logged.difference(base.metrics, head.metrics, base.not_finite, head.not_finite)
        samples = samples._replace(left_out=_joined(samples.left_out, sorted(left_out)))
    return samples


def _died_alone(found: dict[str, _Reading]) -> bool:
    """Whether only base's log shows a fault. In both, it may be how the benchmark is stopped."""
    base, head = found.get("base"), found.get("head")
    return bool(base and head and base.curves.faults and not head.curves.faults)


def _joined(names: Sequence[str], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*names, *more)))[: limits.AB_METRICS]


def _subject(pair: Pair, side: str) -> str:
    return f"job {pair.job} of {side}" if pair.job else side


def failed(samples: Samples, side: str, reason: str) -> Samples:
    if side == "head":
        return samples._replace(head_failure=reason, stopped="failure")
    return samples._replace(base_failure=samples.base_failure or reason, stopped="failure")


def _read(reader: MetricsReader, run: Run, folder: Path) -> _Reading:
    output = run(folder)
    try:
        read = reader.read(output)
    except SpecgenError as error:
        raise RunFailed(error.one_line()) from None
    values = {name: value for name, value in read.items() if not isinstance(value, NonNumber)}
    curves = read_curves(output)
    require_finite_loss(curves, values)
    if output.last_step:
        require_complete(curves)
    metrics = {name: value for name, value in values.items() if is_number(value)}
    if metrics:
        # Sixty runs' checkpoints would fill the disk.
        delete(folder / OUTPUT_FOLDER)
    not_finite = [name for name in values if name not in metrics]
    return _Reading(metrics, not_finite, [name for name in read if name not in values], curves)

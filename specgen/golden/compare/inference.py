"""Compares the answers, speed and memory of an inference run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from specgen.core.wording import listing, plural, suggestion
from specgen.golden.compare.curves import reduce_values
from specgen.golden.compare.tolerance import INFERENCE, Tolerance
from specgen.golden.compare.verdict import (
    Checks,
    ComparedPoint,
    MetricResult,
    Sides,
    failure,
    judge,
)
from specgen.results.values import REQUEST_FIELDS, Values, number

Request = Mapping[str, Any]
SAMPLED_TOKENS = "routing_indices_token_indices"
_FIGURES = {
    "throughput",
    "mem-max-allocated-bytes",
    "lifetime_prefill_token_count",
    "async_sched_step_count",
    "async_sched_compaction_step_count",
}


def compare_inference(golden: Values, run: Values, checks: Checks) -> list[MetricResult]:
    fault = _request_fault(golden, run, checks)
    results = [fault] if fault else []
    for name, tolerance in checks.tolerances.items():
        if not (fault and name in REQUEST_FIELDS):
            results.append(_metric(name, tolerance, golden, run, checks))
    return results


def _request_fault(golden: Values, run: Values, checks: Checks) -> MetricResult | None:
    expected, actual = golden.requests, run.requests
    if missing := [key for key in expected if key not in actual]:
        reason = (
            f"{len(missing):,} of {plural(len(expected), 'request')} missing: {listing(missing)}"
        )
        return failure("requests", "incomplete", reason)
    listed = [name for name in checks.tolerances if name in REQUEST_FIELDS]
    only_throughput = "throughput" in checks.tolerances and not listed
    if checks.strict and not expected and not only_throughput:
        return failure("requests", "uncomparable", f"{checks.sides.expected} has no requests")
    if extra := [key for key in actual if key not in expected]:
        return failure("requests", "regression", f"the golden lacks request {listing(extra)}")
    if not checks.strict and (odd := _unknown_figures(golden) | _unknown_figures(run)):
        reason = f"Megatron-LM takes {listing(sorted(odd))} for a request"
        return failure("requests", "uncomparable", reason)
    for key, request in expected.items():
        if not any(name in request for name in listed):
            reason = f"no listed metric applies to {checks.sides.expected}'s request {key}"
            return failure("requests", "uncomparable", reason)
    return None


def _unknown_figures(values: Values) -> set[str]:
    if values.bare:
        return set()
    return values.data.keys() - values.requests.keys() - _FIGURES


def _metric(
    name: str, tolerance: Tolerance | None, golden: Values, run: Values, checks: Checks
) -> MetricResult:
    strict = checks.strict
    holders = [key for key, request in golden.requests.items() if name in request]
    if name not in INFERENCE or tolerance is None:
        reason = f"it is not an inference metric; {suggestion(name, INFERENCE)}"
        # Listing this one crashes Megatron-LM's comparer.
        strict = strict or name == "lifetime_prefill_token_count"
    elif name in REQUEST_FIELDS and holders:
        return _answers(name, tolerance, golden, run, holders, checks)
    elif name not in REQUEST_FIELDS and name in golden.data:
        return _figure(name, tolerance, golden, run, checks.sides)
    else:
        reason = f"{checks.sides.expected} lacks it"
    if strict:
        return failure(name, "uncomparable", reason)
    return MetricResult(name, "skipped", reason)


def summary_value(name: str, stored: object) -> float:
    """The median without the first sample, which is warm-up."""
    samples = stored if isinstance(stored, list) else [stored]
    if name == "throughput" or len(samples) > 1:
        samples = samples[1:]
    return reduce_values(map(number, samples), Tolerance(reduce="median"))


def _figure(
    name: str, tolerance: Tolerance, golden: Values, run: Values, sides: Sides
) -> MetricResult:
    if name not in run.data:
        return failure(name, "uncomparable", f"{sides.actual} did not record it")
    expected, actual = summary_value(name, golden.data[name]), summary_value(name, run.data[name])
    needs = "positive numbers, two or more" if name == "throughput" else "positive numbers"
    if not 0 < expected < math.inf:
        return failure(name, "uncomparable", f"{sides.expected} needs {needs}")
    if not math.isfinite(actual):
        return failure(name, "nan", f"{sides.actual} needs {needs}")
    noun = "median" if isinstance(golden.data[name], list) else "value"
    differing = [ComparedPoint(f"the {noun}", None, expected, actual)] if expected != actual else []
    return judge(name, tolerance, sides, 1, differing, noun)[0]


def _answers(
    name: str, tolerance: Tolerance, golden: Values, run: Values, keys: list[str], checks: Checks
) -> MetricResult:
    strict, sides = checks.strict, checks.sides
    expected, actual = golden.requests, run.requests
    kind = str if name == "generated_text" else list
    for key in keys:
        if not isinstance(expected[key][name], kind):
            reason = f"{sides.expected}'s request {key} has no usable value"
            return failure(name, "uncomparable", reason)
        if not isinstance(actual[key].get(name), kind):
            return failure(name, "uncomparable", f"{sides.actual}'s request {key} lacks it")
    if strict and not any(expected[key][name] for key in keys):
        return failure(name, "uncomparable", f"it is empty in {sides.expected}")
    pairs = {key: (expected[key], actual[key]) for key in keys}
    if name == "logprobs":
        return _logprobs(tolerance, pairs, sides)
    faults = [fault for key in keys if (fault := _sequence(name, key, *pairs[key], strict))]
    if not faults:
        return MetricResult(name, "pass", f"equal in {plural(len(keys), 'request')}", None, "exact")
    first = min(faults, key=lambda fault: fault.kind == "regression")
    share = f" ({len(faults):,} of {plural(len(keys), 'request')} differ)" if len(keys) > 1 else ""
    advisory = tolerance.advisory and first.kind == "regression"
    return first._replace(reason=first.reason + share, tolerance="exact", advisory=advisory)


def _logprobs(
    tolerance: Tolerance, pairs: Mapping[str, tuple[Request, Request]], sides: Sides
) -> MetricResult:
    differing, count = [], 0
    for key, (golden, run) in pairs.items():
        expected, actual = golden["logprobs"], run["logprobs"]
        if fault := _length_fault("logprobs", key, len(expected), len(actual), "value"):
            return fault
        count += len(expected)
        differing += [
            ComparedPoint(f"request {key}, token {index:,}", None, want, got)
            for index, (want, got) in enumerate(
                zip(map(number, expected), map(number, actual), strict=True)
            )
            if want != got
        ]
    return judge("logprobs", tolerance, sides, max(count, 1), differing, "token")[0]


def _length_fault(
    name: str, key: str, expected: int, actual: int, noun: str
) -> MetricResult | None:
    if expected == actual:
        return None
    reason = f"request {key} has {plural(actual, noun)}, and the golden {expected:,}"
    if not actual:
        return failure(name, "incomplete", reason)
    return failure(name, "regression", f"regression: {reason}")


def _sequence(
    name: str, key: str, golden: Request, run: Request, strict: bool
) -> MetricResult | None:
    expected, actual = golden[name], run[name]
    noun = {"generated_text": "character", "generated_tokens": "token"}.get(name, "row")
    if name == "routing_indices":
        try:
            # Up to Megatron Core 0.17 a golden holds the routing of every token.
            rows = (
                actual if strict and SAMPLED_TOKENS not in golden else sampled_routing(golden, run)
            )
            expected, actual = _sorted_rows(expected), _sorted_rows(rows)
        except IndexError:
            return failure(name, "incomplete", f"request {key} routes too few tokens")
        except (KeyError, TypeError, RecursionError):
            reason = f"request {key} needs rows of experts, and `{SAMPLED_TOKENS}`"
            return failure(name, "uncomparable", reason)
    for index, (want, got) in enumerate(zip(expected, actual, strict=False)):
        if want != got:
            if name == "generated_text":
                want, got = expected[index : index + 30], actual[index : index + 30]
            where = f"request {key} differs from {noun} {index:,}"
            return failure(
                name, "regression", f"regression: {where}: expected {want!r:.80}, got {got!r:.80}"
            )
    if name == "generated_text" and not (expected and actual):
        return failure(name, "incomplete", f"request {key} has no text")
    # A golden may hold only the start of the text, but must cover enough of it to be a check.
    if name == "generated_text" and (
        not strict or len(expected) <= len(actual) <= 2 * len(expected)
    ):
        return None
    return _length_fault(name, key, len(expected), len(actual), noun)


def sampled_routing(golden: Request, run: Request) -> list[Any]:
    """Return the run's routing for only those tokens that the golden samples."""
    rows, tokens = list(run["routing_indices"]), golden[SAMPLED_TOKENS]
    if run.get(SAMPLED_TOKENS) == tokens and len(rows) == len(tokens):
        return rows
    return [rows[index] for index in tokens]


def _sorted_rows(rows: list[Any]) -> list[Any]:
    """Sort each token's experts, because their order means nothing."""
    if rows and isinstance(rows[0], list):
        return [_sorted_rows(row) for row in rows]
    return sorted(rows)

"""What makes a golden file unfit for use. `validate` and `golden diff` both report it."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, InvalidInput, Note, Span, SpecgenError
from specgen.core.grouping import grouped
from specgen.core.registry import define
from specgen.core.wording import listing
from specgen.files.text import decode
from specgen.golden.compare.checks import DESCRIPTIONS, checks_for, kind_of
from specgen.golden.compare.curves import after_warmup, stored_name, window_steps
from specgen.golden.compare.inference import SAMPLED_TOKENS, compare_inference
from specgen.golden.compare.perf import compare_perf
from specgen.golden.compare.soundness import golden_fault
from specgen.golden.compare.tolerance import INFERENCE, PERF_METRICS, Tolerance, meant_metric
from specgen.golden.compare.verdict import CANNOT_COMPARE, Checks
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.evidence import stops_short
from specgen.results.values import Values, parse_golden, read_golden
from specgen.suite.harness.base import Harness
from specgen.suite.harness.megatron_lm.comparer import Comparer

BAD_GOLDEN = define(
    "bad-golden",
    "error",
    """A golden cannot be read, or cannot tell a good run from a bad one.

An empty or unreadable golden, or one that lacks a listed metric or goes on past the configured
run, fails its test after the queue wait and the training. One that ends in nan, or ends early,
is worse: it passes a run that died at that step.

    {"lm loss": {"values": {"1": 10.8, "2": 10.7, "3": "nan", "4": "nan"}}}

Record it again from a complete run, with `specgen golden update`. A nan for the first
`iteration-time` step, or for the early `num-zeros` steps of an fp16 run, is normal.
""",
    subject="Golden values",
)

_REFRESH = "record it again with `specgen golden update`"


def check_golden(
    project: Project,
    path: str,
    config: ModelConfig | None,
    last_step: int | None,
    harness: Harness,
    content: bytes | None = None,
) -> list[Diagnostic]:
    """Report a golden's faults. `config` is None if its use is unknown. `content` is optional."""
    try:
        golden = (
            parse_golden(decode(content, path), path)
            if content
            else read_golden(project.root / path, path)
        )
        by_metric = _faults(project, golden, config, last_step, harness.comparer)
        faults = grouped((fault, metric) for metric, fault in by_metric)
    except InvalidInput:
        return []  # The config's tolerances are at fault, and its own check says so.
    except SpecgenError as error:
        span = error.span or Span(path)
        return [BAD_GOLDEN.at(span, error.message, hint=error.hint or _REFRESH)]
    found = []
    where = (
        [Note("its config", config.root.keys.get("METRICS", config.root).span)] if config else []
    )
    for fault, metrics in faults.items():
        names = listing(f"`{metric}`" for metric in metrics if metric)
        message = f"{names}: {fault}" if names else fault
        found.append(BAD_GOLDEN.at(golden.place(metrics[0]), message, *where, hint=_REFRESH))
    return found


def _faults(
    project: Project,
    golden: Values,
    config: ModelConfig | None,
    last_step: int | None,
    comparer: Comparer | None,
) -> Iterator[tuple[str, str]]:
    """Each fault with its metric, or with "" if it is the whole file's."""
    if config and config.not_compared:
        config = last_step = None
    checks = checks_for(project.settings, config, golden)
    if golden.kind != (kind := kind_of(checks.mode)):
        yield "", f"the golden holds {DESCRIPTIONS[golden.kind]}, not {DESCRIPTIONS[kind]}"
    elif kind == "curves":
        yield from _curve_faults(golden, config, checks, last_step, comparer)
    elif config and comparer and (fault := _form_fault(comparer, golden, checks)):
        yield "", fault
    else:
        # What is no metric at all is the config's mistake, which `unchecked-metric` reports.
        known = {
            n: t for n, t in checks.tolerances.items() if not _is_misspelled(n, golden, checks)
        }
        source = comparer.source(kind) if comparer and kind == "inference" else None
        if source and '"METRICS"' not in source and golden.data.keys() == {"throughput"}:
            known = {"throughput": INFERENCE["throughput"]}  # It compares what the golden holds.
        compare = compare_inference if kind == "inference" else compare_perf
        for result in compare(golden, golden, checks._replace(tolerances=known)) if known else ():
            if result.blocks:
                metric = result.name if result.name in known else ""
                yield metric, result.reason.removeprefix(CANNOT_COMPARE)


def _form_fault(comparer: Comparer, golden: Values, checks: Checks) -> str | None:
    """An older form of inference golden, which the checkout's comparer no longer reads."""
    if golden.kind != "inference":
        return None
    source = comparer.source("inference")
    if golden.bare and (source is None or "request_id" in source):
        return "the golden is one bare request, and Megatron-LM's comparer needs request ids"
    if "routing_indices" in checks.tolerances and (source is None or SAMPLED_TOKENS in source):
        for key, request in golden.requests.items():
            if "routing_indices" in request and SAMPLED_TOKENS not in request:
                return f"request {key} lacks `{SAMPLED_TOKENS}`, which Megatron-LM's comparer needs"
    return None


def _is_misspelled(name: str, golden: Values, checks: Checks) -> bool:
    if checks.mode == "inference":
        return name not in INFERENCE
    return name not in PERF_METRICS and f'"{name}"' not in golden.text


def _curve_faults(
    golden: Values,
    config: ModelConfig | None,
    checks: Checks,
    last_step: int | None,
    comparer: Comparer | None,
) -> Iterator[tuple[str, str]]:
    listed = any(map(golden.positional, golden.metrics))
    if listed and config and comparer and not comparer.reads_list_form:
        yield "", "the golden has the old list form, which this checkout's comparer cannot read"
        return
    # Before METRICS existed, the comparer took whatever the golden held.
    required = config and (
        config.root.get("METRICS") or not comparer or comparer.takes_listed_metrics
    )
    for name, tolerance in checks.tolerances.items():
        stored = stored_name(name, golden, checks)
        if stored in golden.metrics:
            if fault := _curve_fault(golden, stored, tolerance or Tolerance(), config, last_step):
                yield name, fault
        elif tolerance and required and not (comparer and name in checks.ignored):
            # `unchecked-metric` reports a misspelled name.
            misspelled = tolerance.is_guess and config and meant_metric(name, config)
            if not misspelled:
                yield name, "the test compares it, and the golden lacks it"


def _curve_fault(
    golden: Values,
    name: str,
    tolerance: Tolerance,
    config: ModelConfig | None,
    last_step: int | None,
) -> str | None:
    series = after_warmup(golden.series(name), tolerance)
    if golden.path.endswith("_2nd.json"):
        # A resumed run logs nothing for the first half.
        series = after_warmup(series, Tolerance(warmup=max(series, default=0) // 2))
    if fault := golden_fault(series, tolerance):
        return f"the golden {fault}"
    if golden.positional(name):
        # The list form counts logged values: only a loss logged at every step tells the steps.
        interval = config and config.root.mapping("MODEL_ARGS").text("--tensorboard-log-interval")
        if name != "lm loss" or interval not in (None, "1"):
            return None
    elif tolerance.reduce and config and not window_steps(series, tolerance):
        return "the golden has no step in the window that is compared, so no run can pass"
    if not last_step or tolerance.reduce:
        return None
    end = max(series)
    if end > last_step:
        return f"the golden goes on to step {end:,}, and the run ends at step {last_step:,}"
    if end < last_step and stops_short(name, series, last_step):
        return f"the golden ends at step {end:,}, so steps up to {last_step:,} go unchecked"
    return None

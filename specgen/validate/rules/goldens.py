"""The rules about goldens and about the metrics that a config lists."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, Note, Span, SpecgenError
from specgen.core.registry import define
from specgen.core.wording import listing, suggestion
from specgen.files.nodes import Scalar, elements
from specgen.golden.compare.checks import DESCRIPTIONS, checks_for, kind_of
from specgen.golden.compare.curves import after_warmup, stored_name, window_steps
from specgen.golden.compare.inference import SAMPLED_TOKENS, compare_inference
from specgen.golden.compare.perf import compare_perf
from specgen.golden.compare.soundness import golden_fault, stops_short
from specgen.golden.compare.tolerance import (
    INFERENCE,
    PERF_METRICS,
    RL,
    TRAINING,
    Tolerance,
    default_tolerance,
    project_entries,
)
from specgen.golden.compare.verdict import Checks
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.values import Values, read_golden
from specgen.suite.harness.base import Harness
from specgen.suite.harness.comparer import Comparer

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
UNCHECKED_METRIC = define(
    "unchecked-metric",
    "error",
    """A config lists a metric that is never compared.

Each mode has its own metrics. Megatron-LM's training comparer crashes on any other name, and its
inference, RL and perf comparers pass over it in silence, so the test checks less than it says.
An empty list, which checks nothing on purpose, is a warning.

    MODE: inference
    METRICS: [generated_tokens, logprob]

Correct the name (`logprobs`) or remove it. Outside Megatron-LM's driver, a training metric of
your own needs a tolerance under `metrics` in specgen.yaml.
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
) -> list[Diagnostic]:
    """`config` is None for a file whose use is unknown."""
    try:
        golden = read_golden(project.root / path, path)
        faults: dict[str, list[str]] = {}
        for metric, fault in _faults(project, golden, config, last_step, harness.comparer):
            faults.setdefault(fault, []).append(metric)
    except SpecgenError as error:
        span = error.span or Span(path)
        return [BAD_GOLDEN.at(span, error.message, hint=error.hint or _REFRESH)]
    found = []
    for fault, metrics in faults.items():
        names = listing(f"`{metric}`" for metric in metrics if metric)
        where = (
            [Note("its config", config.root.keys.get("METRICS", config.root).span)]
            if config
            else []
        )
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
        yield from _curve_faults(project, golden, config, checks, last_step, comparer)
    elif (
        kind == "inference"
        and config
        and comparer
        and (fault := _form_fault(comparer, golden, checks))
    ):
        yield "", fault
    else:
        # What is no metric at all is the config's mistake, which `unchecked-metric` reports.
        known = {
            n: t for n, t in checks.tolerances.items() if not _is_misspelled(n, golden, checks)
        }
        compare = compare_inference if kind == "inference" else compare_perf
        for result in compare(golden, golden, checks._replace(tolerances=known)) if known else ():
            if result.blocks:
                metric = result.name if result.name in known else ""
                yield metric, result.reason.replace("cannot compare: ", "")


def _form_fault(comparer: Comparer, golden: Values, checks: Checks) -> str | None:
    """An older form of inference golden, which the checkout's comparer no longer reads."""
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
    project: Project,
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
            yield name, "the test compares it, and the golden lacks it"


def _curve_fault(
    golden: Values,
    name: str,
    tolerance: Tolerance,
    config: ModelConfig | None,
    last_step: int | None,
) -> str | None:
    second = golden.path.endswith("_2nd.json")
    ending = None if second or tolerance.reduce or tolerance.warmup else golden.sound_ending(name)
    series = ending or after_warmup(golden.series(name), tolerance)
    if second:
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


def reads_list_form(project: Project, harness: Harness) -> bool:
    return not harness.comparer or harness.comparer.reads_list_form


def check_metrics(
    project: Project, config: ModelConfig, comparer: Comparer | None
) -> list[Diagnostic]:
    key = config.root.keys.get("METRICS")
    if key is None or not config.reads_metrics:
        return []
    if not config.metrics and not config.perf:
        if comparer and config.mode != "inference" and not config.root.get("METRICS"):
            message = "METRICS has no value, which crashes Megatron-LM's comparer"
            return [UNCHECKED_METRIC.at(key.span, message, hint="list the metrics, or write []")]
        message = "METRICS is empty, so the test passes whatever the run produces"
        return [UNCHECKED_METRIC.at(key.span, message, severity="warning")]
    names = [node for node in elements(config.root.get("METRICS")) if isinstance(node, Scalar)]
    return [
        UNCHECKED_METRIC.at(node.span, fault[0], hint=fault[1])
        for node in names
        if (fault := _metric_fault(project, config, node.text, comparer))
    ]


def _metric_fault(
    project: Project, config: ModelConfig, name: str, comparer: Comparer | None
) -> tuple[str, str | None] | None:
    """The message and the hint."""
    mode = config.mode
    if mode == "perf":
        return _perf_metric_fault(project, config, name)
    known = {"inference": INFERENCE, "rl": RL}.get(mode, TRAINING)
    if not comparer:
        settable = mode != "inference"
        if default_tolerance(mode, name, None) or (
            settable and project_entries(project.settings, name)
        ):
            return None
        hint = suggestion(name, known) or ""
        if settable:
            other = "give it a tolerance under `metrics` in specgen.yaml"
            hint = f"{hint[:-1]}, or {other}" if hint.endswith("?") else f"{hint}; or {other}"
        return f"no tolerance is known for `{name}`, so the comparison fails", hint
    source = comparer.source(mode) or ""
    if mode == "rl" and name in ("lm loss", "lm-loss") and '"lm loss"' not in source:
        message = "Megatron-LM's RL comparer looks for `lm-loss`, and runs record `lm loss`"
        return f"`{name}` is never compared: {message}", "`specgen golden compare` does compare it"
    if name == "lifetime_prefill_token_count" and mode == "inference":
        return f"listing `{name}` crashes Megatron-LM's comparer", "remove it"
    if name in known or f'"{name}"' in source:
        return None
    if mode in ("inference", "rl"):
        return f"Megatron-LM's {mode} comparer ignores `{name}`", suggestion(name, known)
    return f"Megatron-LM's comparer does not know `{name}`, and crashes", suggestion(name, known)


def _perf_metric_fault(
    project: Project, config: ModelConfig, name: str
) -> tuple[str, str | None] | None:
    """Any measurement can be compared, provided that the baseline beside the config has it."""
    if name in PERF_METRICS:
        return None
    path = Path(config.path).with_name("baseline_values.json")
    try:
        if f'"{name}"' in read_golden(project.root / path, str(path)).text:
            return None
    except SpecgenError:
        return None
    return f"the baseline has no `{name}`, so it is never compared", suggestion(name, PERF_METRICS)

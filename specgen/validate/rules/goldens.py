"""The rule about the metrics that a config lists."""

from __future__ import annotations

from pathlib import Path

from specgen.core.diagnostics import Diagnostic, SpecgenError
from specgen.core.registry import define
from specgen.core.wording import suggestion
from specgen.files.nodes import Scalar, elements
from specgen.golden.compare.tolerance import (
    INFERENCE,
    PERF_METRICS,
    RL,
    TRAINING,
    default_tolerance,
    project_entries,
)
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.values import read_golden
from specgen.suite.harness.comparer import Comparer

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

"""The rules about the metrics that a config lists, and about their tolerances."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, InvalidInput, SpecgenError
from specgen.core.registry import define
from specgen.core.wording import did_you_mean, suggestion
from specgen.files.nodes import MapNode, Node, Scalar, elements
from specgen.golden.compare.tolerance import (
    HOW_TO_SET,
    INFERENCE,
    PERF_METRICS,
    RL,
    TRAINING,
    default_tolerance,
    meant_metric,
    stated_entries,
)
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.values import read_golden
from specgen.suite.harness.megatron_lm.comparer import Comparer

UNCHECKED_METRIC = define(
    "unchecked-metric",
    "error",
    """A config lists a metric that is never compared.

Each mode has its own metrics. Megatron-LM's training comparer crashes on any other name, and its
inference, RL and perf comparers pass over it in silence, so the test checks less than it says.
An empty list without METRIC_CHECKS, which checks nothing on purpose, is a warning.

    MODE: inference
    METRICS: [generated_tokens, logprob]

Correct the name (`logprobs`) or remove it. Outside Megatron-LM's harness, a training metric of
your own is a warning until it has a tolerance, because it must then match exactly. So is a name
in METRIC_TOLERANCES that nearly matches a listed metric.
""",
    subject="Golden values",
)
LOOSE_TOLERANCE = define(
    "loose-tolerance",
    "warning",
    """An `rtol` of 1 or more is written without a percent sign.

`rtol` is a share of the golden value, so 5 allows an error of 500%, and almost any run passes.

    metrics:
      lm loss: {exact: false, rtol: 5}

Write `5%` or `0.05`. If 500% is meant, write `500%`.
""",
    subject="Golden values",
)

_NUMBER = re.compile(r"[0-9]+\.?[0-9]*([eE][-+]?[0-9]+)?")


def loose_tolerances(table: Node | None) -> Iterator[Diagnostic]:
    """Report tolerances that are too loose.

    `table` is `metrics` of specgen.yaml, or a config's METRIC_TOLERANCES.
    """
    if not isinstance(table, MapNode):
        return
    for name in table.values:
        node = table.mapping(name).get("rtol")
        if isinstance(node, Scalar) and _NUMBER.fullmatch(node.text) and float(node.text) >= 1:
            message = f"`rtol: {node.text}` lets `{name}` differ by {float(node.text) * 100:g}%"
            yield LOOSE_TOLERANCE.at(node.span, message, hint=f"did you mean {node.text}%?")


def check_metrics(
    project: Project, config: ModelConfig, comparer: Comparer | None
) -> list[Diagnostic]:
    try:
        has_checks = _read_checks(config)
        config.checked("METRIC_TOLERANCES")
    except InvalidInput as error:
        # The check of the whole file reports the others, but takes these for harmless.
        return [each for each in error.diagnostics() if each.rule == "unknown-key"]
    except SpecgenError as error:
        return [each._replace(rule="invalid-shape") for each in error.diagnostics()]
    listed = _listed_metrics(project, config, comparer, has_checks=has_checks)
    return [*listed, *_misspelled_tolerances(config)]


def _read_checks(config: ModelConfig) -> bool:
    """Say whether it has checks, and raise if they or its log patterns are invalid."""
    if config.root.values.keys().isdisjoint(("METRIC_CHECKS", "METRIC_PATTERNS")):
        return False  # Most have neither, and the readers take long to import.
    from specgen.golden.compare.bounds import declared_checks
    from specgen.golden.locate.outputs import log_patterns

    checks = declared_checks(config)
    log_patterns(config)
    return bool(checks)


def _misspelled_tolerances(config: ModelConfig) -> Iterator[Diagnostic]:
    """Report a tolerance for a misspelled metric. The one that was meant keeps its default."""
    table = config.root.mapping("METRIC_TOLERANCES")
    others = [name for name in config.metrics if name not in table.values]
    for name, key in table.keys.items():
        used = any(metric == name or fnmatchcase(metric, name) for metric in config.metrics)
        if not used and (hint := did_you_mean(name, others, 0.8)):
            message = f"the test does not compare `{name}`, so this tolerance is not used"
            yield UNCHECKED_METRIC.at(key.span, message, hint=hint, severity="warning")


def _listed_metrics(
    project: Project, config: ModelConfig, comparer: Comparer | None, *, has_checks: bool
) -> list[Diagnostic]:
    key = config.root.keys.get("METRICS")
    if key is None or not config.reads_metrics:
        return []
    if not config.metrics and not config.perf:
        if comparer and config.mode != "inference" and not config.root.get("METRICS"):
            message = "METRICS has no value, which crashes Megatron-LM's comparer"
            return [UNCHECKED_METRIC.at(key.span, message, hint="list the metrics, or write []")]
        message = "METRICS is empty, so the test passes whatever the run produces"
        return [] if has_checks else [UNCHECKED_METRIC.at(key.span, message, severity="warning")]
    names = [node for node in elements(config.root.get("METRICS")) if isinstance(node, Scalar)]
    if not comparer and config.mode in ("pretraining", "rl"):
        return [found for node in names if (found := _without_tolerance(project, config, node))]
    return [
        UNCHECKED_METRIC.at(node.span, fault[0], hint=fault[1])
        for node in names
        if (fault := _metric_fault(project, config, node.text, comparer))
    ]


def _without_tolerance(project: Project, config: ModelConfig, node: Scalar) -> Diagnostic | None:
    name = node.text
    if default_tolerance(config.mode, name, None) or stated_entries(project.settings, config, name):
        return None
    message = f"no tolerance is known for `{name}`, so it must equal its golden at every step"
    if meant := meant_metric(name, config):
        return UNCHECKED_METRIC.at(node.span, message, hint=f"did you mean {meant!r}?")
    return UNCHECKED_METRIC.at(node.span, message, hint=HOW_TO_SET, severity="warning")


def _metric_fault(
    project: Project, config: ModelConfig, name: str, comparer: Comparer | None
) -> tuple[str, str | None] | None:
    """Return the message and the hint for a metric that the comparer cannot compare."""
    mode = config.mode
    if mode == "perf":
        return _perf_metric_fault(project, config, name)
    known = {"inference": INFERENCE, "rl": RL}.get(mode, TRAINING)
    if not comparer:
        message = f"no tolerance is known for `{name}`, so the comparison fails"
        return None if name in known else (message, suggestion(name, known))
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
    """Return the message and the hint for a metric that the benchmark's baseline lacks."""
    if name in PERF_METRICS:
        return None
    path = Path(config.path).with_name("baseline_values.json")
    try:
        if f'"{name}"' in read_golden(project.root / path, str(path)).text:
            return None
    except SpecgenError:
        return None
    return f"the baseline has no `{name}`, so it is never compared", suggestion(name, PERF_METRICS)

"""Decides what is to be checked, and hands a golden and a run to the comparer of their mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from specgen.golden.compare.curves import compare_curves, compare_resumed, started_from_scratch
from specgen.golden.compare.inference import compare_inference
from specgen.golden.compare.perf import compare_perf
from specgen.golden.compare.tolerance import (
    PERF_METRICS,
    RECORDED,
    RL,
    UNKNOWN,
    stated_entries,
    tolerance_for,
)
from specgen.golden.compare.verdict import Checks, Comparison, cannot_compare, conclude, failure
from specgen.project.settings import Settings
from specgen.recipes.model_config import DEFAULT_METRICS, ModelConfig
from specgen.results.names import is_performance
from specgen.results.values import REQUEST_FIELDS, Kind, Values
from specgen.suite.harness import harness_type

DESCRIPTIONS = {"curves": "curves", "inference": "inference results", "perf": "perf results"}
_COMPARERS = {"curves": compare_curves, "inference": compare_inference, "perf": compare_perf}


def kind_of(mode: str) -> Kind:
    return "inference" if mode == "inference" else "perf" if mode == "perf" else "curves"


def checks_for(
    settings: Settings,
    config: ModelConfig | None,
    golden: Values | None = None,
    *,
    metrics: Sequence[str] = (),
    approximate: bool = False,
    policy: str = "strict",
) -> Checks:
    """Decide what to compare: by the options, then the config, then what the golden holds."""
    kind = golden.kind if golden else "curves"
    mode = config.mode if config else "pretraining" if kind == "curves" else kind
    # Megatron-LM's comparer fails a metric that it does not know, and its jobs run that comparer.
    guesses = policy == "strict" and kind_of(mode) == "curves" and settings.harness == "none"
    listed = config and not (guesses and _is_of_another_trainer(config, golden))
    names = metrics or (
        config.metrics if config and listed else _usual_metrics(settings, config, golden)
    )
    if mode == "perf" and not names:
        held = [name for name in PERF_METRICS if golden and f'"{name}"' in golden.text]
        names = held or PERF_METRICS
    tolerances = {name: tolerance_for(settings, mode, name, config) for name in names}
    if guesses:
        tolerances = {name: each or UNKNOWN for name, each in tolerances.items()}
    if (approximate or (config and config.approximate)) and kind_of(mode) == "curves":
        tolerances = {n: each and each._replace(exact=False) for n, each in tolerances.items()}
    ignored = [
        n for n in names if mode == "rl" and n not in RL and not stated_entries(settings, config, n)
    ]
    return Checks(mode, tolerances, policy == "strict", ignored=frozenset(ignored))


def file_checks(
    settings: Settings, config: ModelConfig | None, golden: Values | None, **options: Any
) -> Checks:
    """Decide what to compare for files without a job. The config gives the run's length."""
    last_step = harness_type(settings).last_step(config, config.arguments()) if config else None
    return checks_for(settings, config, golden, **options)._replace(last_step=last_step)


def _is_of_another_trainer(config: ModelConfig, golden: Values | None) -> bool:
    """Whether the config leaves METRICS at Megatron's default, which the golden cannot meet."""
    if "METRICS" in config.root.values or golden is None or golden.kind != "curves":
        return False
    return config.mode == "pretraining" and not set(RECORDED) & set(golden.metrics)


def _usual_metrics(
    settings: Settings, config: ModelConfig | None, golden: Values | None
) -> Sequence[str]:
    if golden is None or golden.kind == "perf":
        return ()
    if golden.kind == "inference":
        requests = golden.requests.values()
        return [name for name in REQUEST_FIELDS if any(name in each for each in requests)]
    names = golden.metrics
    stated = [n for n in names if n in DEFAULT_METRICS or stated_entries(settings, config, n)]
    if stated and not config:
        return stated
    # A time that has no tolerance would never match.
    return [n for n in names if n in (*stated, *RECORDED) or not is_performance(n)] or names


def compare(
    golden: Values, run: Values, checks: Checks, resumed: Values | None = None
) -> Comparison:
    """Compare a run with its golden, and the `resumed` run of a resume test with the first."""
    notes = (*run.notes, *(resumed.notes if resumed else ()))
    if not checks.tolerances:
        return Comparison("fail" if checks.strict else "pass", "no metric is compared", (), notes)
    kind = kind_of(checks.mode)
    for values in (golden, run, resumed):
        if values and values.kind != kind:
            holds = f"{values.path} holds {DESCRIPTIONS[values.kind]}"
            return cannot_compare(f"{holds}, not {DESCRIPTIONS[kind]}")
    checks = checks._replace(last_step=run.length(checks.last_step))
    results = _COMPARERS[kind](golden, run, checks)
    if checks.strict and kind != "curves" and (fault := run.fault(None)):
        results.append(failure("run", fault.kind, fault.reason))
    if resumed:
        if started_from_scratch(run, resumed, checks):
            anew = "it starts at the first step, so it loaded no checkpoint"
            if checks.strict:
                results.append(failure("start", "incomplete", anew)._replace(resumed=True))
            else:
                notes += (f"the resumed run: {anew}",)
        # Where the first run died, comparing the second with it would only say so again.
        dead = {result.name for result in results if result.kind in ("incomplete", "nan")}
        results += [r for r in compare_resumed(run, resumed, checks) if r.name not in dead]
    return conclude(results, notes)

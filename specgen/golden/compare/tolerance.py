"""How closely each metric must match: Megatron-LM's defaults, under the project's `metrics`."""

from __future__ import annotations

import math
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import nearest
from specgen.files.nodes import MapNode, is_on
from specgen.project.settings import Settings
from specgen.recipes.model_config import ModelConfig

MEGATRON_COMPARER = "Megatron Core 0.20 (Megatron-LM's main of 2026-08-22)"
"""Whose tolerances and verdicts these are. Earlier releases had others."""
_OUTLIER_BANDS, _OUTLIER_SHARE = 5, 0.25
"""An outlier may be off by this many times the tolerance, or else by this share of the golden."""


class Tolerance(NamedTuple):
    exact: bool = False
    rtol: float = 0.0
    atol: float = 0.0
    direction: str = "both"
    """With lower-is-better or higher-is-better, no move to the better side fails."""
    warmup: int = 0
    outliers: int | None = None
    """None is Megatron-LM's budget, which depends on the number of steps."""
    reduce: Literal["median", "max"] | None = None
    window: tuple[int, int] | Literal["steady"] | None = None
    advisory: bool = False
    is_guess: bool = False
    """Neither the project nor specgen has a tolerance for the metric."""
    small_outliers_only: bool = False
    """Whether only an outlier of modest size is forgiven, and none at the end of a loss."""
    # The rest only serves to state Megatron-LM's rules.
    skip: int = 0
    """Values dropped from the front, by position."""
    rtol_above: float | None = None
    open_above: bool = False
    near_zero: float = 0.0
    scaled: bool = False
    """Limits are multiples of the golden, not distances from it: they round differently."""

    def bounds(self, expected: float) -> tuple[float, float]:
        above = self.rtol if self.rtol_above is None else self.rtol_above
        if abs(expected) < self.near_zero:
            low, high = -self.near_zero, self.near_zero
        else:
            low, high = sorted(((1 - self.rtol) * expected, (1 + above) * expected))
        return (
            -math.inf if self.direction == "lower-is-better" else low - self.atol,
            math.inf if self.direction == "higher-is-better" else high + self.atol,
        )

    def accepts(self, expected: float, actual: float) -> bool:
        if expected == actual:
            return True
        if not (math.isfinite(expected) and math.isfinite(actual)):
            return False
        if self.scaled or abs(expected) < self.near_zero:
            low, high = self.bounds(expected)
            return low <= actual < high or (actual == high and not self.open_above)
        if self.direction == ("lower-is-better" if actual < expected else "higher-is-better"):
            return True
        return abs(actual - expected) <= self.atol + self.rtol * abs(expected)

    def forgives(self, expected: float, actual: float) -> bool:
        """Whether a value that misses the tolerance is near enough to be noise."""
        band = self.atol + self.rtol * abs(expected)
        return abs(actual - expected) <= max(_OUTLIER_BANDS * band, _OUTLIER_SHARE * abs(expected))

    def budget(self, count: int) -> int:
        """How many of `count` steps may miss the tolerance."""
        if self.outliers is not None:
            return min(self.outliers, count - 1)
        if count == 1:
            return 0
        budget = min(max(count // 100, 1), 50)
        # Megatron-LM tests a ratio in doubles, which for some counts forgives one fewer.
        return budget if (count - budget) / count >= 1 - budget / count else budget - 1

    def band(self) -> str:
        """The allowed error in words, such as "5%"."""
        sign = {"lower-is-better": "+", "higher-is-better": "-"}.get(self.direction, "")
        relative = f"{sign}{self.rtol * 100:g}%"
        if self.rtol_above is not None:
            relative = f"-{self.rtol * 100:g}% to +{self.rtol_above * 100:g}%"
        if self.rtol and self.atol:
            return f"{relative} plus {self.atol:g}"
        return relative if self.rtol else f"{sign}{self.atol:g}"


_LOSS = Tolerance(exact=True, rtol=0.05)
_EQUAL = Tolerance(exact=True, outliers=0)
UNKNOWN = Tolerance(exact=True, outliers=0, is_guess=True)
"""For a curve without a tolerance: any guess but equality could pass a wrong run."""
HOW_TO_SET = "set one under METRIC_TOLERANCES in its config, or `metrics` in specgen.yaml"
_PEAK = Tolerance(rtol=0.1, direction="lower-is-better", reduce="max", skip=1, scaled=True)
MEMORY = ("mem-allocated-bytes", "mem-max-allocated-bytes")
RECORDED = (
    "lm loss",
    "num-zeros",
    "total loss",
    "mtp_1 loss",
    "mtp_2 loss",
    *MEMORY,
    "iteration-time",
)
"""The curves that Megatron-LM's test scripts keep of a run, each rounded to 5 decimals."""
TRAINING = {
    **dict.fromkeys(("lm loss", "mtp_1 loss", "mtp_2 loss", "total loss"), _LOSS),
    **dict.fromkeys(("generated_tokens", "logprobs"), _LOSS),
    "num-zeros": Tolerance(exact=True, rtol=0.2),
    **dict.fromkeys(MEMORY, Tolerance(rtol=0.05)),
    "iteration-time": Tolerance(rtol=0.05, reduce="median", window="steady"),
}
RL = {
    "iteration-time": Tolerance(rtol=0.15, reduce="median", skip=1, scaled=True),
    **dict.fromkeys(MEMORY, _PEAK),
    "lm-loss": Tolerance(rtol=0.01, outliers=0, near_zero=1e-6),
}
INFERENCE = {
    **dict.fromkeys(("generated_tokens", "generated_text", "routing_indices"), _EQUAL),
    "logprobs": Tolerance(atol=0.001, outliers=0),
    "throughput": Tolerance(rtol=0.1, rtol_above=0.2, open_above=True, scaled=True),
    "mem-max-allocated-bytes": Tolerance(rtol=0.05, scaled=True),
}
PERF_THROUGHPUT = "throughput_tok_per_sec"
PERF_METRICS = (
    PERF_THROUGHPUT,
    "avg_latency_ms",
    "p50_latency_ms",
    "p99_latency_ms",
    "tpot_ms_per_tok",
)


def default_tolerance(mode: str, metric: str, config: ModelConfig | None) -> Tolerance | None:
    """Return Megatron-LM's tolerance for a metric, or None if specgen knows none."""
    if mode == "inference":
        return INFERENCE.get(metric)
    if mode == "perf":
        below = _setting(config.root if config else None, "TOLERANCE_PCT", 10) / 100
        above = _setting(config.root if config else None, "UPPER_TOLERANCE_PCT", 20) / 100
        if metric == PERF_THROUGHPUT:
            return Tolerance(rtol=below, rtol_above=above, scaled=True, outliers=0)
        return Tolerance(rtol=below, direction="lower-is-better", scaled=True, outliers=0)
    if mode != "rl":
        return TRAINING.get(metric)
    if metric == "iteration-time":
        variables = config.root.mapping("ENV_VARS") if config else None
        return RL[metric]._replace(skip=int(_setting(variables, "THROUGHPUT_START_STEP", 1)))
    # Megatron-LM ignores the other training metrics in this mode. specgen compares them.
    known = RL.get("lm-loss" if metric == "lm loss" else metric) or TRAINING.get(metric)
    return known and known._replace(exact=False)


def meant_metric(name: str, config: ModelConfig) -> str | None:
    """The Megatron metric that an unknown name misspells, unless the trainer is another."""
    of_megatron = config.root.text("FRAMEWORK") in (None, "megatron")
    return nearest(name, TRAINING, 0.8) if of_megatron else None


def stated_entries(settings: Settings, config: ModelConfig | None, metric: str) -> list[MapNode]:
    """The tolerances that apply, weakest first.

    Those of specgen.yaml come before the test's own. In each, patterns come before the name.
    """
    own = config.checked("METRIC_TOLERANCES") if config else None
    entries = []
    for table in (settings.root.mapping("metrics"), own):
        if isinstance(table, MapNode):
            patterns = [key for key in table.values if key != metric and fnmatchcase(metric, key)]
            entries += [table.mapping(key) for key in (*patterns, metric) if key in table.values]
    return entries


def tolerance_for(
    settings: Settings, mode: str, metric: str, config: ModelConfig | None = None
) -> Tolerance | None:
    tolerance = default_tolerance(mode, metric, config)
    for entry in stated_entries(settings, config, metric):
        tolerance = (tolerance or Tolerance())._replace(**_changes(entry))
    return tolerance


def _changes(entry: MapNode) -> dict[str, Any]:
    changes: dict[str, Any] = {
        key: is_on(entry.text(key)) for key in ("exact", "advisory") if entry.get(key)
    }
    if entry.get("rtol"):
        changes |= {"rtol": _setting(entry, "rtol", 0), "rtol_above": None, "open_above": False}
    if entry.get("atol"):
        changes |= {"atol": _setting(entry, "atol", 0), "near_zero": 0.0}
    if entry.get("direction"):
        changes["direction"] = entry.text("direction")
    if entry.get("warmup"):
        changes |= {"warmup": int(_setting(entry, "warmup", 0)), "skip": 0}
    if entry.get("outliers"):
        changes["outliers"] = int(_setting(entry, "outliers", 0))
    if len(words := entry.texts("median")) == 2:
        first, last = (int(float(word)) for word in words)
        if first > last:
            raise SpecgenError("the window ends before it starts", entry.values["median"].span)
        changes |= {"reduce": "median", "window": (first, last)}
    elif words:
        changes |= {"reduce": "median" if is_on(words[0]) else None, "window": None}
    if changes.get("reduce") and "exact" not in changes:
        changes["exact"] = False
    return changes


def _setting(node: MapNode | None, key: str, default: float) -> float:
    if node is None or (text := node.text(key)) is None:
        return default
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise SpecgenError(f"`{key}` must be a number, 0 or more", node.values[key].span)
    return value / 100 if text.endswith("%") and not key.endswith("_PCT") else value

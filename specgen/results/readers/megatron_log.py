"""Reads the iteration lines that Megatron prints while it trains."""

from __future__ import annotations

import math
import re

from specgen.core.wording import plural
from specgen.results.names import LOSS, SKIPPED_STEPS
from specgen.results.readers.curves import Curves, early_end
from specgen.results.readers.numbers import first_of_pair
from specgen.results.readers.source import ResultsSource
from specgen.results.values import RunFault, Values

_MARKERS = ("iteration ", "[exiting program", "[after training is done")
_ITERATION = re.compile(r"iteration +([0-9]{1,15})/ *([0-9]{1,15}) \|(.*)")
# Not "after receiving SIGTERM": that run was cut short from outside.
_PLANNED_END = re.compile(r"\[(exiting program (at iteration|after [0-9])|after training is done)")
# The labels that torchrun's --tee and srun's --label put before a rank's lines.
_RANK = re.compile(r"(?: *[0-9]+: )?(?:\[[a-z_]+[0-9]+\]:)?")
_NAN_COUNT = "number of nan iterations"
# What a line calls a metric, to its TensorBoard tag and the divisor that gives the tag's unit.
_TAGS = {
    "elapsed time per iteration (ms)": ("iteration-time", 1000),
    "num zeros": ("num-zeros", 1),
    "grad norm": ("grad-norm", 1),
    "params norm": ("params-norm", 1),
    "learning rate": ("learning-rate", 1),
    "loss scale": ("loss-scale", 1),
    "global batch size": ("batch-size", 1),
    "throughput per GPU (TFLOP/s/GPU)": ("throughput", 1),
}
_OWN_CLOCK = ("iteration-time", "throughput")
"""Each rank measures these for itself, so ranks may differ in them."""


def read(source: ResultsSource) -> Values | None:
    """Curves under their TensorBoard names."""
    curves, ranks = Curves(source.shown), _Ranks()
    losses = _Losses(curves)
    steps: list[int] = []
    planned, cut, second_lines = 0, 0, set()
    for line, text in source.log_lines(*_MARKERS):
        if not (found := _ITERATION.search(text)):
            planned = 0 if _PLANNED_END.search(text) else planned
            continue
        step, planned, fields = int(found[1]), int(found[2]), _fields(found[3], curves, line)
        if line == source.unended and not text.rstrip().endswith("|"):
            cut = line
            break
        ranks.add(text, step, fields)
        repeated = steps[-1:] == [step]
        if not repeated:
            losses.add(step, fields, line)
        for name, value in fields.items():
            if not (repeated and name in _OWN_CLOCK):
                curves.add(name, step, value, line)
        if not repeated:
            steps = [*steps[-2:], step] if steps and steps[-1] < step else [step]
            if steps == [step - 1, step]:
                second_lines.add(step)
    if not curves:
        return None
    faults = (early_end(steps, planned), _nan_count(curves), ranks.fault)
    run = curves.finish(faults=faults, cut=cut)
    run.printed, run.second_lines = True, frozenset(second_lines)
    run.states_length = bool(planned)
    return run


def _fields(text: str, curves: Curves, line: int) -> dict[str, float]:
    fields = {}
    # Every field ends in a bar, so what follows the last one is torn or another rank's.
    for field in text.split("|")[:-1]:
        label, _, printed = field.rpartition(":")
        name, divisor = _TAGS.get(label.strip(), (label.strip(), 1))
        try:
            value: float | None = float(printed)
        except ValueError:
            value = first_of_pair(printed)
        if name and value is None:
            curves.add_unread(name, line)
        elif name and value is not None:
            fields[name] = value / divisor
    return fields


class _Losses:
    """Adds nan for a missing loss. Megatron prints a loss only if it is 0 or more."""

    def __init__(self, curves: Curves) -> None:
        self._curves, self._name = curves, ""
        self._lacking: list[tuple[int, int]] = []

    def add(self, step: int, fields: dict[str, float], line: int) -> None:
        """Gives the loss nan at the steps that lack it, once a line has shown its name."""
        self._name = self._name or next(filter(LOSS.search, fields), "")
        # A step in which fp16 overflows has no loss either, and that of RL can be negative.
        excused = fields.get(SKIPPED_STEPS) or any(name.startswith("rl/") for name in fields)
        if fields and self._name not in fields and not excused:
            self._lacking.append((step, line))
        if self._name:
            for lacking, its_line in self._lacking:
                self._curves.add(self._name, lacking, math.nan, its_line)
            self._lacking.clear()


def _nan_count(curves: Curves) -> RunFault | None:
    """Return the fault of a log that counts nan iterations. Their losses are not printed."""
    counts = {step: count for step, count in curves.get(_NAN_COUNT, {}).items() if count > 0}
    if not counts:
        return None
    lines = plural(len(counts), "line")
    return RunFault("nan", f"its log counts nan iterations on {lines}, from step {min(counts):,}")


class _Ranks:
    """Notices ranks that print different losses. A loss is reduced over all ranks."""

    def __init__(self) -> None:
        self.fault: RunFault | None = None
        self._seen: dict[int, tuple[str, float]] = {}

    def add(self, text: str, step: int, fields: dict[str, float]) -> None:
        label = _RANK.match(text)
        rank = label[0].strip(" :") if label else ""
        if not rank or self.fault or (loss := fields.get("lm loss")) is None:
            return
        other, expected = self._seen.get(step, (rank, loss))
        self._seen[step] = rank, loss
        if other != rank and repr(expected) != repr(loss):
            losses = f"{other} prints the loss {expected:.7g}, and {rank} prints {loss:.7g}"
            self.fault = RunFault("uncomparable", f"its ranks differ: at step {step:,}, {losses}")

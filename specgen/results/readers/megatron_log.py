"""Reads the iteration lines that Megatron prints while it trains."""

from __future__ import annotations

import math
import re

from specgen.core.wording import strip_ansi
from specgen.results.values import Series

ITERATION_LINE = re.compile(r"iteration +([0-9]{1,15})/ *[0-9]{1,15} \|([^\n\r]*)")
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


def prints_as(printed: float, stored: float, decimals: int) -> bool:
    """Whether one loss can be printed as the first, with 7 digits, and stored as the second."""
    if not (printed and math.isfinite(printed)):
        return False
    last_digit = 10.0 ** (math.floor(math.log10(abs(printed))) - 6)
    return abs(printed - stored) < (last_digit + 10.0**-decimals) * 0.499


def parse_log(text: str) -> dict[str, Series]:
    """Curves under their TensorBoard names. Where a step is printed twice, the later counts."""
    curves: dict[str, Series] = {}
    for line in ITERATION_LINE.finditer(strip_ansi(text)):
        step = int(line[1])
        # Every field ends in a bar, so what follows the last one is torn or another rank's.
        for field in line[2].split("|")[:-1]:
            label, _, printed = field.rpartition(":")
            name, divisor = _TAGS.get(label.strip(), (label.strip(), 1))
            try:
                value = float(printed) / divisor
            except ValueError:
                continue
            if name:
                curves.setdefault(name, {})[step] = value
    return {name: dict(sorted(series.items())) for name, series in curves.items()}

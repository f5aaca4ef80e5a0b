"""What a metric's name says about it."""

from __future__ import annotations

import re

BY_SAMPLES = " vs samples"
"""Megatron logs most metrics a second time under this ending, with samples in place of steps."""
_COST = re.compile(
    r"(?<![a-z])(time|timing|latency|duration|ttft|tpot|mem|memory|ms|sec|seconds)(?![a-z])"
)
SKIPPED_STEPS = "number of skipped iterations"
LOSS = re.compile(r"(?<![a-z])loss(?![a-z]|.scale)", re.IGNORECASE)
_THROUGHPUT = re.compile(r"throughput|tflops|(?<![a-z])(mfu|per.sec(ond)?)(?![a-z])")


def is_throughput(name: str) -> bool:
    return bool(_THROUGHPUT.search(name.lower()))


def is_performance(name: str) -> bool:
    """Whether it is a time, a throughput or memory, which vary from run to run."""
    return bool(_COST.search(name.lower())) or is_throughput(name)

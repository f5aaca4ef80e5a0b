"""Finds the flags that a test case is named after and does not pass."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.validate.rules.test_cases import NAME_MISMATCH

_NEGATIONS = frozenset(("no", "non", "not", "without", "wo", "disable", "disabled", "off"))
_MOST_WORDS = 8


def check_named_flags(
    name: str, launches: Sequence[MegatronLaunch], release: int
) -> Iterator[Diagnostic]:
    if not launches or any(each.open_args or each.layout_only for each in launches):
        return
    for flag in _named_switches(re.split(r"[-_.]+", name.lower()), release):
        if not any(_mentions(launch, flag) for launch in launches):
            message = f"{name} is named after {flag}, which its config does not set"
            hint = f"add `{flag}: true` and record the goldens again, or rename the test case"
            yield NAME_MISMATCH.at(launches[0].span, message, hint=hint, facts=[flag])


def _named_switches(words: Sequence[str], release: int) -> Iterator[str]:
    """Yield the switches in a name, the longest at each place, but none beside a "no"."""
    start = 0
    while start < len(words):
        for end in range(min(len(words), start + _MOST_WORDS), start, -1):
            if flag := find_flag(spelling := "--" + "-".join(words[start:end]), release):
                beside = {*words[max(start - 1, 0) : start], *words[end : end + 1]}
                if not flag.takes_value and _NEGATIONS.isdisjoint(beside):
                    yield spelling
                start = end - 1
                break
        start += 1


def _mentions(launch: MegatronLaunch, flag: str) -> bool:
    """Tell whether a flag or a value holds the flag's name, or a checkpoint may supply it."""
    given = " ".join(word for key, each in launch.args.items() for word in (key, *each.words))
    text = given.lower().replace("_", "-")
    return flag[2:] in text or "--use-checkpoint-args" in text or "--yaml-cfg" in text

"""How far the launches of a run were checked."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from specgen.core.diagnostics import Span, Unchecked
from specgen.frameworks.aspects import Aspect, Examined, Gap
from specgen.shell.rules.unfollowed import UNKNOWN_TRAINER

_PLACE = re.compile(r"^(?:line (\d+)|\S+:\d+) ")
_REMEDIES = {
    "--use-checkpoint-args": "state the model's flags in its place",
    "what is installed": "only a run can decide that",
    "which specgen does not know": "if it is Python, give --source DIR",
    "a value that is not known": "give the values with --env",
    "was not read": "if its source is missing, give --source DIR",
    "were not read": "if its source is missing, give --source DIR",
    "not at hand": "give --source DIR",
}
"""By words of a reason that does not say itself what would help."""


def merged_launches(launches: Iterable[Examined], unchecked: Iterable[Unchecked]) -> list[Examined]:
    """Return each launch once, whatever its branches and platforms, with the unknown trainers."""
    merged: dict[tuple[str, Span, str], Examined] = {}
    for each in launches:
        other = merged.get(each[:3], each)
        merged[each[:3]] = each._replace(
            claimed=each.claimed or other.claimed,
            gaps=each.gaps | other.gaps,
            megatron=each.megatron or other.megatron,
            sources=each.sources | other.sources,
        )
    for rule, path, reason in unchecked:
        if rule == UNKNOWN_TRAINER.id:
            place = _PLACE.match(reason)
            span = Span(path, int(place[1] or 1) if place else 1)
            gaps = frozenset(Gap(aspect, _PLACE.sub("the script ", reason)) for aspect in Aspect)
            merged[path, span, reason] = Examined(path, span, "", False, gaps)
    return [merged[key] for key in sorted(merged)]


def extent(launch: Examined) -> str:
    return "none" if not launch.claimed else "partial" if launch.gaps else "full"


def open_aspects(launch: Examined) -> list[str]:
    found = {gap.aspect for gap in launch.gaps}
    return [aspect.value for aspect in Aspect if aspect in found]


def launch_lines(launches: Sequence[Examined]) -> list[str]:
    """Say how many were checked how far, what is open, and the most common reason."""
    if not launches:
        return []
    extents = Counter(map(extent, launches))
    noun = "launch" if len(launches) == 1 else "launches"
    lines = [
        f"{len(launches):,} {noun}: {extents['full']:,} checked fully, "
        f"{extents['partial']:,} in part, {extents['none']:,} not at all"
    ]
    aspects = Counter(name for each in launches if each.claimed for name in open_aspects(each))
    if aspects:
        one = extents["partial"] == 1
        named = (name if one else f"{name} in {count:,}" for name, count in aspects.most_common())
        lines.append(f"not checked: {', '.join(named)}")
    if extents["full"] < len(launches):
        lines.append(_most_common_reason(launches))
    return lines


def _most_common_reason(launches: Sequence[Examined]) -> str:
    """Name the most common reason and its remedy.

    Input files come last, as they are seldom on the machine that checks.
    """
    gaps = [(at, gap) for at, each in enumerate(launches) for gap in each.gaps]
    others = [each for each in gaps if each[1].aspect is not Aspect.INPUT_FILES]
    kinds: dict[str, set[tuple[int, str]]] = {}
    order = list(Aspect)
    for at, gap in sorted(
        others or gaps, key=lambda each: (order.index(each[1].aspect), each[1].reason)
    ):
        # Reasons of one kind differ in the names that follow their first words.
        kinds.setdefault(" ".join(gap.reason.split()[:4]), set()).add((at, gap.reason))
    counts = Counter({kind: len({at for at, _ in cases}) for kind, cases in kinds.items()})
    [(kind, count)] = counts.most_common(1)
    reasons = Counter(sorted(reason for _, reason in kinds[kind]))
    reason = reasons.most_common(1)[0][0]
    remedy = next((f" ({text})" for words, text in _REMEDIES.items() if words in reason), "")
    lead = "most common reason" if len(launches) > 1 else "main reason"
    if len(launches) > 1:
        besides = others and any(e.claimed and "input files" in open_aspects(e) for e in launches)
        lead += f"{' besides input files' if besides else ''}, in {count:,}"
    return f"{lead}{', such as' if len(reasons) > 1 < len(launches) else ''}: {reason}{remedy}"

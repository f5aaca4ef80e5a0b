"""How far the launches of a run were checked."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from specgen.core.diagnostics import Span, Unchecked
from specgen.core.grouping import grouped
from specgen.frameworks.aspects import Aspect, Examined, Gap
from specgen.shell.rules.unfollowed import UNKNOWN_TRAINER

_PLACE = re.compile(r"^(?:line (\d+)|\S+:\d+) ")
_PLACES = re.compile(r": \S+:\d+((, | and )\S+:\d+)*( and \d+ more)?$")
_WIDTH, _REASONS_SHOWN = 120, 3
_REMEDIES = {
    "--use-checkpoint-args": "state the model's flags in its place",
    "what is installed": "only a run can tell",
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
    """Say how many were checked how far, and for the most common gaps why, and what would help."""
    if not launches:
        return []
    extents = Counter(map(extent, launches))
    noun = "launch" if len(launches) == 1 else "launches"
    lines = [
        f"{len(launches):,} {noun}: {extents['full']:,} checked fully, "
        f"{extents['partial']:,} in part, {extents['none']:,} not at all"
    ]
    left = [
        (gap.aspect.value if each.claimed else "everything", (at, gap.reason))
        for at, each in enumerate(launches)
        for gap in each.gaps
    ]
    by_aspect, several = grouped(left), len(launches) > 1
    rows = grouped(
        ((len({at for at, _ in cases}), _main_reason(cases)), name)
        for name in ("everything", *(aspect.value for aspect in Aspect))
        if (cases := by_aspect.get(name))
    )
    if rows:
        lines.append("not checked, and the main reason (--verbose lists all):")
    counted = [
        (f"{', '.join(names)}{f' in {count:,}' if several else ''}", reason)
        for (count, reason), names in sorted(rows.items(), key=lambda row: -row[0][0])
    ]
    texts = [f"  {aspects}: {reason}" for aspects, reason in counted]
    if several and len(texts) > _REASONS_SHOWN + 1:
        rest = "; ".join(aspects for aspects, _ in counted[_REASONS_SHOWN:])
        texts[_REASONS_SHOWN:] = [f"  less often: {rest}"]
    for text in texts:
        lines += textwrap.wrap(
            text, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
    return lines


def _main_reason(cases: Sequence[tuple[int, str]]) -> str:
    """Name the reason that most launches have, and its remedy. A case is a launch and a reason."""
    # Reasons of one kind differ in the names that follow their first words.
    kinds = grouped((tuple(reason.split()[:4]), (at, reason)) for at, reason in sorted(set(cases)))
    kind = max(kinds.values(), key=lambda own: len({at for at, _ in own}))
    reasons = [reason for _, reason in kind]
    if len(set(reasons)) > 1:
        reasons = [_PLACES.sub("", reason) for reason in reasons]
    [(reason, _)] = Counter(reasons).most_common(1)
    remedy = next((f" ({text})" for words, text in _REMEDIES.items() if words in reason), "")
    return f"{'for example, ' if len(set(reasons)) > 1 else ''}{reason}{remedy}"

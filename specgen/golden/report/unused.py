"""The results that a command did not use, by reason."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.core.wording import printable
from specgen.golden.locate.results import Unused

_UNSELECTED_SHOWN = 5


def unused_lines(unused: Sequence[Unused], *, verbose: bool = False) -> list[str]:
    """Only what the user's own selection leaves out is cut short."""
    by_reason: dict[str, list[Unused]] = {}
    for each in unused:
        by_reason.setdefault(each.reason, []).append(each)
    lines = []
    for reason, group in by_reason.items():
        shown = group[:_UNSELECTED_SHOWN] if group[0].unselected and not verbose else group
        lines.append(printable(f"not used: {reason}"))
        lines += [f"  {printable(each.path)}" for each in shown]
        if len(shown) < len(group):
            lines.append(f"  and {len(group) - len(shown):,} more")
    return lines

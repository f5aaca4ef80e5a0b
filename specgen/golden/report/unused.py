"""The results that a command did not use, by reason."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.core.wording import printable
from specgen.golden.locate.results import Unused
from specgen.golden.report.summary import grouped, path_lines

_UNSELECTED_SHOWN = 5


def unused_lines(unused: Sequence[Unused], *, verbose: bool = False) -> list[str]:
    """Only what the user's own selection leaves out is cut short."""
    unselected = {each.path for each in unused if each.unselected and not verbose}
    lines = []
    for reason, paths in grouped((each.reason, each.path) for each in unused).items():
        most = _UNSELECTED_SHOWN if paths[0] in unselected else None
        lines += path_lines(printable(f"not used: {reason}"), paths, most)
    return lines

"""The results that a command did not use, by reason."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.golden.locate.results import UnusedResult
from specgen.output.blocks import Block, Paragraph, grouped_bullets

_UNSELECTED_SHOWN = 5


def unused_blocks(unused: Sequence[UnusedResult], *, verbose: bool = False) -> list[Block]:
    """List the unused results by reason. Only those of unselected jobs are cut short."""
    counted: list[Block] = []
    if (count := sum(each.unselected for each in unused)) > _UNSELECTED_SHOWN and not verbose:
        counted.append(Paragraph(f"not used: {count:,} results of jobs that are not selected"))
        unused = [each for each in unused if not each.unselected]
    return [*grouped_bullets((f"not used: {each.reason}", each.path) for each in unused), *counted]

"""The results that a command did not use, by reason."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.golden.locate.results import Unused
from specgen.output.blocks import Block, Paragraph, grouped_bullets

_UNSELECTED_SHOWN = 5


def unused_blocks(unused: Sequence[Unused], *, verbose: bool = False) -> list[Block]:
    """If the user's own selection leaves out many results, they are only counted."""
    counted: list[Block] = []
    if (count := sum(each.unselected for each in unused)) > _UNSELECTED_SHOWN and not verbose:
        counted.append(Paragraph(f"not used: {count:,} results of jobs that are not selected"))
        unused = [each for each in unused if not each.unselected]
    return [*grouped_bullets((f"not used: {each.reason}", each.path) for each in unused), *counted]

"""The results that a command did not use, by reason."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.golden.locate.results import Unused
from specgen.output.blocks import (
    Bullets,
    grouped_bullets,
)

_UNSELECTED_SHOWN = 5


def unused_blocks(unused: Sequence[Unused], *, verbose: bool = False) -> list[Bullets]:
    """Only what the user's own selection leaves out is cut short."""
    unselected = {each.path for each in unused if each.unselected and not verbose}
    return [
        each._replace(most=_UNSELECTED_SHOWN) if each.items[0] in unselected else each
        for each in grouped_bullets((f"not used: {each.reason}", each.path) for each in unused)
    ]

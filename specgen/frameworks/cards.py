"""How much memory a launch's GPUs have."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.files.nodes import MapNode

GIB = 2**30
# GiB, rounded up, of the largest card that is sold under each name.
_SIZES = {
    "v100": 32,
    "a10": 24,
    "a30": 24,
    "a40": 48,
    "a100": 80,
    "a800": 80,
    "l20": 48,
    "l40": 48,
    "l40s": 48,
    "h20": 141,
    "h100": 96,
    "h800": 96,
    "h200": 141,
    "dgxh100": 80,
    "dgxh800": 80,  # the larger ones are not in a DGX
    "gh200": 144,
    "b200": 180,
    "gb200": 186,
    "b300": 270,
    "gb300": 279,
    "mi250": 128,
    "mi250x": 128,
    "mi300x": 192,
    "mi325x": 256,
    "mi350x": 288,
    "mi355x": 288,
}
_NAME = re.compile(
    r"(?<![a-z0-9])(dgx[-_ ]?)?((?:g[bh]_?|mi|[vahlb])[0-9]{2,3}[sx]?)(?![a-z0-9])"
    r"(?:[-_ ](?:sxm[0-9]?[-_ ]|pcie[-_ ])?([1-9][0-9]{1,2})gb(?![a-z0-9]))?"
)
_TIGHT = 0.85  # the CUDA context, NCCL and fragmentation often take the rest


class Fit(IntEnum):
    UNDER = 0
    TIGHT = 1
    OVER = 2
    CANNOT = 3


class Card(NamedTuple):
    size: int
    """Bytes."""
    origin: str

    @property
    def name(self) -> str:
        return "the largest card" if self is LARGEST else "the card"

    @property
    def note(self) -> Note:
        known = self is not LARGEST
        return Note(f"the card's size is from {self.origin}" if known else "the card is not known")

    def fit(self, state: int, peak: int) -> Fit:
        if peak > self.size:
            return Fit.CANNOT if state > self.size else Fit.OVER
        return Fit.TIGHT if peak >= _TIGHT * self.size else Fit.UNDER


LARGEST = Card(max(_SIZES.values()) * GIB, "the largest card that specgen knows")
"""A state that is larger fits no card, so this stands in where the card is not known."""


def find_card(given: float | None, root: MapNode, platform: str | None) -> Card | None:
    """Return the card of a platform, if anything tells it.

    `given` is --gpu-memory, and `root` is specgen.yaml.
    """
    if given:
        return Card(ceil(given * GIB), "--gpu-memory")
    by_platform = root.get("gpu_memory")
    text = (
        by_platform.text(platform or "") or by_platform.text("default")
        if isinstance(by_platform, MapNode)
        else root.text("gpu_memory")
    )
    if text:
        return Card(ceil(float(text) * GIB), "gpu_memory in specgen.yaml")
    return named_card(platform) if platform else None


@lru_cache(maxsize=256)
def named_card(platform: str) -> Card | None:
    """Return the largest card that the name can mean. A size in it counts, as in `a100_40gb`."""
    cards = []
    for found in _NAME.finditer(platform.lower()):
        name = found[2].replace("_", "")
        if largest := (found[1] and _SIZES.get("dgx" + name)) or _SIZES.get(name):
            cards.append(Card(int(found[3] or largest) * GIB, f"the name {found[0]}"))
    return max(cards, default=None)


def gib(size: float) -> str:
    return f"{size / GIB:,.1f}"

"""Which generation of Megatron-LM's recipe parser and shell drivers a checkout has.

The recipes tell, so it needs neither the drivers' source nor a release.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from specgen.jobs.recipe import Recipe
from specgen.load.nodes import MapNode, elements


class Driver(NamedTuple):
    nested: bool = True
    """From 0.11: entries nest, torchrun starts the ranks, and resume tests read a golden too."""
    quotes: bool = True
    """From 0.13, which names goldens by platform: a value with spaces stays one word."""


def top_entries(recipe: Recipe) -> list[MapNode]:
    root = recipe.document.root
    products = root.get("products") if isinstance(root, MapNode) else None
    return [entry for entry in elements(products) if isinstance(entry, MapNode)]


def detect_driver(recipes: Iterable[Recipe]) -> Driver:
    nested = by_environment = False
    for recipe in recipes:
        named = re.search(r"GOLDEN_VALUES_PATH=(\S+)", recipe.document.text)
        if named and "{platforms}" in named[1]:
            return Driver()
        nested = nested or any("products" in entry.values for entry in top_entries(recipe))
        by_environment = by_environment or bool(named)
    return Driver(nested=nested, quotes=not by_environment)

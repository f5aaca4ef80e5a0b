"""Which generation of Megatron-LM's recipe parser and shell drivers a checkout has.

The recipes tell, so it needs no release, and the launcher's source only for its quoting.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files.nodes import MapNode, elements
from specgen.files.text import read_text
from specgen.recipes.recipe import Recipe

LAUNCHER = "tests/functional_tests/shell_test_utils/_run_training.sh"


class Driver(NamedTuple):
    nested: bool = True
    """From 0.11: entries nest, torchrun starts the ranks, and resume tests read a golden too."""
    quotes: bool = True
    """From 0.13, which names goldens by platform: a value with spaces stays one word."""
    guarded: str = " "
    """The launcher evals each value, in quotes only if it holds one of these characters."""


def top_entries(recipe: Recipe) -> list[MapNode]:
    root = recipe.document.root
    products = root.get("products") if isinstance(root, MapNode) else None
    return [entry for entry in elements(products) if isinstance(entry, MapNode)]


def launcher_source(root: Path) -> str:
    try:
        return read_text(root / LAUNCHER, LAUNCHER)
    except SpecgenError:
        return ""


def detect_driver(recipes: Iterable[Recipe], root: Path) -> Driver:
    nested = by_environment = False
    for recipe in recipes:
        named = re.search(r"GOLDEN_VALUES_PATH=(\S+)", recipe.document.text)
        if named and "{platforms}" in named[1]:
            return Driver(guarded=" |()") if '*"|"*' in launcher_source(root) else Driver()
        nested = nested or any("products" in entry.values for entry in top_entries(recipe))
        by_environment = by_environment or bool(named)
    return Driver(nested=nested, quotes=not by_environment)

"""Which generation of Megatron-LM's recipe parser and shell drivers a checkout has.

The recipes tell, so it needs no release, and the launcher's source only for its quoting.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from specgen.core.values import Setting
from specgen.files.nodes import MapNode, Node, Scalar, elements
from specgen.files.text import text_or_empty
from specgen.recipes.model_config import ModelConfig, list_items, scalar_argument
from specgen.recipes.recipe import Recipe

LAUNCHER = "tests/functional_tests/shell_test_utils/_run_training.sh"


class Generation(NamedTuple):
    nested: bool = True
    """From 0.11: entries nest, torchrun starts the ranks, and resume tests read a golden too."""
    quotes: bool = True
    """From 0.13, which names goldens by platform: a value with spaces stays one word."""
    guarded: str = " "
    """The launcher evals each value, in quotes only if it holds one of these characters."""

    def arguments(self, config: ModelConfig, block: str) -> dict[str, Setting]:
        """A config's arguments, after the launcher has passed them through the shell."""
        args = config.arguments(block, _argument)
        if "\\" in config.document.text:
            for flag, each in args.items():
                text = " ".join(each.words)
                if set(text).isdisjoint(self.guarded) and not set(text).isdisjoint("\\\"'"):
                    args[flag] = each._replace(words=tuple(_unquoted(text)))
                elif '"' in text and len(each.words) == 1:
                    args[flag] = each._replace(words=tuple(_unquoted(f'"{text}"')))
        if self.quotes:
            return args
        return {
            flag: each._replace(words=tuple(" ".join(each.words).split()))
            for flag, each in args.items()
        }


def _argument(node: Node) -> Setting:
    """Read a value as the launcher does: a list keeps its commas, and quotes come off once."""
    if isinstance(node, Scalar):
        text = node.text
    else:
        text = "[" + ", ".join(item.text for item in list_items(node)) + "]"
    if "\\" in text or "'" in text or '"' in text:
        text = " ".join(_unquoted(text))
    return scalar_argument(text, node)


def _unquoted(text: str) -> list[str]:
    import shlex

    try:
        return shlex.split(text)
    except ValueError:
        return [text]


def top_entries(recipe: Recipe) -> list[MapNode]:
    root = recipe.document.root
    products = root.get("products") if isinstance(root, MapNode) else None
    return [entry for entry in elements(products) if isinstance(entry, MapNode)]


def detect_generation(recipes: Iterable[Recipe], root: Path) -> Generation:
    generation, source = _by_recipes(recipes), text_or_empty(root / LAUNCHER)
    quotes = "TRAINING_PARAMS_ARRAY" in source if "MODEL_ARGS" in source else generation.quotes
    return generation._replace(quotes=quotes, guarded=" |()" if '*"|"*' in source else " ")


def _by_recipes(recipes: Iterable[Recipe]) -> Generation:
    nested = by_environment = False
    for recipe in recipes:
        named = re.search(r"GOLDEN_VALUES_PATH=(\S+)", recipe.document.text)
        if named and "{platforms}" in named[1]:
            return Generation()
        nested = nested or any("products" in entry.values for entry in top_entries(recipe))
        by_environment = by_environment or bool(named)
    return Generation(nested=nested, quotes=not by_environment)

"""Megatron-LM's drivers read only a config's file, so a job with `args` gets a file of its own."""

from __future__ import annotations

import re
from collections.abc import Mapping

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.nodes import Node, Scalar, is_null
from specgen.files.yaml import dump_node
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig, argument


def merged(config: ModelConfig, overrides: Mapping[str, Node]) -> ModelConfig:
    """Return the config with the overrides in every run's arguments. Values keep their places."""
    root = config.root.merged()
    for block in config.blocks:
        root.values[block] = args = config.root.mapping(block).merged()
        for flag, node in overrides.items():
            if is_null(node):
                args.values.pop(flag, None)
            else:
                args.keys.setdefault(flag, Scalar(flag, True, *node.span))
                args.values[flag] = _for_driver(node)
    return ModelConfig(config.document, root)


def _for_driver(node: Node) -> Node:
    """Write a list as `[a b]`, which the driver splits into words. It would pass commas on."""
    words = argument(node).words
    if not words:
        return Scalar("true", True, *node.span)
    return node if isinstance(node, Scalar) else Scalar(f"[{' '.join(words)}]", False, *node.span)


def write_config(config: ModelConfig, job: Job) -> tuple[str, str]:
    """The path of the merged config, and the shell lines that write it.

    The driver edits the file in place, so each node has its own.
    """
    node = ".${SLURM_NODEID:-${NODE_RANK:-0}}" if job.nodes > 1 else ""
    path = f"$OUTPUT_PATH/model_config{node}.yaml"
    text, end = dump_node(merged(config, job.args).root), "SPECGEN_CONFIG"
    while end in text:
        end += "_"
    return path, f"cat > \"{path}\" <<'{end}' || exit\n{text}{end}\n"


def with_path(script: str, key: str, path: str, origin: Span | None = None) -> str:
    """The script with `path` in its `KEY=value` words. `origin` is where a user gave the path."""
    if origin and not re.fullmatch(r"[\w./+=,:@%-]+", path):
        message = f"Megatron-LM's test scripts cannot take a path like {path!r}"
        hint = "use letters, digits, dots, dashes and underscores"
        raise SpecgenError(message, origin, hint=hint, rule="invalid-shape")

    def replaced(word: re.Match[str]) -> str:
        if "'" in word[0] and "$" in path:  # The variables in it must expand.
            return f"""{word[1]}'"{path}"'"""
        return word[1] + path

    return re.sub(rf"""('?\b{key}=["']?)[^\s"';]+""", replaced, script)

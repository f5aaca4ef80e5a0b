"""Job ids: readable, safe as file names, and made from the job's own values alone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from zlib import crc32

from specgen.core import limits
from specgen.files.nodes import MapNode, Node, Scalar

IDENTITY = ("model", "test_case", "environment", "scope", "platforms", "tag")
# A row may set these without becoming another job.
ATTRIBUTES = frozenset(
    [
        "allow_failure",
        "args",
        "artifacts",
        "build",
        "cadence",
        "drop_invalid",
        "entrypoint",
        "golden",
        "model_config",
        "n_repeat",
        "name",
        "results",
        "script",
        "script_setup",
        "segment",
        "time_limit",
    ]
)
_NO_VARIANT = ATTRIBUTES.union(IDENTITY)
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


def variant_keys(row: Mapping[str, Node]) -> tuple[str, ...]:
    return tuple(sorted(row.keys() - _NO_VARIANT))


def job_id(
    values: Mapping[str, Node], variant: tuple[str, ...], args: tuple[MapNode, ...], name: str
) -> str:
    """`model.test_case.environment.scope.platform`, then `key-value` for every other axis.

    A checksum follows wherever those words would lose a difference between two jobs.
    """
    texts = {
        key: node.text
        for key in (*IDENTITY, *variant)
        if isinstance(node := values.get(key), Scalar) and node.data is not None
    }
    texts.setdefault("test_case", name)
    parts = [texts[key] for key in IDENTITY if key in texts]
    parts += [f"{key}-{texts[key]}" for key in variant if key in texts]
    exact = ".".join(parts)
    unnamed = [layer.data for layer in args] if not variant else []
    safe = all(parts) and not _UNSAFE.search("".join(parts)) and exact[0] != "-"
    if safe and len(exact) <= limits.JOB_ID_CHARACTERS and not unnamed:
        return exact
    words = (_UNSAFE.sub("_", part).strip("_-") for part in parts)
    readable = ".".join(filter(None, words))[: limits.JOB_ID_CHARACTERS - 9] or "job"
    return f"{readable}-{crc32(ascii([parts, unnamed]).encode()):08x}"

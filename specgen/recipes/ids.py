"""Job ids: readable, safe as file names, and made from the job's own values alone."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from specgen.core import limits
from specgen.files.nodes import Node, Scalar, is_null
from specgen.recipes.placeholders import PlaceholderError, fill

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
_SAFE = re.compile(r"[A-Za-z0-9_-]*")


def variant_keys(row: Mapping[str, Node]) -> tuple[str, ...]:
    return tuple(sorted(row.keys() - _NO_VARIANT))


def job_id(
    values: Mapping[str, Node], variant: tuple[str, ...], unnamed: list[object], name: str
) -> str:
    """`model.test_case.environment.scope.platform`, then `key-value` for every other axis.

    `unnamed` holds any further values that tell the job from others.
    """
    texts = {
        key: node.text
        for key in (*IDENTITY, *variant)
        if isinstance(node := values.get(key), Scalar) and not is_null(node)
    }
    texts.setdefault("test_case", name)
    parts = [texts[key] for key in IDENTITY if key in texts]
    parts += [f"{key}-{texts[key]}" for key in variant if key in texts]
    return _joined(parts, unnamed, limits.JOB_ID_CHARACTERS)


def id_from_template(template: str, values: Mapping[str, Node], name: str) -> str:
    """Fill `job_id` for a job. `name` is its default name. Raises PlaceholderError."""
    return _joined(_filled(template, values, name).split("."), [], limits.JOB_ID_CHARACTERS)


def _filled(template: str, values: Mapping[str, Node], name: str) -> str:
    """Fill a template. Numbers stay numbers, for formats such as {seed:03}."""
    words = {
        key: data if type(data := node.data) in (int, float) else node.text
        for key, node in values.items()
        if isinstance(node, Scalar)
    }
    if isinstance(node := values.get("name"), Scalar) and node.data is not None:
        with suppress(PlaceholderError):  # It is reported for `name` itself.
            name = fill(node.text, words)
    return fill(template, words | {"name": name})


class Naming(NamedTuple):
    """What it takes to tell a job of a sweep from the others of its test case."""

    covered: bool
    template: str | None
    unnamed: list[object]
    """Its values on the axes that no id shows."""

    def combination(
        self, values: Mapping[str, Node], variant: Sequence[str], args: Mapping[str, Node]
    ) -> str:
        """Return its id without where it runs, so that a change of scope keeps its golden."""
        if self.template:
            blank = dict.fromkeys(IDENTITY, Scalar("", False, ""))
            with suppress(PlaceholderError):
                words = _filled(self.template, {**values, **blank}, "").split(".")
                if parts := [part for word in words if (part := word.strip("_-"))]:
                    return _joined(parts, [], limits.COMBINATION_CHARACTERS)
        parts = [f"{k}-{node.text}" for k in variant if isinstance(node := values[k], Scalar)]
        unnamed = [] if parts else [{flag: node.data for flag, node in args.items()}]
        return _joined(parts or ["args"], [*unnamed, *self.unnamed], limits.COMBINATION_CHARACTERS)


def _joined(parts: list[str], unnamed: list[object], most: int) -> str:
    """Join the parts of an id. Add a checksum where two jobs could get the same words."""
    exact = ".".join(parts)
    safe = all(parts) and _SAFE.fullmatch("".join(parts)) and exact[0] != "-"
    if safe and len(exact) <= most and not unnamed:
        return exact
    words = (re.sub(r"[^A-Za-z0-9_-]+", "_", part).strip("_-") for part in parts)
    readable = ".".join(filter(None, words))[: most - 9] or "job"
    return f"{readable}-{crc32(ascii([parts, unnamed]).encode()):08x}"

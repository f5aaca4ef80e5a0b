"""The flags of Megatron's training parser in each release, from flags.json.

That file maps a flag's first spelling to its variants, each valid `from` one release `to`
another. `tools/update_flags.py` rebuilds a release's entry.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

TABLE = Path(__file__).with_name("flags.json")


class Flag(NamedTuple):
    name: str
    takes_value: bool
    type: str | None
    nargs: str | int | None
    choices: list[Any] | None
    default: Any


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(TABLE.read_bytes())
    return table


@cache
def _aliases() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, variants in _table()["flags"].items():
        for variant in variants:
            for alias in variant.get("aliases", ()):
                names.setdefault(alias, []).append(name)
    return names


def _minor(release: str) -> int:
    return int(release.partition(".")[2])


@cache
def known_releases() -> tuple[int, ...]:
    """Minor numbers, oldest first."""
    return tuple(map(_minor, _table()["releases"]))


@cache
def find_flag(spelling: str, release: int) -> Flag | None:
    flags = _table()["flags"]
    for variant in flags.get(spelling, ()):
        if _minor(variant["from"]) <= release <= _minor(variant["to"]):
            return _flag(spelling, variant)
    for name in _aliases().get(spelling, ()):
        for variant in flags[name]:
            current = _minor(variant["from"]) <= release <= _minor(variant["to"])
            if current and spelling in variant.get("aliases", ()):
                # The alias of a boolean_optional flag is its negation, not a synonym.
                return _flag(spelling if variant["action"] == "boolean_optional" else name, variant)
    return None


def _flag(name: str, variant: dict[str, Any]) -> Flag:
    get = variant.get
    takes_value = variant["action"] in ("store", "append", "extend")
    return Flag(name, takes_value, get("type"), get("nargs"), get("choices"), get("default"))


def releases_with(spelling: str) -> list[int]:
    return [release for release in known_releases() if find_flag(spelling, release)]


@cache
def spellings(release: int) -> list[str]:
    return [name for name in (*_table()["flags"], *_aliases()) if find_flag(name, release)]


def release_range(first: int | None, last: int | None) -> str:
    """Releases as people say them. None is an open end."""
    if last is None or last >= known_releases()[-1]:
        return "all releases" if first is None else f"0.{first} and later"
    if first is None:
        return f"up to 0.{last}"
    return f"0.{first}" if first == last else f"0.{first} to 0.{last}"

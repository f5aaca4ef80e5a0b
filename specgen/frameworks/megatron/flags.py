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


@cache
def release_number(name: str) -> int:
    """Return a release as one number that rules can compare: 0.15 is 15, and 1.2 is 102."""
    major, minor = map(int, name.split("."))
    return major * 100 + min(minor, 99)


def release_name(release: int) -> str:
    return "{}.{}".format(*divmod(release, 100))


@cache
def known_releases() -> tuple[int, ...]:
    """Return the releases in the table, oldest first."""
    return tuple(map(release_number, _table()["releases"]))


def _holds_in(variant: dict[str, Any], release: int) -> bool:
    return release_number(variant["from"]) <= release <= release_number(variant["to"])


@cache
def find_flag(spelling: str, release: int) -> Flag | None:
    flags = _table()["flags"]
    for variant in flags.get(spelling, ()):
        if _holds_in(variant, release):
            return _flag(spelling, variant)
    for name in _aliases().get(spelling, ()):
        for variant in flags[name]:
            if _holds_in(variant, release) and spelling in variant.get("aliases", ()):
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
    """Describe a range of releases in words. None is an open end."""
    if last is None or last >= known_releases()[-1]:
        return "all releases" if first is None else f"{release_name(first)} and later"
    if first is None:
        return f"up to {release_name(last)}"
    return " to ".join(map(release_name, sorted({first, last})))

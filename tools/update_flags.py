"""Rebuild one release's entry in the flag table from an installed megatron-core.

    python tools/update_flags.py            # the installed release
    python tools/update_flags.py --check    # exit 1 if the table differs

Run it with the Python that has megatron-core. It needs `megatron.training`, which the wheels
carry from 0.17; for an older release, put a source checkout on PYTHONPATH.
"""

from __future__ import annotations

import argparse
import enum
import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

TABLE = Path(__file__).resolve().parent.parent / "specgen/frameworks/megatron/flags.json"
ACTIONS = {
    "_StoreAction": "store",
    "_StoreTrueAction": "store_true",
    "_StoreFalseAction": "store_false",
    "_AppendAction": "append",
    "_ExtendAction": "extend",
    "BooleanOptionalAction": "boolean_optional",
}
Entry = dict[str, dict[str, Any]]


class Captured(Exception):
    """Carries the parser out of Megatron's parse_args before it reads a command line."""


def installed_parser() -> argparse.ArgumentParser:
    def capture(parser: argparse.ArgumentParser) -> None:
        raise Captured(parser)

    try:
        import_module("megatron.training.arguments").parse_args(extra_args_provider=capture)
    except Captured as captured:
        parser: argparse.ArgumentParser = captured.args[0]
        return parser
    sys.exit("Megatron's parse_args did not hand over its parser")


def plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def describe(action: argparse.Action) -> dict[str, Any]:
    choices = list(action.choices or ())
    converter = getattr(action.type, "__name__", None)
    if choices and isinstance(choices[0], enum.Enum):
        converter = "enum"
    fallback = "store_true" if action.nargs == 0 else "store"
    facts = {
        "action": ACTIONS.get(type(action).__name__, fallback),
        "aliases": action.option_strings[1:] or None,
        "type": "custom" if converter == "<lambda>" else converter,
        "nargs": action.nargs or None,
        "choices": plain(choices) or None,
        "default": plain(action.default),
    }
    return {key: value for key, value in facts.items() if value is not None}


def entries(table: dict[str, Any]) -> dict[str, Entry]:
    """Each release's flags."""
    releases = table["releases"]
    by_release: dict[str, Entry] = {release: {} for release in releases}
    for name, variants in table["flags"].items():
        for variant in variants:
            facts = {key: value for key, value in variant.items() if key not in ("from", "to")}
            first, last = releases.index(variant["from"]), releases.index(variant["to"])
            for release in releases[first : last + 1]:
                by_release[release][name] = facts
    return by_release


def table_text(by_release: dict[str, Entry]) -> str:
    """One line for each flag, so that a diff shows what a release changed."""
    releases = sorted(by_release, key=lambda release: tuple(map(int, release.split("."))))
    lines = []
    for name in sorted({name for entry in by_release.values() for name in entry}):
        variants: list[dict[str, Any]] = []
        previous = None
        for release in releases:
            facts = by_release[release].get(name)
            if facts is not None and facts == previous:
                variants[-1]["to"] = release
            elif facts is not None:
                variants.append({"from": release, "to": release, **facts})
            previous = facts
        lines.append(f"{json.dumps(name)}:{json.dumps(variants, separators=(',', ':'))}")
    head = json.dumps(releases, separators=(",", ":"))
    return '{\n"releases":' + head + ',\n"flags":{\n' + ",\n".join(lines) + "\n}}\n"


def main() -> int:
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    options.add_argument("--table", type=Path, default=TABLE)
    options.add_argument("--check", action="store_true")
    asked = options.parse_args()
    try:
        version, parser = import_module("megatron.core.package_info"), installed_parser()
    except ImportError as error:
        sys.exit(f"cannot import Megatron: {error}")
    release = f"{version.MAJOR}.{version.MINOR}"
    actions = [a for a in parser._actions if a.option_strings and a.dest != "help"]
    entry = {action.option_strings[0]: describe(action) for action in actions}
    by_release = entries(json.loads(asked.table.read_text()))
    before = by_release.get(release, {})
    changed = sorted(name for name in before | entry if before.get(name) != entry.get(name))
    print(f"{release}: {len(entry)} flags, {len(changed)} changed", *changed[:20])
    if changed and not asked.check:
        scratch = asked.table.with_suffix(".tmp")
        scratch.write_text(table_text(by_release | {release: entry}))
        scratch.replace(asked.table)
    return int(asked.check and bool(changed))


if __name__ == "__main__":
    sys.exit(main())

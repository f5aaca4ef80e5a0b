"""Flags that the Megatron source has renamed or removed, while launches still pass them."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from specgen.core.wording import nearest
from specgen.frameworks.megatron.arguments import Arguments
from specgen.frameworks.megatron.flags import Flag, find_flag, releases_with

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.source import Program


def dropped_flags(args: Arguments) -> dict[str, str | None]:
    """Return the unknown flags that the source seems to have had, each with its new name if any."""
    if not (program := args.program):
        return {}
    names = {flag: _new_name(program, flag, args.release) for flag in args.unknown_flags}
    return {old: new for old, new in names.items() if new or find_flag(old, args.release)}


def with_new_names(args: Arguments) -> Arguments:
    """Pass each renamed flag under its new name too, so that its absence causes no other error."""
    added = {
        new: args.unknown_flags[old]
        for old, new in dropped_flags(args).items()
        if new and new not in args.settings
    }
    if not added:
        return args
    other = Arguments(
        args.launch._replace(args={**args.launch.args, **added}), args.release, args.program
    )
    other.unknown_flags = args.unknown_flags
    return other


@lru_cache(maxsize=64)
def _new_name(program: Program, old: str, release: int) -> str | None:
    """Look among the flags that the source has and its release lacks."""
    fresh = {
        name: Flag(name, *row[1:])
        for name, row in program.rows.items()
        if not find_flag(name, release)
    }
    if (was := find_flag(old, release)) is None:  # It may be a fork's own.
        return None if releases_with(old) else nearest(old, fresh, 0.8)
    alike = [name for name, flag in fresh.items() if flag[1:4] == was[1:4]]
    same = [name for name in alike if fresh[name][4:] == was[4:] and not releases_with(name)]
    return nearest(old, alike, 0.6) or (same[0] if len(same) == 1 else None)

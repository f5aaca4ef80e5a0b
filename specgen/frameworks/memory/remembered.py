"""Remembers the launches without a memory finding. Counting them all again slows `validate`."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from specgen.core.diagnostics import Finding, Unchecked
from specgen.files import cache
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.launch import MegatronLaunch
from specgen.frameworks.memory.cards import Card


def check_or_recall(launch: MegatronLaunch, card: Card, context: Context) -> list[Finding]:
    memo, key = _memo(context.project.root), _key(launch, card, context)
    if key in memo.known:
        return [Unchecked(rule, launch.span.path, reason) for rule, reason in memo.known[key]]
    from specgen.frameworks.memory.rules import check_memory

    found = list(check_memory(launch, card, context))
    unchecked = [[each.rule, each.reason] for each in found if isinstance(each, Unchecked)]
    # A search without hints tries thousands of launches that no job will have.
    if len(unchecked) == len(found) and context.hints:
        memo.add(key, unchecked)
    return found


@lru_cache(maxsize=4)
def _memo(root: Path) -> cache.Memo:
    here = Path(__file__).parent
    code = cache.code_version(
        here, here.with_name("megatron"), here.with_name("megatron") / "rules"
    )
    return cache.Memo(f"memory {code} {root}")


def _key(launch: MegatronLaunch, card: Card, context: Context) -> str:
    """All that the rules read, apart from lines and columns."""
    settings = (
        f"{name} {each.words} {each.unknown} {each.spelling}"
        for group in (launch.args, launch.env)
        for name, each in group.items()
    )
    rest = launch._replace(
        span=launch.span._replace(line=1, column=1), args={}, env={}, others=tuple
    )
    asked = (card.size, context.caller.vocab, context.megatron.release)
    return cache.digest(
        "\n".join((repr((rest, asked, context.project.settings.severities)), *settings))
    )

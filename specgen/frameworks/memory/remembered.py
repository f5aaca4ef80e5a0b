"""Remembers the launches without a memory finding, and the hints of the others.

Counting them all again makes a warm `validate` in Megatron-LM about a tenth slower.
"""

from __future__ import annotations

from pathlib import Path

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.files import cache
from specgen.frameworks.cards import Card
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron_launch import MegatronLaunch


def check_or_recall(launch: MegatronLaunch, card: Card, context: Context) -> list[Finding]:
    memo, key = _memo(context), _key(launch, card, context)
    if isinstance(known := memo.known.get(key, ""), list):
        return [Unchecked(rule, launch.span.path, reason) for rule, reason in known]
    from specgen.frameworks.memory.rules import check_memory

    found = list(check_memory(launch, card, context, known))
    unchecked = [[each.rule, each.reason] for each in found if isinstance(each, Unchecked)]
    # A search without hints tries thousands of launches that no job will have.
    if context.hints and not known:
        hints = [each.hint or "" for each in found if isinstance(each, Diagnostic)]
        memo.add(key, hints[0] if hints else unchecked)
    return found


@per_context
def _memo(context: Context) -> cache.Memo:
    here = Path(__file__).parent
    code = cache.code_version(
        here, here.with_name("megatron"), here.with_name("megatron") / "rules"
    )
    return cache.Memo(f"memory {code} {context.project.root}")


def _key(launch: MegatronLaunch, card: Card, context: Context) -> str:
    """Digest all that the rules read, apart from lines and columns."""
    settings = (
        f"{name} {each.words} {each.unknown} {each.spelling}"
        for group in (launch.args, launch.env)
        for name, each in group.items()
    )
    rest = launch._replace(
        span=launch.span._replace(line=1, column=1),
        args={},
        env={},
        others=tuple,
        configs=(),
        replaced=(),
    )
    asked = (card, context.caller.vocab, chosen_release(context).release)
    return cache.digest(
        "\n".join((repr((rest, asked, context.project.settings.severities)), *settings))
    )

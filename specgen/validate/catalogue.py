"""Every rule, for `explain`, SARIF and the rule reference."""

from __future__ import annotations

from specgen.diagnostics import SpecgenError
from specgen.megatron.check import ALL_RULES
from specgen.rules import REGISTRY, Rule
from specgen.wording import suggestion


def all_rules() -> dict[str, Rule]:
    """A check imports only the rules that it needs, so the others are imported here."""
    import specgen.golden.lint
    import specgen.scripts.check
    import specgen.validate.checker  # noqa: F401

    return REGISTRY


def find_rule(id: str) -> Rule:
    if id == ALL_RULES:
        raise SpecgenError(f"{id} is no rule: it stands for all the rules about Megatron's flags")
    if id not in all_rules():
        raise SpecgenError(f"no rule is called {id!r}", hint=suggestion(id, REGISTRY))
    return REGISTRY[id]

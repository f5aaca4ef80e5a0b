"""Every rule, for `explain`, SARIF and the rule reference."""

from __future__ import annotations

from specgen.core.diagnostics import SpecgenError
from specgen.core.registry import REGISTRY, Rule
from specgen.core.wording import suggestion
from specgen.frameworks.aspects import ALL_RULES
from specgen.frameworks.registry import FRAMEWORKS


def all_rules() -> dict[str, Rule]:
    """Import and return every rule. A check imports only the rules that it needs."""
    import specgen.frameworks.memory.rules
    import specgen.frameworks.program.check
    import specgen.golden.lint
    import specgen.suite.harness.megatron_lm.rules
    import specgen.validate.checker
    import specgen.validate.rules.goldens
    import specgen.validate.rules.stale_goldens
    import specgen.validate.rules.workflows
    import specgen.validate.scripts  # noqa: F401

    for framework in FRAMEWORKS.values():
        framework.load()
    return REGISTRY


def find_rule(id: str) -> Rule:
    if id == ALL_RULES:
        raise SpecgenError(
            f"{id} is not a rule: it stands for all the rules about Megatron's flags"
        )
    if id not in all_rules():
        raise SpecgenError(f"no rule is called {id!r}", hint=suggestion(id, REGISTRY))
    return REGISTRY[id]

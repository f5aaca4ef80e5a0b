"""What following a recipe gave, as plain data. Importing this does not load the Python reader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from specgen.core.diagnostics import Diagnostic, Span
from specgen.frameworks.config.overrides import Value
from specgen.python.outcome import Outcome

UNKNOWN_VALUE = "the recipe works it out from something that specgen does not know"


class RecipeReading(NamedTuple):
    values: dict[str, Value]
    """By dotted key, such as `train.micro_batch_size`: those that a rule or a finding needs."""
    outcome: Outcome
    """Of the recipe and of Megatron-Bridge's checks. It has no value."""
    unlisted: list[str]
    """The keys that are set, and that no field that specgen has seen is named after."""
    repaired: bool = False
    """Whether run_recipe.py would change the recipe so that it is not refused."""
    found: Sequence[Diagnostic] = ()
    """The mistakes in a script's flags and overrides. They have no notes."""

    def as_json(self) -> list[Any]:
        values = {
            key: [None if v.unknown else v.text, *(v.span or ())] for key, v in self.values.items()
        }
        outcome = self.outcome
        return [values, outcome.refusals, outcome.gap, self.unlisted, self.repaired, self.found]

    @classmethod
    def from_json(cls, data: list[Any]) -> RecipeReading:
        written, refusals, gap, unlisted, repaired, rows = data
        values = {}
        for key, (text, *at) in written.items():
            unknown = UNKNOWN_VALUE if text is None else ""
            values[key] = Value(text or "", key, Span(*at) if at else None, unknown)
        found = [
            each._replace(span=Span(*each.span), related=(), jobs=(), facts=tuple(each.facts))
            for each in map(Diagnostic._make, rows)
        ]
        return cls(values, Outcome.from_json(refusals, gap), unlisted, repaired, found)

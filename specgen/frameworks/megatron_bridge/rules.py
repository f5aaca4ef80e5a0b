"""The rules that only Megatron-Bridge has."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic
from specgen.core.registry import define
from specgen.frameworks.checks import Violations, violation
from specgen.frameworks.config.config import Config
from specgen.frameworks.megatron.patterns import PatternError, pipeline_stages
from specgen.frameworks.megatron_bridge.fields import FieldNames

UNKNOWN_FIELD = define(
    "bridge-unknown-field",
    "warning",
    """A recipe sets a field that its config does not have, so the line has no effect.

Python lets a recipe set any attribute, and the job then runs with the default:

    cfg.model.tensor_model_paralel_size = 2

Correct the name, or remove the line. A name counts as known if Megatron-Bridge's code or
Megatron's configs have it. Without Megatron's source, only names near a known one are reported.""",
    subject="Megatron-Bridge",
)


def unknown_fields(config: Config, keys: list[str], names: FieldNames) -> Iterator[Diagnostic]:
    for key in keys:
        name, span = key.rpartition(".")[2], config.get(key).span
        if span and names.is_unknown(name):
            meant = names.meant(name)
            message = f"the config has no field {key}, so this has no effect"
            yield UNKNOWN_FIELD.at(
                span, message, hint=meant and f"did you mean {meant}?", facts=[key]
            )


def virtual_stages(config: Config) -> Violations:
    """Check a layout against the virtual stages. Only a recipe can give both."""
    layout, chunks = (
        "model.pipeline_model_parallel_layout",
        "model.virtual_pipeline_model_parallel_size",
    )
    if (text := config.text(layout)) is None or (stated := config.optional_size(chunks)) is None:
        return
    try:
        stages = len(pipeline_stages(text))
    except PatternError:
        return  # Another rule reports it.
    pp = config.size("model.pipeline_model_parallel_size")
    if stages % pp == 0 and stages != pp * stated:
        message = (
            f"the layout has {stages} stages, but PP {pp} x {stated} virtual stages = {pp * stated}"
        )
        hint = f"set the virtual stages to {stages // pp}, or change the layout"
        yield violation(message, stated, pp, config.note(layout), hint=hint)

"""Follows one of Megatron Core's config classes with some fields known, and all others unknown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from specgen.frameworks.config.nodes import scalar
from specgen.python.objects import call
from specgen.python.outcome import Outcome
from specgen.python.reader import Reader
from specgen.python.stand_ins.dataclasses import fields_of
from specgen.python.state import Run
from specgen.python.values import SCALARS, UNKNOWN, GaveUp

_MODULES = {
    "TransformerConfig": "megatron.core.transformer.transformer_config",
    "OptimizerConfig": "megatron.core.optimizer.optimizer_config",
    "DistributedDataParallelConfig": "megatron.core.distributed.distributed_data_parallel_config",
}


def follow_class(reader: Reader, name: str, given: Mapping[str, str]) -> Outcome:
    """Follow a config class's constructor. `given` holds values as YAML writes them."""

    def start(run: Run) -> None:
        cls = reader.find(run, _MODULES[name], name)
        if type(fields := fields_of(run, cls)) is not tuple:
            raise GaveUp(f"{name} is not a plain dataclass")
        values = {each.name: _value(each, given) for each in fields if each.attrs["init"]}
        try:
            call(run, cls, [], values)
        finally:
            run.undecided.clear()  # Most depend on what the framework sets itself.

    return reader.follow(start)


def _value(field: Any, given: Mapping[str, str]) -> Any:
    """Return a field's value. Enums, dtypes and functions are unknown: frameworks convert them."""
    is_dtype = field.name.endswith("_dtype") and field.name != "moe_router_dtype"
    if field.name not in given or is_dtype or type(field.attrs["default"]) not in SCALARS:
        return UNKNOWN
    return scalar(given[field.name])

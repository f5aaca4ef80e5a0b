"""Stands for the process groups that `initialize_model_parallel` leaves behind."""

from __future__ import annotations

from math import prod
from typing import Any

from specgen.python.objects import invoke
from specgen.python.stand_ins.torch import process_group
from specgen.python.state import Run
from specgen.python.values import SOMETHING, UNKNOWN, Function, Object

_GROUPS = {
    "_TENSOR_MODEL_PARALLEL_GROUP": "tp",
    "_PIPELINE_MODEL_PARALLEL_GROUP": "pp",
    "_CONTEXT_PARALLEL_GROUP": "cp",
    "_DATA_PARALLEL_GROUP": "dp",
    "_DATA_PARALLEL_GROUP_WITH_CP": "dp cp",
    "_TENSOR_AND_CONTEXT_PARALLEL_GROUP": "tp cp",
    "_EXPERT_MODEL_PARALLEL_GROUP": "ep",
    "_EXPERT_TENSOR_PARALLEL_GROUP": "etp",
    "_EXPERT_TENSOR_AND_MODEL_PARALLEL_GROUP": "etp ep",
}
"""By the variable that holds a group, the axes that it spans."""
_AXES = {
    "tp": "tensor_model_parallel_size",
    "pp": "pipeline_model_parallel_size",
    "cp": "context_parallel_size",
    "ep": "expert_model_parallel_size",
    "etp": "expert_tensor_parallel_size",
}


class ProcessGroups:
    """Stands for the groups of one rank. Their code costs more to follow than all the rest."""

    def __init__(self, args: Any) -> None:
        self._args = args
        self._pipeline: dict[str, Any] = {}
        self._collections: dict[str, Any] = {}

    def initialize(self, run: Run, function: Function, args: list[Any], named: Any) -> None:
        given = function.defaults | dict(zip(function.names, args, strict=False)) | named
        sizes = {axis: given.get(name, UNKNOWN) for axis, name in _AXES.items()}
        sizes["etp"] = sizes["tp"] if sizes["etp"] is None else sizes["etp"]
        sizes["dp"] = self._args.attrs.get("data_parallel_size")
        module = function.outer.module
        values: dict[str, Any] = dict.fromkeys(module.rebound, UNKNOWN)
        for name in module.rebound:
            if name.startswith("_MPU_"):  # Only tests override the groups with these.
                values[name] = None
            elif name in _GROUPS:
                factors = [sizes[axis] for axis in _GROUPS[name].split()]
                values[name] = process_group(
                    prod(factors) if all(type(each) is int for each in factors) else SOMETHING
                )
        chunks = given.get("virtual_pipeline_model_parallel_size", UNKNOWN)
        values["_VIRTUAL_PIPELINE_MODEL_PARALLEL_WORLD_SIZE"] = chunks
        values["_VIRTUAL_PIPELINE_MODEL_PARALLEL_RANK"] = 0 if type(chunks) is int else chunks
        for name, value in values.items():
            run.write(run.globals, f"{module.name}.{name}", value)
        self._pipeline = getattr(values.get("_PIPELINE_MODEL_PARALLEL_GROUP"), "attrs", {})

    def collection(self, run: Run, function: Function, args: list[Any], named: Any) -> Any:
        """Follow `use_mpu_process_groups` only once, as it is slow and many classes call it."""
        key = repr((args[1:], named))
        if key not in self._collections:
            self._collections[key] = invoke(run, function, args, named)
        found = self._collections[key]
        return Object(found.cls, dict(found.attrs)) if type(found) is Object else found

    def move_to_last_stage(self) -> bool:
        """Say whether that is another stage than the first."""
        size = self._pipeline.get("_size")
        self._pipeline["_rank"] = size - 1 if type(size) is int else 0
        return bool(self._pipeline["_rank"])

    def move_to_first_stage(self) -> None:
        self._pipeline["_rank"] = 0

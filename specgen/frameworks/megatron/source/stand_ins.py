"""What takes the place of the parts of Megatron that check nothing."""

from __future__ import annotations

from math import prod
from typing import Any

from specgen.python.stand_ins import OPAQUE, UNCHANGED, argparse, giving, torch
from specgen.python.state import Run
from specgen.python.values import (
    NOTHING,
    SOMETHING,
    Builtin,
)

_PRINTING = ("print_rank_0", "warn_rank_0", "log_single_rank", "warn_single_rank", "_print_args")
_VERSION_PROBES = (
    *("is_te_min_version", "is_torch_min_version", "is_flashinfer_min_version"),
    *("get_te_version", "get_torch_version"),
)


def _first_rank_group(run: Run, world_size: Any, parallel_size: Any, mask: Any) -> Any:
    """Only the group of rank 0. The others have its shape, and listing them all takes long."""
    if not (type(parallel_size) is type(mask) is list and len(mask) == len(parallel_size)):
        return run.unknown()
    if any(type(each) not in (int, bool) for each in (*parallel_size, *mask)):
        return run.unknown()
    ranks = [0]
    for axis, size in enumerate(parallel_size):
        if mask[axis]:
            run.spend(max(size, 0) * len(ranks) // 16)
            stride = prod(parallel_size[:axis])
            ranks = [rank + index * stride for index in range(size) for rank in ranks]
    return [ranks]


KNOWN: dict[str, Any] = {
    **argparse.NAMES,
    **torch.NAMES,
    **dict.fromkeys(_PRINTING, NOTHING),
    **dict.fromkeys(_VERSION_PROBES, OPAQUE),
    **dict.fromkeys(("jit_fuser", "experimental_api", "internal_api"), UNCHANGED),
    "create_group": giving(SOMETHING),
    "get_nccl_options": giving(SOMETHING),
    "generate_masked_orthogonal_rank_groups": Builtin(_first_rank_group),
    "model_parallel_is_initialized": giving(False),
    "maybe_wrap_for_inprocess_restart": Builtin(lambda run, function: (function, None)),
    **dict.fromkeys(("set_startup_timestamps", "_ensure_var_is_not_initialized"), NOTHING),
    "get_device_arch_version": Builtin(
        lambda run: run.externals.get("generation") or run.withheld()
    ),
}

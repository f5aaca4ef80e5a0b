"""What takes the place of PyTorch, the machine, and the parts of Megatron that check nothing."""

from __future__ import annotations

import signal
from collections.abc import Callable
from math import prod
from typing import Any

from specgen.python.classes import ENUM, make_class
from specgen.python.library import OPAQUE, UNCHANGED
from specgen.python.state import Run
from specgen.python.values import (
    NOTHING,
    PERHAPS_MISSING,
    SOMETHING,
    Builtin,
    Partial,
    Symbol,
    Unknown,
)

_DTYPE = Symbol("torch.dtype")
_DTYPES = {
    f"torch.{alias}": symbol
    for names in (
        *(("float32", "float"), ("float16", "half"), ("float64", "double"), ("int64", "long")),
        *(("bfloat16",), ("uint8",), ("int8",), ("float8_e4m3fn",), ("float8_e5m2",)),
    )
    for symbol in [Symbol(f"torch.{names[0]}", _DTYPE)]
    for alias in names
}
_SIGNALS = make_class("Signals", [int, ENUM], {each.name: each.value for each in signal.Signals})
"""`--exit-signal` is made from a field of this type. While one field's type or default is unknown,
the parser may have any flag."""
_GIVEN = (
    *("PATH", "HOME", "MASTER_ADDR", "MASTER_PORT", "LOCAL_WORLD_SIZE", "GROUP_RANK"),
    "TORCHELASTIC_RUN_ID",
)
"""The shell or torchrun may set these, though no config does."""
_PRINTING = ("print_rank_0", "warn_rank_0", "log_single_rank", "warn_single_rank", "_print_args")
_VERSION_PROBES = (
    *("is_te_min_version", "is_torch_min_version", "is_flashinfer_min_version"),
    *("get_te_version", "get_torch_version"),
)


def giving(value: Any) -> Builtin:
    return Builtin(lambda run, /, *args, **keywords: value)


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
    **_DTYPES,
    **dict.fromkeys(_PRINTING, NOTHING),
    **dict.fromkeys(_VERSION_PROBES, OPAQUE),
    **dict.fromkeys(("jit_fuser", "experimental_api", "internal_api"), UNCHANGED),
    **{f"torch.nn.functional.{name}": Symbol(name) for name in ("gelu", "silu", "relu")},
    **dict.fromkeys(("torch.inference_mode", "torch.no_grad"), UNCHANGED),
    "torch.dtype": _DTYPE,
    "signal.Signals": _SIGNALS,
    **{f"signal.{name}": member for name, member in (_SIGNALS.members or {}).items()},
    "torch.distributed.is_initialized": giving(True),
    "torch.distributed.get_rank": giving(0),
    "torch.distributed.new_group": giving(SOMETHING),
    "torch.cuda.is_available": giving(True),
    "torch.cuda.device_count": giving(8),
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


def machine(env: dict[str, Any], *, open_env: bool, world: int | None) -> dict[str, Any]:
    """What rank 0 would find around it."""
    size = Unknown(not_none=True, truth=True)
    own = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(world) if world else size}
    env = dict.fromkeys(_GIVEN, PERHAPS_MISSING) | env | own
    return {
        "os.environ": Partial(env) if open_env else env,
        "torch.distributed.get_world_size": giving(world or size),
    }


def skipped(result: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """A hook that gives `result` of the arguments, and does not follow the function."""
    return lambda run, function, args, keywords: result(args)

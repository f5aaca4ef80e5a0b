"""Stands for PyTorch, and for the machine as rank 0 of a launch finds it."""

from __future__ import annotations

from typing import Any

from specgen.python.classes import OPEN_BASE
from specgen.python.stand_ins import UNCHANGED, giving
from specgen.python.state import Run
from specgen.python.values import (
    PERHAPS_MISSING,
    SOMETHING,
    UNKNOWN,
    Bound,
    Builtin,
    Class,
    Object,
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
_GIVEN = (
    *("PATH", "HOME", "MASTER_ADDR", "MASTER_PORT", "LOCAL_WORLD_SIZE", "GROUP_RANK"),
    "TORCHELASTIC_RUN_ID",
)
"""The shell or torchrun may set these, though no config does."""


def of_group(name: str, otherwise: Any) -> Builtin:
    def read(run: Run, group: Any = None) -> Any:
        if group is None:
            return otherwise
        return group.attrs.get(name, UNKNOWN) if type(group) is Object else run.unknown()

    return Builtin(read)


_GROUP = Class("ProcessGroup", (), {})
_GROUP.open = True


def process_group(size: Any) -> Object:
    """Make a group in which this is rank 0, until the caller sets `_rank`."""
    group = Object(_GROUP, {"_size": size, "_rank": 0})
    for name in ("size", "rank"):
        group.attrs[name] = Bound(of_group(f"_{name}", None), (group,))
    return group


NAMES: dict[str, Any] = {
    **_DTYPES,
    **{f"torch.nn.functional.{name}": Symbol(name) for name in ("gelu", "silu", "relu")},
    **dict.fromkeys(("torch.inference_mode", "torch.no_grad"), UNCHANGED),
    "torch.nn.Module": Symbol("torch.nn.Module", OPEN_BASE),
    "torch.dtype": _DTYPE,
    "torch.distributed.is_initialized": giving(True),
    "torch.distributed.get_rank": of_group("_rank", 0),
    "torch.distributed.new_group": giving(SOMETHING),
    "torch.cuda.is_available": giving(True),
    "torch.cuda.device_count": giving(8),
}


def machine(env: dict[str, Any], *, open_env: bool, world: int | None) -> dict[str, Any]:
    """Return what rank 0 would find around it."""
    size = Unknown(not_none=True, truth=True)
    own = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(world) if world else size}
    env = dict.fromkeys(_GIVEN, PERHAPS_MISSING) | env | own
    return {
        "os.environ": Partial(env) if open_env else env,
        "torch.distributed.get_world_size": of_group("_size", world or size),
    }

"""Makes torch look like one rank of 8 H100s, on a CPU and without communication.

Floating-point tensors are on the meta device, so they have shapes and no values. Integer and
boolean tensors are real, because token counts decide shapes. Every rank holds the same data.
"""

from __future__ import annotations

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._pytree import tree_map_only

from judge.edits import GPUS
from judge.packages import Blank

_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full}
_READS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "__format__"}
# Random values and copies are slow on the meta device, and change nothing there.
_FILLS = {"normal_", "uniform_", "kaiming_uniform_", "xavier_uniform_", "fill_", "zero_"}
_TYPES = {torch.float32: "Float", torch.float16: "Half", torch.bfloat16: "BFloat16"}
_COLLECTIVES = (
    *("all_reduce", "barrier", "broadcast", "broadcast_object_list", "monitored_barrier"),
    *("reduce_scatter_tensor", "_reduce_scatter_base", "reduce_scatter", "all_to_all_single"),
    *("all_to_all", "send", "recv", "_coalescing_manager"),
)


def _tensors(values: Any) -> list[torch.Tensor]:
    flat = (each for v in values for each in (v if isinstance(v, list | tuple) else (v,)))
    return [each for each in flat if isinstance(each, torch.Tensor)]


class ShapesOnly(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return getattr(func.__self__, "__name__", "") == "is_cuda" or func(*args)
        if name in ("cuda", "cpu", "pin_memory") or (name == "as_tensor" and _tensors(args[:1])):
            return args[0]
        if func is torch.device:
            return func("cpu")
        if name == "type" and len(args) == 1 and args[0].dtype in _TYPES:
            return f"torch.cuda.{_TYPES[args[0].dtype]}Tensor"
        if func is torch.Tensor.to:
            given = (getattr(each, "dtype", each) for each in (*args[1:], *kwargs.values()))
            dtypes = (each for each in given if isinstance(each, torch.dtype))
            return func(args[0], next(dtypes, args[0].dtype))
        if "device" in kwargs or func in _FACTORIES:
            dtype = kwargs.get("dtype") or torch.float32
            kwargs["device"] = "meta" if func in _FACTORIES and dtype.is_floating_point else "cpu"
            kwargs.pop("pin_memory", None)
        tensors = _tensors([*args, *kwargs.values()])
        if any(each.is_meta for each in tensors):
            return _on_meta(func, name, tensors, args, kwargs)
        return func(*args, **kwargs)


def _on_meta(func: Any, name: str, tensors: list[torch.Tensor], args: Any, kwargs: Any) -> Any:
    first = tensors[0]
    if name in _FILLS:
        return first
    if name in _READS:
        return func(torch.zeros(first.shape, dtype=first.dtype), *args[1:])
    if name == "masked_select" and not tensors[1].is_meta:
        return first.new_empty(int(tensors[1].sum()))
    if name == "__getitem__" and any(t.is_meta and t.dtype == torch.bool for t in tensors[1:]):
        return first.flatten()
    if name == "__setitem__" or (name in ("copy_", "add_", "__iadd__") and not first.is_meta):
        return first
    if name not in ("__getitem__", "__set__") and not all(each.is_meta for each in tensors):
        args, kwargs = tree_map_only(torch.Tensor, lambda each: each.to("meta"), (args, kwargs))
    return func(*args, **kwargs)


def _nothing(*_: Any, **__: Any) -> Blank:
    return Blank()


def _gather(output: torch.Tensor, own: torch.Tensor, *_: Any, **__: Any) -> Blank:
    if not output.is_meta and not own.is_meta and own.numel():
        output.view(-1, own.numel()).copy_(own.reshape(1, -1))
    return Blank()


def _gather_each(outputs: list[torch.Tensor], own: torch.Tensor, *_: Any, **__: Any) -> Blank:
    for output in outputs:
        _gather(output, own)
    return Blank()


def _gather_objects(output: list[Any], own: Any, *_: Any, **__: Any) -> None:
    output[:] = [own] * len(output)


def pretend_to_have_gpus() -> None:
    """Call this before Megatron is imported, because it keeps references to these functions."""
    card = SimpleNamespace(major=9, minor=0, total_memory=80 << 30, multi_processor_count=132)
    answers = {
        "is_available": True,
        "is_initialized": False,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": GPUS,
        "current_device": "cpu",
        "get_device_capability": (9, 0),
        "get_device_properties": card,
        "get_device_name": "H100",
        "get_rng_state": torch.zeros(8, dtype=torch.uint8),
        "memory_allocated": 0,
        "max_memory_allocated": 0,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    for name in (
        *("set_device", "synchronize", "manual_seed", "manual_seed_all", "set_rng_state"),
        *("empty_cache", "current_stream", "default_stream", "set_stream", "stream"),
        *("_lazy_call", "_lazy_init"),
    ):
        setattr(torch.cuda, name, _nothing)
    torch.cuda.Stream = torch.cuda.Event = torch.cuda.nvtx = Blank
    torch.Tensor.record_stream = _nothing
    torch.cuda.default_generators = Blank()
    torch.cuda.random.get_rng_state = torch.cuda.get_rng_state
    torch.random.fork_rng = lambda *_, **__: nullcontext()
    torch.compile = lambda function=None, **_: function or (lambda function: function)
    for name in _COLLECTIVES:
        setattr(dist, name, _nothing)
    dist.isend = dist.irecv = dist.P2POp = _nothing
    dist.batch_isend_irecv = lambda operations: [Blank() for _ in operations]
    dist.all_gather_into_tensor = dist._all_gather_base = _gather
    dist.all_gather = _gather_each
    dist.all_gather_object = _gather_objects
    start, new_group = dist.init_process_group, dist.new_group
    dist.init_process_group = lambda *_, rank, world_size, **__: start(
        "fake", store=FakeStore(), rank=rank, world_size=world_size
    )
    dist.new_group = lambda ranks=None, *_, **__: new_group(ranks, backend="fake")

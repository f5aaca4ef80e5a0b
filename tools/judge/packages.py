"""Stand-ins for the packages that need a GPU: Transformer Engine, Apex and the Mamba kernels.

The layers here have real shapes. Any other name in these packages is a Blank.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

_VERSIONS = {
    "transformer_engine": "2.14.0",
    "transformer_engine_torch": "2.14.0",
    "mamba_ssm": "2.2.6",
    "causal_conv1d": "1.6.0",
    **dict.fromkeys(("apex", "amp_C", "fused_weight_gradient_mlp_cuda", "fla", "deep_ep"), "1.0"),
}


class _BlankType(type):
    def __getattr__(cls, name: str) -> Any:
        # Megatron's subclasses must not seem to have every attribute.
        if name.startswith("_") or cls.__module__ != __name__:
            raise AttributeError(name)
        setattr(cls, name, _BlankType(f"Blank_{name}", (Blank,), {}))
        return getattr(cls, name)


class Blank(metaclass=_BlankType):
    """A class, function, result or context manager that does nothing, and is false."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or type(self).__module__ != __name__:
            raise AttributeError(name)
        return Blank()

    def __call__(self, *_: Any, **__: Any) -> Blank:
        return Blank()

    def __bool__(self) -> bool:
        return type(self).__module__ != __name__

    __enter__ = __exit__ = __call__


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__version__":
            return _VERSIONS[self.__name__.partition(".")[0]]
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, _BlankType(f"Blank_{name}", (Blank,), {}))
        return getattr(self, name)


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name.partition(".")[0] in _VERSIONS:
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Package(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _parameter(*shape: int, **options: Any) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(shape, dtype=options.get("params_dtype")))


class _Layer(torch.nn.Module):
    def __init__(self, *_: Any, **options: Any) -> None:
        torch.nn.Module.__init__(self)
        self.tp_size = options.get("tp_size", 1)
        self.fp8 = self.fp8_calibration = self.primary_weights_in_fp8 = False
        self.fp8_meta: dict[str, Any] = {}
        self.save_original_input = False


class Norm(_Layer):
    def __init__(self, hidden_size: int = 0, *_: Any, **options: Any) -> None:
        super().__init__()
        self.weight = _parameter(hidden_size or options["normalized_shape"], **options)

    def forward(self, x: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return x * self.weight


class Linear(_Layer):
    """Splits its weight over the tensor-parallel ranks, and gathers or scatters the sequence."""

    def __init__(self, in_features: int, out_features: int, **options: Any) -> None:
        super().__init__(**options)
        self.in_features, self.out_features = in_features, out_features
        self.parallel_mode, self.use_bias = options.get("parallel_mode"), options["bias"]
        self.return_bias = options["return_bias"]
        self.sequence_parallel = self.tp_size > 1 and options["sequence_parallel"]
        if self.parallel_mode:
            side = "out_features" if self.parallel_mode == "column" else "in_features"
            size = getattr(self, side)
            assert size % self.tp_size == 0, f"{size} is not divisible by {self.tp_size}"
            setattr(self, side, size // self.tp_size)
        count = options.get("num_gemms")
        self.num_gemms = count
        for suffix in range(count) if count else [""]:
            weight = _parameter(self.out_features, self.in_features, **options)
            bias = _parameter(self.out_features, **options) if self.use_bias else torch.empty(0)
            setattr(self, f"weight{suffix}", weight)
            setattr(self, f"bias{suffix}", bias)

    def forward(self, x: torch.Tensor, *_: Any, **__: Any) -> Any:
        rows, *middle, width = x.shape
        assert width == self.in_features, f"GEMM not possible: {width} for {self.in_features}"
        if self.sequence_parallel and self.parallel_mode == "column":
            rows *= self.tp_size
        elif self.sequence_parallel and self.parallel_mode == "row":
            assert rows % self.tp_size == 0, f"{rows} is not divisible by {self.tp_size}"
            rows //= self.tp_size
        out = x.new_empty(rows, *middle, self.out_features).requires_grad_().clone()
        if self.return_bias and self.num_gemms:
            return out, [getattr(self, f"bias{index}") for index in range(self.num_gemms)]
        return (out, self.bias) if self.return_bias else out


class LayerNormLinear(Linear):
    def __init__(self, in_features: int, out_features: int, **options: Any) -> None:
        super().__init__(in_features, out_features, **options)
        self.layer_norm_weight = _parameter(in_features, **options)


class Attention(_Layer):
    def __init__(self, *_: Any, **options: Any) -> None:
        super().__init__(**options)
        self.return_max_logit = options.get("return_max_logit")

    def forward(self, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> Any:
        out = query.new_empty(*query.shape[:-2], query.shape[-2] * value.shape[-1])
        return (out, query.new_empty(query.shape[-2])) if self.return_max_logit else out


class Optimizer(torch.optim.Optimizer):
    def __init__(
        self,
        params: Any,
        master_weights: bool = False,
        master_weight_dtype: Any = None,
        exp_avg_dtype: Any = None,
        exp_avg_sq_dtype: Any = None,
        use_decoupled_grad: bool = False,
        **defaults: Any,
    ) -> None:
        super().__init__(params, defaults)


class RandomStates:
    def __init__(self) -> None:
        self.states_: dict[str, Any] = {}

    reset = set_states = add = fork = Blank

    def get_states(self) -> dict[str, Any]:
        return self.states_


def _same(x: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return x.clone()


def _mamba_scan(projected: Any, *_: Any, **options: Any) -> torch.Tensor:
    heads = options["D"].shape[0]
    width = options["headdim"] or options["D"].shape[1]
    return projected.new_empty(*projected.shape[:2], heads * width)


def _cross_entropy(logits: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return logits.sum(-1).float()


_TE = "transformer_engine.pytorch"
_NAMES = {
    f"{_TE}.Linear": Linear,
    f"{_TE}.GroupedLinear": type("GroupedLinear", (Linear,), {}),
    f"{_TE}.LayerNormLinear": LayerNormLinear,
    f"{_TE}.LayerNorm": Norm,
    f"{_TE}.RMSNorm": Norm,
    f"{_TE}.DotProductAttention": Attention,
    f"{_TE}.cpu_offload.get_cpu_offload_context": lambda *_, **__: (Blank(), _same),
    f"{_TE}.attention._SplitAlongDim.apply": lambda x, dim, sizes: x.split(sizes, dim),
    f"{_TE}.cpp_extensions.general_gemm": lambda a, b, *_, **__: [b.new_empty(len(b), len(a))],
    f"{_TE}.distributed.CudaRNGStatesTracker": RandomStates,
    f"{_TE}.Fp8Padding": lambda *_, **__: lambda x, counts: (x, counts),
    f"{_TE}.Fp8Unpadding": lambda *_, **__: _same,
    f"{_TE}.optimizers.FusedAdam": Optimizer,
    f"{_TE}.optimizers.FusedSGD": Optimizer,
    f"{_TE}.attention.rope.apply_rotary_pos_emb": _same,
    f"{_TE}.cross_entropy.parallel_cross_entropy": _cross_entropy,
    "apex.normalization.fused_layer_norm.FusedLayerNormAffineFunction.apply": _same,
    "apex.contrib.layer_norm.layer_norm.FastLayerNormFN.apply": _same,
    "mamba_ssm.ops.triton.layernorm_gated.RMSNorm": Norm,
    "mamba_ssm.ops.triton.ssd_combined.mamba_split_conv1d_scan_combined": _mamba_scan,
}


def install_stand_ins() -> None:
    sys.meta_path.insert(0, _Finder())
    for path, value in _NAMES.items():
        module, _, name = path.rpartition(".")
        setattr(import_module(module), name, value)

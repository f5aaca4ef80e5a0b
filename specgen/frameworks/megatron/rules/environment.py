"""Rules that read environment variables."""

from __future__ import annotations

import re

from specgen.core.sizes import UnknownSize
from specgen.frameworks.megatron.arguments import TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import pretrains, trains_gpt
from specgen.frameworks.megatron.sizes import Sizes
from specgen.frameworks.megatron_launch import MegatronLaunch

_CONNECTIONS = "CUDA_DEVICE_MAX_CONNECTIONS"
_FSDP = ("--use-torch-fsdp2", "--use-custom-fsdp", "--use-megatron-fsdp")
_BLACKWELL = r"(?<![a-z0-9])(?:dgx)?(?:gb_?[23]00|b[123]00|blackwell)"
_BEFORE_BLACKWELL = r"[avh][128]00|h20|l[24]0|a[134]0|ampere|hopper"


def gpu_generation(launch: MegatronLaunch) -> int | None:
    """The major compute capability, if the platform or else the file's name tells it."""
    kinds = ((10, _BLACKWELL), (9, r"h[128]00|h20|hopper"), (8, r"a[18]00|ampere"))
    name = launch.platform or launch.span.path
    return next((major for major, kind in kinds if re.search(kind, name, re.IGNORECASE)), None)


def _is_blackwell(m: Sizes) -> bool:
    """A config that names no hardware is taken for Hopper, as a script cannot be."""
    platform = m.launch.platform
    if re.search(_BLACKWELL, platform or m.launch.span.path, re.IGNORECASE):
        return True
    if re.search(_BEFORE_BLACKWELL, platform or m.launch.span.path, re.IGNORECASE):
        return False
    if platform or m.launch.open_env:
        raise UnknownSize("it depends on whether the GPUs are Blackwell")
    return False


def _state(m: Sizes, name: str) -> str:
    return "it is unset" if m.args.env(name) is None else f"it is {m.args.env(name)!r}"


CONNECTIONS = Family(
    "max-connections",
    f"{_CONNECTIONS} does not suit the parallelism.",
    fails=f"{_CONNECTIONS}=8 {TP} 2",
    passes=f"{_CONNECTIONS}=1 {TP} 2",
)


@CONNECTIONS.check(until=11)
def _old_connections(m: Sizes) -> Problems:
    """It is 1, even at TP 1, unless `--no-async-tensor-model-parallel-allreduce` is given and
    sequence parallelism is off."""
    exempt = m["--no-async-tensor-model-parallel-allreduce"] and not m.sequence_parallel
    if not exempt and m.args.env(_CONNECTIONS) != "1":
        message = f"{m.release_name} needs {_CONNECTIONS}=1, but {_state(m, _CONNECTIONS)}"
        yield problem(message, _CONNECTIONS)


@CONNECTIONS.check(since=12)
def _connections(m: Sizes) -> Problems:
    """It is not 1 with FSDP or the `ucc` pipeline backend. Otherwise it is 1 with TP > 1 or
    CP > 1 before Blackwell (in 0.12, with TP > 1 on any GPU), except under
    `--overlap-moe-expert-parallel-comm`."""
    backend = "--pipeline-model-parallel-comm-backend"
    objectors = [flag for flag in _FSDP if m[flag]] + ([backend] if m[backend] == "ucc" else [])
    if objectors and m.args.env(_CONNECTIONS) == "1":
        yield problem(
            f"{objectors[0]} needs {_CONNECTIONS} unset or above 1", _CONNECTIONS, objectors[0]
        )
    cause = m.tp if m.tp > 1 else m.cp
    if cause == 1 or any(m[flag] for flag in (*_FSDP, "--overlap-moe-expert-parallel-comm")):
        return
    if m.args.env(_CONNECTIONS) != "1" and ((m.release == 12 and m.tp > 1) or not _is_blackwell(m)):
        yield problem(
            f"{cause} needs {_CONNECTIONS}=1, but {_state(m, _CONNECTIONS)}", _CONNECTIONS, cause
        )


_MODE, _NVTE = "--deterministic-mode", "NVTE_ALLOW_NONDETERMINISTIC_ALGO"
_ALGORITHMS = ("Ring", "CollnetDirect", "CollnetChain", "^NVLS")
DETERMINISTIC = (
    Family(
        "deterministic-mode",
        "Something nondeterministic is on in deterministic mode.",
        fails=f"NCCL_ALGO=Tree {_MODE}",
        passes=f"NCCL_ALGO=Ring {_MODE}",
    )
    .excludes(_MODE, "--use-flash-attn or --cross-entropy-loss-fusion", until=18)
    .excludes(_MODE, "--cross-entropy-loss-fusion or --tp-comm-overlap", since=19)
)


@DETERMINISTIC.check(until=18, given=_MODE)
def _old_determinism(m: Sizes) -> Problems:
    """NCCL_ALGO is one of Tree, Ring, CollnetDirect, CollnetChain and ^NVLS. With Transformer
    Engine, NVTE_ALLOW_NONDETERMINISTIC_ALGO is 0."""
    if not m[_MODE]:
        return
    if m.args.env("NCCL_ALGO") not in ("Tree", *_ALGORITHMS):
        message = f"{_MODE} needs NCCL_ALGO set, say to Ring, but {_state(m, 'NCCL_ALGO')}"
        yield problem(message, "NCCL_ALGO", _MODE)
    elif m["--transformer-impl"] == "transformer_engine" and m.args.env(_NVTE) != "0":
        if m["--use-legacy-models"] or m["--spec"]:
            raise UnknownSize(
                "it depends on whether this model uses Transformer Engine's attention"
            )
        yield problem(f"{_MODE} needs {_NVTE}=0, but {_state(m, _NVTE)}", _NVTE, _MODE, late=True)


@DETERMINISTIC.check(since=19, given=_MODE)
def _determinism(m: Sizes) -> Problems:
    """Where set: NCCL_ALGO lists only those algorithms, less Tree;
    NVTE_ALLOW_NONDETERMINISTIC_ALGO is 0; CUBLAS_WORKSPACE_CONFIG is :4096:8 or :16:8."""
    allowed = {
        "NCCL_ALGO": _ALGORITHMS,
        _NVTE: ("0",),
        "CUBLAS_WORKSPACE_CONFIG": (":4096:8", ":16:8"),
    }
    for name, choices in allowed.items():
        if m[_MODE] and name in m.launch.env:
            value = m.args.env(name) or ""
            words = value.replace(",", " ").split() if name == "NCCL_ALGO" else [value]
            if not words or not set(words) <= set(choices):
                hint = f"unset it, or use {' or '.join(choices)}"
                yield problem(f"{_MODE} refuses {name}={value}", name, _MODE, hint=hint)


_SCALING, _BACKEND = "--apply-query-key-layer-scaling", "--attention-backend"
VARIABLES = Family(
    "attention-variables",
    "A variable of Transformer Engine contradicts the flags.",
    fails=f"NVTE_FLASH_ATTN=0 {_BACKEND} flash",
    passes=f"NVTE_FLASH_ATTN=0 {_BACKEND} fused",
)


@VARIABLES.later(trains_gpt, "core/extensions/transformer_engine.py: NVTE_APPLY_QK_").check(
    since=10
)
def _layer_scaling(m: Sizes) -> Problems:
    """With Transformer Engine, NVTE_APPLY_QK_LAYER_SCALING is 1 if and only if
    `--apply-query-key-layer-scaling` is given."""
    name = "NVTE_APPLY_QK_LAYER_SCALING"
    if _SCALING not in m.args.settings and name not in m.launch.env:
        return
    if m["--transformer-impl"] != "transformer_engine" or m["--experimental-attention-variant"]:
        return
    value = m.args.env(name) or "0"
    if m[_SCALING] and value == "0":
        yield problem(f"{_SCALING} needs {name}=1, but {_state(m, name)}", name, _SCALING)
    elif not m[_SCALING] and value == "1":
        yield problem(f"{name}=1 needs {_SCALING}", name)


@VARIABLES.later(
    lambda m: pretrains(m) and not m["--use-legacy-models"],
    "core/models/common/language_module/language_module.py: current_value is None or",
).check(since=11)
def _backend(m: Sizes) -> Problems:
    """Where NVTE_FLASH_ATTN, NVTE_FUSED_ATTN or NVTE_UNFUSED_ATTN is set, it is 1 for the kind that
    `--attention-backend` names and 0 for the others. The default, auto, names all three."""
    for kind in ("flash", "fused", "unfused"):
        if (name := f"NVTE_{kind.upper()}_ATTN") in m.launch.env:
            wanted = "1" if m[_BACKEND] in (kind, "auto") else "0"
            if m.args.env(name) != wanted:
                message = f"{_BACKEND} {m[_BACKEND]} needs {name} unset or {wanted}"
                yield problem(f"{message}, but {_state(m, name)}", name, _BACKEND)


_OFFLOAD = "--fine-grained-activation-offloading"
OFFLOADING = (
    Family(
        "activation-offloading",
        "Fine-grained activation offloading needs Transformer Engine and a list of modules.",
        fails=f"NVTE_CPU_OFFLOAD_V1=1 {_OFFLOAD}",
        passes=f"NVTE_CPU_OFFLOAD_V1=1 {_OFFLOAD} --offload-modules core_attn",
    )
    .needs(_OFFLOAD, "--transformer-impl=transformer_engine", since=16)
    .needs(_OFFLOAD, "--offload-modules", since=16)
)


@OFFLOADING.check(since=16, given=_OFFLOAD)
def _offloading(m: Sizes) -> Problems:
    """Transformer Engine 2.10 and later also need NVTE_CPU_OFFLOAD_V1=1. Its version is not
    known here, so that is a warning."""
    name = "NVTE_CPU_OFFLOAD_V1"
    if m[_OFFLOAD] and m.args.env(name) != "1":
        message = f"with Transformer Engine 2.10 or later, {_OFFLOAD} needs {name}=1"
        yield problem(message, name, _OFFLOAD, severity="warning")

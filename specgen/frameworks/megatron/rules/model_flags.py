"""Flags of precision, recomputation, layers and experts that need or exclude each other."""

from __future__ import annotations

from specgen.core.sizes import UnknownSize
from specgen.core.wording import suggestion
from specgen.frameworks.megatron.arguments import CP, EP, PP, TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import trains_gpt
from specgen.frameworks.megatron.sizes import Sizes

Family(
    "fp16-bf16",
    "FP16 and BF16 are both switched on.",
    fails="--fp16",
    passes="--fp16 without:--bf16",
).excludes("--fp16", "--bf16")

Family(
    "precision-dependent",
    "An option needs FP16 or BF16.",
    fails="--fp16-lm-cross-entropy",
    passes="--fp32-residual-connection",
).needs("--fp16-lm-cross-entropy", "--fp16").needs("--fp32-residual-connection", "--fp16 or --bf16")

_FP8_GATHER = "--fp8-param-gather"
(
    Family(
        "fp8-param-gather",
        "Gathering FP8 parameters needs FP8 and a sharded optimizer.",
        fails=f"{_FP8_GATHER} --fp8-format hybrid",
        passes=f"{_FP8_GATHER} --fp8-format hybrid --use-distributed-optimizer",
    )
    .needs(_FP8_GATHER, "--use-distributed-optimizer", until=11)
    .needs(_FP8_GATHER, "--use-distributed-optimizer or --use-torch-fsdp2", 12, 13)
    .needs(
        f"{_FP8_GATHER} and training", "the distributed optimizer or --use-torch-fsdp2", since=14
    )
    .needs(f"{_FP8_GATHER} and no --use-torch-fsdp2", "--fp8-format", since=19)
)

(
    Family(
        "low-precision",
        "The FP4 and FP8 options conflict.",
        fails="--fp4-format e2m1 --fp8-format hybrid",
        passes="--fp4-format e2m1",
    )
    .excludes("--fp4-format", "--fp8-format", since=15)
    .needs("--fp4-param-gather", "--fp4-format", since=15)
    .excludes("--first-last-layers-bf16 and --fp8-format", "--fp8-recipe=delayed", since=12)
)

_FULL = "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"
(
    Family(
        "recompute",
        "The recomputation options do not fit its granularity.",
        fails="--recompute-granularity full",
        passes=_FULL,
    )
    .needs("full recomputation", "--recompute-method")
    .needs("full recomputation", "--recompute-num-layers")
    .excludes("selective recomputation", "--recompute-method or --recompute-num-layers")
)

_MODULES, _SHARED = "--recompute-modules", "--moe-shared-expert-intermediate-size"
_MODULES_SINCE = {
    **dict.fromkeys(("core_attn", "moe_act", "layernorm", "mla_up_proj", "mlp", "moe"), 12),
    "shared_experts": 14,
    "gdn_norm_out": 19,
    **dict.fromkeys(("gdp_in_proj", "gdp_qkv", "mhc"), 20),
}
MODULES = (
    Family(
        "recompute-modules",
        "A module cannot be recomputed in this model.",
        fails=f"--recompute-activations {_MODULES} attention",
        passes=f"--recompute-activations {_MODULES} core_attn",
    )
    .needs(f"{_MODULES}=moe_act and selective recomputation", "--moe-grouped-gemm", since=12)
    .needs(
        f"{_MODULES}=mla_up_proj and selective recomputation",
        "--multi-latent-attention or --hybrid-layer-pattern",
        since=12,
    )
    .excludes(
        f"{_MODULES}=shared_experts and selective recomputation and {_SHARED}",
        "--moe-shared-expert-overlap",
        since=14,
    )
)


@MODULES.check(since=12, given=_MODULES)
def _modules(m: Sizes) -> Problems:
    """With selective recomputation, each module is one that the release knows."""
    if m["--recompute-activations"] or m["--recompute-granularity"] == "selective":
        known = [name for name, since in _MODULES_SINCE.items() if since <= m.release]
        for name in m[_MODULES] or ():
            if name not in known:
                message = f"{m.release_name} cannot recompute a module {name!r}"
                several = f"that is one word; in a config, several are written [{name}]"
                hint = several if len(name.split()) > 1 else suggestion(name, known)
                yield problem(message, _MODULES, hint=hint)


_DISTRIBUTE = "--distribute-saved-activations"
(
    Family(
        "distribute-activations",
        "Distributing saved activations needs TP and full recomputation.",
        fails=f"{_DISTRIBUTE} {_FULL}",
        passes=f"{_DISTRIBUTE} {_FULL} {TP} 2",
    )
    .needs(_DISTRIBUTE, "TP > 1")
    .needs(_DISTRIBUTE, "full recomputation")
    .excludes(_DISTRIBUTE, "sequence parallelism with TP > 1")
)

_OFFLOADED = "--cpu-offloading-num-layers"
CPU_OFFLOADING = Family(
    "cpu-offloading",
    "Offloading layers to the CPU does not fit the run.",
    fails=f"{_OFFLOADED} 4 {PP} 2",
    passes=f"{_OFFLOADED} 4",
).excludes(_OFFLOADED, "PP > 1 or recomputation", since=16)


@CPU_OFFLOADING.check(since=16, given=_OFFLOADED)
def _cpu_offloading(m: Sizes) -> Problems:
    """Fewer layers are offloaded than the model has."""
    if (count := m.size(_OFFLOADED)) and count >= m.layers:
        yield problem(f"{count} must be below the model's {m.layers}", count, m.layers)


ACTIVATIONS = (
    Family(
        "activation-conflict",
        "Two activation functions are set, or one cannot be fused with a bias.",
        fails="--swiglu --squared-relu",
        passes="--swiglu",
    )
    .excludes("--swiglu", "--squared-relu")
    .excludes("--quick-geglu", "--swiglu", since=15)
)

CP_NEEDS_TE = Family(
    "cp-needs-te",
    "Context parallelism needs Transformer Engine's attention.",
    fails=f"{CP} 2 --transformer-impl local",
    passes=f"{CP} 2 --transformer-impl transformer_engine",
    late=True,
)


@CP_NEEDS_TE.check(given="--transformer-impl")
def _cp_needs_te(m: Sizes) -> Problems:
    """CP > 1 excludes `--transformer-impl local`."""
    if m.cp > 1 and m["--transformer-impl"] == "local":
        if m["--spec"] or m["--use-legacy-models"]:
            raise UnknownSize("the model's own spec chooses its attention")
        yield problem(f"{m.cp} excludes --transformer-impl local", "--transformer-impl", m.cp)


_LOCAL_RMS = "--transformer-impl=local and --normalization=RMSNorm"
(
    Family(
        "local-rmsnorm",
        "Without Transformer Engine, RMSNorm is missing or supports fewer options.",
        fails="--transformer-impl local --normalization RMSNorm",
        passes="--transformer-impl local --normalization RMSNorm --no-persist-layer-norm",
        late=True,
    )
    .excludes(
        "--transformer-impl=local and no --use-legacy-models and no --spec",
        "--normalization=RMSNorm",
        until=9,
    )
    .later(trains_gpt, "core/transformer/torch_norm.py: persist_layer_norm not supported")
    .needs(_LOCAL_RMS, "--no-persist-layer-norm", since=12)
    .excludes(_LOCAL_RMS, "--apply-layernorm-1p or sequence parallelism with TP > 1", since=12)
)

Family(
    "mla-gqa",
    "Multi-latent and grouped-query attention are both on.",
    fails="--multi-latent-attention --group-query-attention",
    passes="--multi-latent-attention",
).excludes("--multi-latent-attention", "--group-query-attention", since=16)

Family(
    "mrope-section",
    "Multimodal RoPE needs `--mrope-section`.",
    fails="--position-embedding-type mrope",
    passes="--position-embedding-type mrope --mrope-section 16 24 24",
).needs(
    "--position-embedding-type=mrope and no --use-rotary-position-embeddings",
    "--mrope-section",
    since=12,
)

_FUSION = "--cross-entropy-loss-fusion"
Family(
    "cross-entropy-te",
    "Transformer Engine's fused cross entropy is refused.",
    fails=f"{_FUSION} --cross-entropy-fusion-impl te",
    passes=f"{_FUSION} --cross-entropy-fusion-impl native",
).excludes(_FUSION, "--cross-entropy-fusion-impl=te", since=19)

_NO_NAN_CHECK = "--no-check-for-nan-in-loss-and-grad"
Family(
    "cuda-graph-nan-check",
    "A whole-iteration CUDA graph cannot hold the check for NaN.",
    fails="--cuda-graph-impl full_iteration",
    passes=f"--cuda-graph-impl full_iteration {_NO_NAN_CHECK}",
).needs("--cuda-graph-impl=full_iteration and no --fp16", _NO_NAN_CHECK, since=18)

_MOE, _GROUPED, _NO_BIAS = "--num-experts 8", "--moe-grouped-gemm", "--disable-bias-linear"
Family(
    "moe-precision",
    "This release does not support experts in this precision.",
    fails=f"MEGATRON=0.15 {_MOE} {_GROUPED} without:--bf16",
    passes=f"MEGATRON=0.15 {_MOE} {_GROUPED}",
).excludes("--fp16", "EP > 1", until=15).needs(_GROUPED, "--bf16", until=15)

(
    Family(
        "moe-bias",
        "Expert layers do not support linear biases here.",
        fails=f"{_MOE} {TP} 2 --sequence-parallel without:{_NO_BIAS}",
        passes=f"{_MOE} {TP} 2 --sequence-parallel {_NO_BIAS}",
    )
    .needs("--num-experts", _NO_BIAS, 13, 14)
    .needs("--num-experts and ETP > 1", _NO_BIAS, since=15)
    .later()
    .needs(
        f"--num-experts and {_GROUPED} and --transformer-impl=transformer_engine",
        f"{_NO_BIAS} or --no-bias-dropout-fusion",
        since=15,
    )
    .needs(f"{_SHARED} and experts", _NO_BIAS, since=10)
)

_BALANCING, _SCORE = "--moe-router-load-balancing-type", "--moe-router-score-function"
_TOP_1_WAYS = f"--moe-router-pre-softmax or {_BALANCING}=sinkhorn"
ROUTER = (
    Family(
        "moe-router",
        "The router's options conflict.",
        fails=f"{_MOE} --moe-router-topk 1",
        passes=f"{_MOE} --moe-router-topk 1 --moe-router-pre-softmax",
    )
    .needs(f"--moe-router-topk=1 and {_SCORE}=softmax", _TOP_1_WAYS, since=11)
    .needs("--moe-router-enable-expert-bias", f"{_SCORE}=sigmoid", 11, 17)
    .needs("--moe-router-enable-expert-bias", f"{_SCORE}=sigmoid|sqrtsoftplus", since=18)
)


@ROUTER.check(since=14, given=_BALANCING)
def _coefficients(m: Sizes) -> Problems:
    """Several balancing types need as many values of `--moe-aux-loss-coeff`."""
    flag = "--moe-aux-loss-coeff"
    if isinstance(types := m[_BALANCING], list) and len(types) > 1:
        count = len(m[flag]) if isinstance(m[flag], list) else 1
        if count != len(types):
            yield problem(
                f"{len(types)} balancing types need as many of {flag}, not {count}",
                flag,
                _BALANCING,
            )


ROUTER.later().needs("--moe-router-topk=1 and experts", _TOP_1_WAYS, until=10)

_CAPACITY, _DISPATCHER = "--moe-expert-capacity-factor", "--moe-token-dispatcher-type"
_PAD = "--moe-pad-expert-input-to-capacity"
(
    Family(
        "moe-capacity",
        "Expert capacity needs a factor, and a router and dispatcher that support it.",
        fails=f"{_MOE} {_PAD}",
        passes=f"{_MOE} {_PAD} {_CAPACITY} 1.0",
    )
    .needs(_PAD, _CAPACITY)
    .excludes(_CAPACITY, f"{_BALANCING}=sinkhorn|quantile_balancing")
    .needs(_CAPACITY, f"{_DISPATCHER}=alltoall|alltoall_seq", until=11)
)

_SHARED_OVERLAP = "--moe-shared-expert-overlap"
DISPATCHER = (
    Family(
        "moe-dispatcher",
        "The token dispatcher does not suit the other options.",
        fails=f"{_MOE} {EP} 2 --moe-enable-deepep",
        passes=f"{_MOE} {EP} 2 --moe-enable-deepep {_DISPATCHER} flex",
    )
    .needs(f"{_SHARED_OVERLAP} and {_SHARED}", f"{_DISPATCHER}=alltoall", 10, 17)
    .needs(f"{_SHARED_OVERLAP} and {_SHARED}", f"{_DISPATCHER}=alltoall|flex", since=18)
    .needs("--moe-enable-deepep", f"{_DISPATCHER}=flex", since=12)
    .later()
    .needs(f"{_DISPATCHER}=flex and experts", "EP > 1 or ETP > 1", 12, 15)
    .needs(
        f"{_DISPATCHER}=flex and experts and --moe-flex-dispatcher-backend=deepep",
        "EP > 1 or ETP > 1",
        since=16,
    )
)


@DISPATCHER.check(10, 12, given=_DISPATCHER)
def _sequence_dispatcher(m: Sizes) -> Problems:
    """`alltoall_seq` needs ETP equal to TP."""
    if m[_DISPATCHER] == "alltoall_seq" and m.etp != m.tp:
        yield problem(f"alltoall_seq needs {m.etp} to equal {m.tp}", _DISPATCHER, m.etp, m.tp)


_WIDTH = "--moe-ffn-hidden-size"
NEEDS_EXPERTS = Family(
    "moe-needs-experts",
    "An expert width is set, but the model has no experts.",
    fails=f"{_WIDTH} 512",
    passes=f"{_WIDTH} 512 {_MOE}",
)


@NEEDS_EXPERTS.check(since=13, given=_WIDTH)
def _needs_experts(m: Sizes) -> Problems:
    """`--moe-ffn-hidden-size` needs experts; from 0.18, unless the layer list has dense layers."""
    if m.args.given(_WIDTH) and not m.experts:
        pattern = m["--moe-layer-freq"]
        if m.release < 18 or not (0 in pattern if isinstance(pattern, list) else pattern > 1):
            yield problem(f"{_WIDTH} needs --num-experts", _WIDTH)


_OVERLAP = "--overlap-moe-expert-parallel-comm"
EP_OVERLAP = (
    Family(
        "ep-overlap",
        "Overlapped expert communication needs EP, 16 bits and an all-to-all dispatcher.",
        fails=f"{_MOE} {EP} 2 {_OVERLAP}",
        passes=f"{_MOE} {EP} 2 {_OVERLAP} {_DISPATCHER} alltoall",
    )
    .needs(_OVERLAP, "EP > 1", since=14)
    .needs(_OVERLAP, f"{_DISPATCHER}=alltoall|flex", since=14)
    .needs(_OVERLAP, "--fp16 or --bf16", since=14)
    .needs(f"{_OVERLAP} and PP > 1", "an interleaved pipeline", since=14)
    .needs(f"{_OVERLAP} and --mtp-num-layers", "--mtp-num-layers=1", since=14)
    .excludes(_OVERLAP, f"full recomputation or {_SHARED_OVERLAP}", since=14)
    .needs("--delay-wgrad-compute", _OVERLAP, since=14)
)

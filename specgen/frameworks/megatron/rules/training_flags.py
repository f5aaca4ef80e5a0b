"""Flags of the optimizer, the schedule, checkpoints and data that need or exclude each other."""

from __future__ import annotations

from specgen.frameworks.megatron.arguments import CHUNKS, CP, PP, TP
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import pretrains
from specgen.frameworks.megatron.sizes import Sizes

_DISTRIBUTED, _GATHER = "--use-distributed-optimizer", "--overlap-param-gather"
_OVERLAPPED = f"{_DISTRIBUTED} --overlap-grad-reduce {_GATHER}"
(
    Family(
        "overlap-param-gather",
        "Overlapped parameter gathering needs overlapped reduction and a sharded optimizer.",
        fails=f"{_DISTRIBUTED} {_GATHER}",
        passes=_OVERLAPPED,
    )
    .needs(_GATHER, "--overlap-grad-reduce")
    .needs(_GATHER, _DISTRIBUTED, until=13)
    .needs(_GATHER, f"{_DISTRIBUTED} or --use-megatron-fsdp", 14, 16)
    .needs(_GATHER, f"{_DISTRIBUTED} or --use-megatron-fsdp or --optimizer=dist_muon", since=17)
)

_WITH_STEP = "--overlap-param-gather-with-optimizer-step"
(
    Family(
        "overlap-optimizer-step",
        "Gathering during the optimizer step needs overlapped gathering and interleaving.",
        fails=f"{_OVERLAPPED} {_WITH_STEP} {PP} 2 {CHUNKS} 2",
        passes=f"{_OVERLAPPED} {_WITH_STEP} {PP} 2 {CHUNKS} 2 --ckpt-format torch",
    )
    .needs(_WITH_STEP, _DISTRIBUTED)
    .needs(_WITH_STEP, _GATHER)
    .needs(_WITH_STEP, "an interleaved pipeline")
    .needs(_WITH_STEP, "--ckpt-format=torch")
)

(
    Family(
        "tp-comm-overlap",
        "Overlapped tensor-parallel communication needs sequence parallelism.",
        fails="--tp-comm-overlap --sequence-parallel",
        passes=f"--tp-comm-overlap --sequence-parallel {TP} 2",
    )
    .needs("--tp-comm-overlap", "--sequence-parallel", until=9)
    .needs("--tp-comm-overlap", "sequence parallelism with TP > 1", since=10)
)

_FSDP2, _UNFUSED = "--use-torch-fsdp2", "--no-gradient-accumulation-fusion"
_FSDP2_EXAMPLE = f"CUDA_DEVICE_MAX_CONNECTIONS=8 {_FSDP2} {_UNFUSED}"
(
    Family(
        "torch-fsdp2",
        "PyTorch FSDP2 does not support another option that is set.",
        fails=_FSDP2_EXAMPLE,
        passes=f"{_FSDP2_EXAMPLE} --untie-embeddings-and-output-weights",
    )
    .excludes(_FSDP2, f"PP > 1 or EP > 1 or {_DISTRIBUTED} or --fp16", since=10)
    .needs(_FSDP2, _UNFUSED, since=10)
    .needs(_FSDP2, "--untie-embeddings-and-output-weights", since=10)
    .needs(_FSDP2, "--ckpt-format=torch_dist|torch_dcp", since=10)
)

_FSDP, _CUSTOM = "--use-megatron-fsdp", "--use-custom-fsdp"
(
    Family(
        "megatron-fsdp",
        "Megatron-FSDP needs its own checkpoint format, Adam or SGD, and no pipeline.",
        fails=f"CUDA_DEVICE_MAX_CONNECTIONS=8 {_FSDP}",
        passes=f"CUDA_DEVICE_MAX_CONNECTIONS=8 {_FSDP} --ckpt-format fsdp_dtensor",
    )
    .needs(_CUSTOM, _DISTRIBUTED, 12, 13)
    .needs(
        f"{_CUSTOM} and --data-parallel-sharding-strategy=optim_grads|optim_grads_params",
        _UNFUSED,
        12,
        13,
    )
    .needs(_FSDP, "--ckpt-format=fsdp_dtensor", since=14)
    .needs(_FSDP, "--optimizer=adam|sgd", since=18)
    .later(pretrains, "core/distributed/fsdp/mcore_fsdp_adapter.py: (dp_cp ep tp) ->")
    .excludes(_FSDP, "PP > 1", since=16)
)

(
    Family(
        "ckpt-format",
        "The checkpoint format does not suit the run.",
        fails="--ckpt-format torch_dcp",
        passes="--ckpt-format torch_dist",
    )
    .needs("--ckpt-format=torch_dcp", _FSDP2, since=12)
    .excludes("--ckpt-format=torch_dcp", "TP > 1 or PP > 1", since=12)
    .needs("--ckpt-format=fsdp_dtensor", _FSDP, since=14)
    .later(pretrains, "training/config/training_config.py: `verify_integrity` is only supported")
    .needs("--verify-integrity", "--ckpt-format=torch_dist", since=18)
)

_EMERGING = "--optimizer=muon|dist_muon|lion|soap|adaptive_muon"
(
    Family(
        "optimizer-choice",
        "An optimizer other than Adam or SGD does not support an option.",
        fails=f"{_FSDP2_EXAMPLE} --untie-embeddings-and-output-weights --optimizer muon",
        passes="--optimizer muon",
    )
    .excludes("--optimizer=muon|dist_muon", f"{_FSDP2} or {_FSDP} or {_DISTRIBUTED}", 16, 17)
    .excludes("--optimizer=muon", "--overlap-grad-reduce", 16, 17)
    .excludes("--optimizer=dist_muon", "--overlap-grad-reduce", 16, 16)
    .excludes(_EMERGING, _FSDP2, since=18)
    .needs(_EMERGING, "--ckpt-format=torch|torch_dist", since=18)
)

_AWARE = "--use-precision-aware-optimizer"
(
    Family(
        "precision-aware-optimizer",
        "Low-precision optimizer state needs the precision-aware, distributed Adam.",
        fails="--exp-avg-dtype fp16",
        passes=f"--exp-avg-dtype fp16 {_AWARE} {_DISTRIBUTED}",
        late=True,
    )
    .needs(f"{_AWARE} and training", "--optimizer=adam", since=11)
    .needs(f"{_AWARE} and training", "the distributed optimizer", 11, 19)
    .needs("--main-grads-dtype=bf16 and training", _AWARE, since=11)
    .needs("--main-params-dtype=fp16 and training", _AWARE, since=11)
    .needs("--exp-avg-dtype=fp16|bf16|fp8 and training", _AWARE, since=11)
    .needs("--exp-avg-sq-dtype=fp16|bf16|fp8 and training", _AWARE, since=11)
    .needs("--optimizer-cpu-offload", _AWARE, since=12)
)

(
    Family(
        "ddp-options",
        "Two options of gradient reduction conflict.",
        fails="--ddp-num-buckets 4 --ddp-bucket-size 1000000",
        passes="--ddp-num-buckets 4",
        late=True,
    )
    .excludes("--ddp-num-buckets and training", "--ddp-bucket-size", since=12)
    .excludes(
        f"--calculate-per-token-loss and training and no {_FSDP} and no {_FSDP2} and no {_CUSTOM}",
        "--ddp-average-in-collective",
        since=12,
    )
    .later(pretrains, "core/distributed/distributed_data_parallel_config.py: Reuse grad buffer")
    .needs(
        f"--reuse-grad-buf-for-mxfp8-param-ag and no {_FSDP} and no {_FSDP2}",
        "--fp8-param-gather",
        since=13,
    )
)

_DEFER = "--defer-embedding-wgrad-compute"
Family(
    "defer-embedding-wgrad",
    "Deferred embedding gradients need a pipeline and fused accumulation.",
    fails=_DEFER,
    passes=f"{_DEFER} {PP} 2",
).needs(_DEFER, "PP > 1").excludes(_DEFER, _UNFUSED)

_HYBRID_CP = "--hybrid-context-parallel"
Family(
    "hybrid-context-parallel",
    "Hybrid context parallelism needs a per-token loss, and no pipeline.",
    fails=f"{_HYBRID_CP} {CP} 2",
    passes=f"{_HYBRID_CP} {CP} 2 --calculate-per-token-loss",
).excludes(_HYBRID_CP, f"PP > 1 or {_FSDP}", since=16).needs(
    _HYBRID_CP, "--calculate-per-token-loss", since=16
)

_BY_SAMPLES = "--train-samples or --lr-decay-samples or --lr-warmup-samples"
_BY_ITERS = "--lr-decay-iters or --lr-warmup-iters"
(
    Family(
        "iters-vs-samples",
        "The schedule is counted both in iterations and in samples.",
        fails="--lr-decay-samples 6400",
        passes="--lr-decay-iters 100",
    )
    .excludes("--train-iters", f"{_BY_SAMPLES} or --rampup-batch-size", until=16)
    .excludes("--train-samples", _BY_ITERS, until=16)
    .excludes("--train-iters and no --skip-train", _BY_SAMPLES, since=17)
    .excludes("--train-iters and no --skip-train", "--rampup-batch-size", 17, 17)
    .excludes("--train-samples and no --skip-train", _BY_ITERS, since=17)
    .excludes("--lr-warmup-fraction and --train-iters and no --skip-train", "--lr-warmup-iters")
    .excludes("--lr-warmup-fraction and --train-samples and no --skip-train", "--lr-warmup-samples")
)

_STEPPED = "--step-batch-size-schedule"
Family(
    "batch-schedule",
    "A batch size schedule is given together with a fixed batch size.",
    fails=f"{_STEPPED} 0:64",
    passes=f"{_STEPPED} 0:64 without:--global-batch-size",
).excludes(_STEPPED, "--global-batch-size", since=18)

LR_SCHEDULE = Family(
    "lr-schedule",
    "The learning-rate schedule is impossible.",
    fails="--lr-warmup-iters 100",
    passes="--lr-warmup-iters 99",
)


@LR_SCHEDULE.check(given="--min-lr")
def _min_lr(m: Sizes) -> Problems:
    """`--min-lr` is at most `--lr`."""
    if m["--lr"] is not None and m["--min-lr"] > m["--lr"]:
        yield problem(f"--min-lr {m['--min-lr']:g} is above --lr {m['--lr']:g}", "--min-lr", "--lr")


@LR_SCHEDULE.later().check()
def _warm_up(m: Sizes) -> Problems:
    """The warm-up is shorter than the decay, whose length defaults to that of training."""
    if not m.trains:
        return
    if (fraction := m["--lr-warmup-fraction"]) is not None:
        if fraction >= 1:
            yield problem(
                f"--lr-warmup-fraction {fraction:g} must be below 1", "--lr-warmup-fraction"
            )
        return
    for unit in ("iters", "samples"):
        if (warm_up := m.optional(f"--lr-warmup-{unit}")) and m[f"--train-{unit}"]:
            decay = m.optional(f"--lr-decay-{unit}") or m.size(f"--train-{unit}")
            if warm_up >= decay:
                yield problem(f"{warm_up} must be below {decay}", warm_up, decay)


_STYLE, _ENDS = "--weight-decay-incr-style", ("--start-weight-decay", "--end-weight-decay")
WEIGHT_DECAY = Family(
    "weight-decay",
    "The weight-decay schedule and its end points disagree.",
    fails="--start-weight-decay 0",
    passes=f"--start-weight-decay 0 --end-weight-decay 0.1 {_STYLE} linear",
)


@WEIGHT_DECAY.check()
def _weight_decay(m: Sizes) -> Problems:
    """The default style, constant, takes neither end point. Any other style needs both."""
    given = [flag for flag in _ENDS if m.args.given(flag)]
    if m[_STYLE] == "constant" and given:
        yield problem(f"{given[0]} needs a {_STYLE} other than constant", *given, _STYLE)
    elif m[_STYLE] != "constant" and len(given) < 2:
        yield problem(f"{_STYLE} {m[_STYLE]} needs both {' and '.join(_ENDS)}", _STYLE)


SAVE_INTERVAL = Family(
    "save-interval",
    "Saving needs an interval and a folder.",
    fails="--save out",
    passes="--save out --save-interval 50",
).needs("--moe-use-upcycling", "--save")


@SAVE_INTERVAL.check(given="--save")
def _save(m: Sizes) -> Problems:
    """`--save` needs `--save-interval`, from 0.14 a positive one."""
    flag = "--save-interval"
    if m.args.given("--save") and (not m.args.given(flag) or (m.release >= 14 and m[flag] < 1)):
        yield problem(f"--save needs a positive {flag}", flag, "--save")


MULTIPLES = Family(
    "interval-multiple",
    "An interval is not a multiple of the one that it counts in.",
    fails="--log-interval 10 --log-memory-interval 25",
    passes="--log-interval 10 --log-memory-interval 20",
)


@MULTIPLES.check(since=14)
def _multiples(m: Sizes) -> Problems:
    """When saving, `--save-interval` divides `--save-retain-interval`. `--log-interval` divides
    `--log-memory-interval`."""
    pairs = [("--log-memory-interval", "--log-interval")]
    if m.args.given("--save"):
        pairs.append(("--save-retain-interval", "--save-interval"))
    for outer, inner in pairs:
        if (long := m.optional(outer)) and (short := m.optional(inner)) and long % short:
            yield problem(f"{long} is not a multiple of {short}", long, short)


_PER_SPLIT = "--train-data-path or --valid-data-path or --test-data-path"
Family(
    "data-source",
    "More than one source of data is given.",
    fails="--mock-data --data-path corpus",
    passes="--data-path corpus",
).excludes("--mock-data", f"--data-path or {_PER_SPLIT}").excludes("--data-path", _PER_SPLIT)

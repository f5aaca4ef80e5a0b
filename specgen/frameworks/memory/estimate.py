"""The memory of a launch, with what had to be assumed and what is left out."""

from __future__ import annotations

import re
from functools import cache
from math import inf
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.core.sizes import UnknownSize
from specgen.core.wording import listing
from specgen.frameworks.megatron.arguments import MBS, AlreadyReported, Arguments
from specgen.frameworks.megatron.flags import find_flag, releases_with
from specgen.frameworks.megatron.sizes import Sizes
from specgen.frameworks.memory.blocks import FP32
from specgen.frameworks.memory.model import (
    HYBRID_SPECS,
    SHAPING_FLAGS,
    has_encoder,
    positive,
    read_model,
    spec_name,
)
from specgen.frameworks.memory.stages import Stage, stages
from specgen.frameworks.memory.workload import Grid, Model, Step, Storage, Workload

_ENTRIES = ("", *(f"pretrain_{name}.py" for name in ("gpt", "mamba", "hybrid", "bert", "t5")))
_FSDP = ("--use-megatron-fsdp", "--use-custom-fsdp", "--use-torch-fsdp2")
_MAY_LOWER_STATE = {
    **dict.fromkeys(_FSDP, "FSDP"),
    "--optimizer-cpu-offload": "optimizer offload",
    "--offload-optimizer-states": "optimizer offload",
    "--cpu-offloading-num-layers": "CPU offload",
    "--freeze-all-layers": "frozen layers",
    "--tensor-parallel-num-weight-shards": "weight shards",
    "--expert-tensor-parallel-num-weight-shards": "weight shards",
    "--fp4-param-gather": "FP4 weights",
    "--moe-extended-tp": "--moe-extended-tp",
    "--perform-rl-step": "reinforcement learning",
    "--retro-project-dir": "Retro",
    "--vision-pretraining": "a vision model",
    "--ckpt-convert-format": "a checkpoint conversion",
    "--yaml-cfg": "--yaml-cfg",
}
_MAY_LOWER_PEAK = {
    "--fine-grained-activation-offloading": "the timing of activation offload",
    "--moe-paged-stash": "the paged stash",
    "--mlp-chunks-for-training": "MLP chunks",
    "--fp4-format": "FP4",
    "--hybrid-context-parallel": "hybrid context parallelism",
}
_MAY_RAISE_PEAK = {
    **dict.fromkeys(("--cuda-graph-impl", "--enable-cuda-graph"), "CUDA graphs"),
    "--external-cuda-graph": "CUDA graphs",
    "--delay-wgrad-compute": "delayed weight gradients",
    "--tp-comm-overlap": "the buffers of --tp-comm-overlap",
    "--enable-mhc-connections": "hyper-connections",
    "--dsa-indexer-n-heads": "the indexer of sparse attention",
}
# What gives the least state, for a flag whose value is not known.
_FAVOURABLE: dict[str, object] = {
    **dict.fromkeys(
        ("--use-distributed-optimizer", "--grad-reduce-in-bf16", "--disable-bias-linear"), True
    ),
    **dict.fromkeys(
        ("--swiglu", "--untie-embeddings-and-output-weights", "--qk-layernorm", "--add-qkv-bias"),
        False,
    ),
    **dict.fromkeys(
        ("--max-position-embeddings", "--mtp-num-layers", "--moe-shared-expert-intermediate-size"),
        0,
    ),
    **dict.fromkeys(
        ("--num-query-groups", "--num-distributed-optimizer-instances", "--moe-router-topk"), 1
    ),
    "--make-vocab-size-divisible-by": 1,
    "--normalization": "RMSNorm",
    "--position-embedding-type": "rope",
}
_USUAL_VOCABULARY = {
    "GPT2BPETokenizer": 50257,
    "BertWordPieceLowerCase": 30522,
    "BertWordPieceCase": 28996,
    "Llama2Tokenizer": 32000,
}
_TAKES_VOCAB_SIZE = ("NullTokenizer", "NullMultimodalTokenizer", "TikTokenizer")
_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1}
_SHARDING = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
_BEFORE_HOPPER = re.compile(r"(?<![a-z0-9])(?:dgx)?(?:a[18]00|a[134]0|l[24]0s?)(?![a-z0-9])")


class Estimate(NamedTuple):
    work: Workload
    stages: tuple[Stage, ...]
    assumed: tuple[str, ...]
    savings: tuple[str, ...]
    """What is not modelled and may lower the state. With any, `state` is only the weights."""
    peak_savings: tuple[str, ...]
    """What is not modelled and may lower only the peak."""
    extras: tuple[str, ...]
    """What is not modelled and can only add."""

    @property
    def state(self) -> int:
        return max(stage.state for stage in self.stages)

    @property
    def peak(self) -> int:
        return max(stage.peak for stage in self.stages)

    @property
    def left_out(self) -> tuple[str, ...]:
        return (*self.savings, *self.peak_savings, *self.extras)


def estimate(args: Arguments, vocabulary: int | None = None) -> Estimate:
    """Estimate the memory of each stage.

    `vocabulary` is the tokenizer's size, if the user gave it. Raises UnknownSize.
    """
    try:
        return _Reader(args).estimate(vocabulary)
    except UnknownSize as why:
        raise UnknownSize(min(args.overridden, default=str(why))) from None
    except AlreadyReported:
        raise UnknownSize("the layout is not valid") from None


@cache
def _is_foreign(flag: str, release: int) -> bool:
    """Whether it may be a fork's. The checkout may define it, but that does not say what it does.

    A flag that Megatron has dropped is harmless, unless it shaped the model in the release that
    the launch is really for.
    """
    if find_flag(flag, release):
        return False
    return flag in SHAPING_FLAGS or max(releases_with(flag), default=release) >= release


def _least_weights(work: Workload, stage: Stage) -> int:
    return min(stage.weights, sum(stage.certain) * work.storage.weight)


class _Reader:
    def __init__(self, args: Arguments) -> None:
        open_flags = [f for f in _FAVOURABLE if f in args.settings and args.settings[f].unknown]
        self.args = args.as_written().changed({flag: _FAVOURABLE[flag] for flag in open_flags})
        self.m, self.launch = Sizes(self.args), args.launch
        hardware = self.launch.platform or self.launch.span.path
        self.before_hopper = bool(_BEFORE_HOPPER.search(hardware.lower()))
        lengths = map(args.values.get, ("--train-iters", "--train-samples"))
        self.trains = self.m.trains and 0 not in lengths
        self.assumed = [
            f"the most favourable {args.settings[flag].spelling or flag}, which is not known"
            for flag in open_flags
        ]
        self.savings, self.peak_savings, self.extras = map(
            self._named, (_MAY_LOWER_STATE, _MAY_LOWER_PEAK, _MAY_RAISE_PEAK)
        )
        self.savings += (f"what is set elsewhere ({why})" for why in sorted(args.overridden))

    def _on(self, flag: str) -> bool:
        """Whether a feature may be in use, even if the release or the value is not known."""
        args = self.args
        if flag in args.values:
            return args.values[flag] not in (0, "none")
        return flag in args.settings or flag in args.unknown_flags

    def _named(self, features: dict[str, str]) -> list[str]:
        return [name for flag, name in features.items() if self._on(flag)]

    def _option(self, flag: str, default: Any = None) -> Any:
        """Read a setting that changes only the peak, so that the state can do without it."""
        try:
            return self.args[flag]
        except (UnknownSize, AlreadyReported):
            self.peak_savings.append(f"{flag}, whose value is not known")
            return default

    def estimate(self, vocabulary: int | None) -> Estimate:
        m = self.m
        model, chunks = read_model(m)
        etp = int(m.etp) if model.experts else 1
        grid = Grid(int(m.tp), int(m.pp), int(m.cp), int(m.ep), etp)
        if grid.tp > 1 and self._option("--sequence-parallel"):
            grid = grid._replace(sequence_parallel=True)
        element = 2 if m["--bf16"] or m["--fp16"] else FP32
        storage, step = self._storage(model, element), self._step(model, grid, element)
        work = Workload(model, *self._vocabulary(vocabulary), chunks, grid, storage, step)
        self._other_savings()
        lists = (self.assumed, self.savings, self.peak_savings, self.extras)
        found = stages(work)
        if self.savings:
            found = tuple(each._replace(state=_least_weights(work, each)) for each in found)
        return Estimate(work, found, *(tuple(dict.fromkeys(each)) for each in lists))

    def _other_savings(self) -> None:
        launch, m = self.launch, self.m
        if launch.open_args:
            self.savings.append(f"further arguments ({launch.open_args})")
        if spec_name(m) not in ("", "local", *HYBRID_SPECS):
            self.savings.append(f"the layers of --spec {spec_name(m)}")
        if has_encoder(m):
            self.peak_savings.append("the decoder's own sequence length")
        if launch.layout_only:
            stated = launch.state_savings
            self.savings += ["what the trainer sets itself"] if stated is None else stated
            return
        if m.entry_name not in _ENTRIES:
            self.savings.append(f"what {m.entry_name} sets itself")
        names = (spelling.strip().partition("=")[0] for spelling in launch.args)
        if foreign := [name for name in names if _is_foreign(name, m.release)]:
            self.savings.append(f"the effect of {listing(foreign, 3)}")

    def _vocabulary(self, given: int | None) -> tuple[int, int]:
        """Return the padded vocabulary: its likely size, and the least."""
        values, m = self.args.values, self.m
        if (padded := values.get("--padded-vocab-size", 0)) > 0:
            return padded, padded
        tokenizer, stated = values.get("--tokenizer-type"), max(values.get("--vocab-size", 0), 0)
        if tokenizer is None and "--merge-file" in self.args.settings:
            tokenizer = "GPT2BPETokenizer"  # pretrain_gpt.py's default
        used = tokenizer in _TAKES_VOCAB_SIZE or self.launch.layout_only
        least = given or (stated if used else 0)
        likely = least or stated or _USUAL_VOCABULARY.get(tokenizer or "", 0)
        if not likely:
            self.extras.append("the embeddings and logits (give --vocab)")
        elif not least:
            self.assumed.append(f"a vocabulary of {likely:,} (give --vocab)")
        # Another framework may pad in its own way, or not at all.
        unpadded = self._on("--no-pad-vocab-size") or self.launch.layout_only
        multiple = 1 if unpadded else positive(m, "--make-vocab-size-divisible-by", 1) * m.tp
        return -(-likely // multiple) * multiple, -(-least // multiple) * multiple

    def _storage(self, model: Model, element: int) -> Storage:
        m, half = self.m, element < FP32
        weight = 1 if m["--fp8-param-gather"] else element
        reduced = m["--grad-reduce-in-bf16"] or m["--main-grads-dtype"] == "bf16"
        widened = m["--accumulate-allreduce-grads-in-fp32"] or m["--bf16"]
        gradient = FP32 if widened and not reduced else element
        master, step_gradient = FP32 if half else 0, FP32 if gradient < FP32 else 0
        name = m["--optimizer"]
        moments = embedding_moments = 2.0 * FP32  # Adam's two
        if m["--use-precision-aware-optimizer"]:
            # With bf16 weights, an fp32 master holds only the 16 bits that they lack.
            master = min(master, 2 if m["--bf16"] else _BYTES.get(m["--main-params-dtype"], 2))
            dtypes = (m["--exp-avg-dtype"], m["--exp-avg-sq-dtype"])
            moments = embedding_moments = sum(_BYTES.get(each, 1) for each in dtypes)
            step_gradient = 0
        if name != "adam":
            moments = 0 if name == "sgd" and not m["--sgd-momentum"] else FP32
            if "muon" not in name or m["--muon-scalar-optimizer"] not in (None, "adam"):
                embedding_moments = moments
            if name not in ("sgd", "lion", "muon", "dist_muon"):
                self.savings.append(f"the state of the optimizer {name}")
        if "optimizer offload" in self.savings:
            left = 1 - min(max(self.args.values.get("--optimizer-offload-fraction", 1), 0), 1)
            master, moments, embedding_moments = int(master * left), moments * left, moments * left
            step_gradient = 0
        if not self.trains:
            self.savings.append("everything but the weights, as the job does not train")
        if not self.trains or "frozen layers" in self.savings:
            gradient = master = moments = embedding_moments = step_gradient = 0
        sharded = int(bool(m["--use-distributed-optimizer"]) or name.startswith("dist_"))
        if "FSDP" in self.savings:
            strategy = self.args.values.get("--data-parallel-sharding-strategy", "")
            sharded = _SHARDING.get(strategy, 3)
        copies = self._copies(model) if sharded else (1, 1)
        return Storage(
            weight, gradient, master, moments, embedding_moments, step_gradient, sharded, *copies
        )

    def _copies(self, model: Model) -> tuple[float, float]:
        m = self.m
        if not self.launch.world.size:
            self.extras.append("the sharded state (give --nodes)")
            return inf, inf
        instances = positive(m, "--num-distributed-optimizer-instances", 1)
        if m["--enable-full-sharding-in-hsdp"] or m["--outer-dp-sharding-strategy"] == "optim":
            instances = 1
        # Before 0.13 the instances did not divide the ranks that share an expert.
        experts = m.edp / (instances if m.release >= 13 else 1) if model.experts else 1
        return max(m.dp * m.cp / instances, 1), max(experts, 1)

    def _batch(self, grid: Grid) -> tuple[int, int, int, int]:
        """Return the sequence length, the micro-batch, their number in a step, and in a group."""
        m = self.m
        if not self.trains:
            return 0, 1, 1, 1
        try:
            sequence, micro = int(m.sequence), positive(m, MBS)
        except UnknownSize:
            self.extras.append("activations, as the tokens in a micro-batch are not known")
            return 0, 1, 1, 1
        try:
            count = int(m.microbatches)
        except (UnknownSize, AlreadyReported):
            count = grid.pp
            if grid.pp > 1:
                self.assumed.append("as many microbatches as pipeline stages")
        group = self._option("--microbatch-group-size-per-virtual-pipeline-stage") or grid.pp
        return max(sequence, 0), micro, max(count, 1), min(max(group, 1), limits.MEMORY_STAGES)

    def _step(self, model: Model, grid: Grid, element: int) -> Step:
        option, batch = self._option, self._batch(grid)
        local = option("--transformer-impl") == "local" or spec_name(self.m) == "local"
        fused = option("--cross-entropy-loss-fusion")
        loss = (option("--cross-entropy-fusion-impl") or "native") if fused else "unfused"
        granularity = option("--recompute-granularity")
        dropped: set[str] = set()
        if granularity == "selective" or option("--recompute-activations"):
            dropped = self._modules("--recompute-modules") or {"core_attn"}
            granularity = "selective"
        if option("--moe-layer-recompute"):
            dropped.add("moe")
        if option("--fine-grained-activation-offloading"):
            dropped.update(f"offload_{name}" for name in self._modules("--offload-modules"))
        return Step(
            *batch,
            element=element,
            fp8=bool(option("--fp8-format") or option("--fp4-format")),
            attention=self._attention(element, local) if batch[0] else "fused",
            loss=loss,
            deferred=self._deferred(microbatches=batch[2]),
            capacity=self._capacity(model) if batch[0] else 1,
            features=self._features(model, grid, local),
            dropped=frozenset(dropped),
            recompute=(option("--recompute-method") or "uniform") if granularity == "full" else "",
            recompute_layers=max(option("--recompute-num-layers") or 1, 1),
        )

    def _modules(self, flag: str) -> set[str]:
        """Return the modules that a flag lists.

        A config may hand over the whole list as one word, such as "[mlp moe]".
        """
        return set(re.findall(r"\w+", " ".join(self._option(flag) or ())))

    def _deferred(self, microbatches: int) -> int:
        if not self._option("--defer-embedding-wgrad-compute"):
            return 0
        limit = max(self._option("--wgrad-deferral-limit", 0), 0)
        return int(min(limit or microbatches, microbatches))

    def _capacity(self, model: Model) -> float:
        factor = self._option("--moe-expert-capacity-factor")
        if factor is not None and 0 < factor < 2**32:
            padded = self._option("--moe-pad-expert-input-to-capacity")
            return float(factor if padded else min(factor, 1))
        if model.experts and not self._option("--moe-router-force-load-balancing"):
            self.assumed.append("tokens spread evenly over the experts")
        return 1

    def _attention(self, element: int, local: bool) -> str:
        backend = self._option("--attention-backend")
        # The fused kernels take only 16-bit inputs.
        if local or element == FP32 or backend in ("unfused", "local"):
            return "unfused"
        if backend in ("flash", "fused"):
            return str(backend)
        off = {name for name, each in self.launch.env.items() if each.words == ("0",)}
        if {"NVTE_FLASH_ATTN", "NVTE_FUSED_ATTN"} <= off:
            return "unfused"
        self.assumed.append("Transformer Engine finds a fused attention kernel")
        # It prefers cuDNN from Hopper on, and Flash Attention before.
        return "flash" if self.before_hopper or "NVTE_FUSED_ATTN" in off else "fused"

    def _features(self, model: Model, grid: Grid, local: bool) -> frozenset[str]:
        option, release = self._option, self.m.release
        fused_gate = model.gated and not option("--no-bias-swiglu-fusion")
        fused_weights = fused_gate or option("--use-fused-weighted-squared-relu")
        features = {
            "local layers": local,
            "hidden dropout": option("--hidden-dropout"),
            "attention dropout": option("--attention-dropout"),
            "attention mask": not option("--no-create-attention-mask-in-dataloader"),
            "fp32 softmax": option("--no-masked-softmax-fusion")
            and (
                option("--attention-softmax-in-fp32") or option("--apply-query-key-layer-scaling")
            ),
            "all-to-all CP": grid.cp > 1 and "a2a" in str(option("--cp-comm-type")),
            "unfused gate": model.gated and not fused_gate,
            "fused accumulation": not option("--no-gradient-accumulation-fusion"),
            "distributed inputs": option("--distribute-saved-activations"),
            "grouped GEMM": option("--moe-grouped-gemm"),
            "overlapped experts": option("--overlap-moe-expert-parallel-comm"),
            "unfused routing weights": release >= 13 and not fused_weights,
            # Before 0.13 the routing weights multiply that output, and not the activation. In
            # deterministic mode `index_add` restores the tokens' order, and saves it too.
            "saved expert output": release < 13
            or (option("--deterministic-mode") and not option("--moe-permute-fusion")),
            "before Hopper": self.before_hopper,
            "stated workspace": "CUBLAS_WORKSPACE_CONFIG" in self.launch.env,
        }
        return frozenset(name for name, on in features.items() if on)

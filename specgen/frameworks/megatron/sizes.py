"""The sizes that rules reason about, each with its name and where it came from."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize, derived
from specgen.frameworks.megatron.arguments import (
    ACCOUNTING,
    CHUNKS,
    CP,
    EP,
    ETP,
    FIRST,
    GBS,
    LAST,
    LAYERS_PER_CHUNK,
    LAYOUT,
    MBS,
    PP,
    TP,
    AlreadyReported,
    Arguments,
)
from specgen.frameworks.megatron.flags import release_name
from specgen.frameworks.megatron.patterns import PatternError, pipeline_stages
from specgen.frameworks.megatron_launch import MegatronLaunch

WORLD = "world"
"""Stands among a size's flags for the number of GPUs."""
SHORT_NAMES = {
    TP: "TP",
    PP: "PP",
    CP: "CP",
    EP: "EP",
    ETP: "ETP",
    MBS: "micro batch",
    GBS: "global batch",
    LAYERS_PER_CHUNK: "layers per virtual stage",
    CHUNKS: "virtual stages",
}


class Sizes:
    """The sizes of a launch. Reading one may raise UnknownSize or AlreadyReported."""

    def __init__(self, args: Arguments) -> None:
        self.args = args
        self.release = args.release
        self.launch: MegatronLaunch = args.launch

    @property
    def release_name(self) -> str:
        return release_name(self.release)

    def __getitem__(self, flag: str) -> Any:
        return self.args[flag]

    def optional(self, flag: str, label: str | None = None) -> Size | None:
        value = self.args[flag]
        if value is None:
            return None
        label = label or SHORT_NAMES.get(flag, flag) + " {}"
        setting = self.args.settings.get(flag)
        text = label.format(value)
        if setting is None:
            return Size(value, (Note(f"{text} is the default"),), label, (flag,))
        origin = f"{text} from {setting.spelling}" if setting.spelling else text
        return Size(value, (Note(origin, setting.span),), label, (flag,))

    def size(self, flag: str, label: str | None = None) -> Size:
        size = self.optional(flag, label)
        if size is None:
            raise UnknownSize(f"{flag} is not given")
        return size

    def _either(self, flag: str, other: str, label: str) -> Size:
        return self.size(other if self[flag] is None and self[other] is not None else flag, label)

    @cached_property
    def world(self) -> Size:
        size, origin, span, _ = self.launch.world
        if not size:
            raise UnknownSize(f"the world size is not known: {origin}")
        label = "{} GPU" if size == 1 else "{} GPUs"
        return Size(size, (Note(f"{label.format(size)} = {origin}", span),), label, (WORLD,))

    @cached_property
    def tp(self) -> Size:
        return self.size(TP)

    @cached_property
    def pp(self) -> Size:
        return self.size(PP)

    @cached_property
    def cp(self) -> Size:
        return self.size(CP)

    @cached_property
    def ep(self) -> Size:
        return self.size(EP)

    @cached_property
    def etp(self) -> Size:
        if stated := self.optional(ETP):
            return stated
        note = Note(f"ETP is unset, so it follows {self.tp}", self.tp.notes[0].span, implied=True)
        return Size(self.tp, (note,), "ETP {}", (TP, ETP))

    @cached_property
    def dense_width(self) -> Size:
        """TP, or the weight shards that replace it in the grid."""
        return self.optional("--tensor-parallel-num-weight-shards", "weight shards {}") or self.tp

    @cached_property
    def expert_width(self) -> Size:
        shards = self.optional(
            "--expert-tensor-parallel-num-weight-shards", "expert weight shards {}"
        )
        return shards or self.etp

    @cached_property
    def encoder(self) -> tuple[Size, Size] | None:
        """TP and PP of a separate encoder pipeline."""
        pp = self.optional("--encoder-pipeline-model-parallel-size", "encoder PP {}")
        if not pp:
            return None
        tp = self.optional("--encoder-tensor-model-parallel-size", "encoder TP {}")
        return tp or Size(self.tp, self.tp.notes, "encoder TP {}", self.tp.flags), pp

    @cached_property
    def grid(self) -> tuple[int, str, tuple[Size, ...]]:
        """The ranks of one model replica, the arithmetic, and its factors."""
        tp, pp, cp = self.dense_width, self.pp, self.cp
        if self.encoder is None:
            return tp * pp * cp, f"{tp} x {pp} x {cp}", (tp, pp, cp)
        encoder_tp, encoder_pp = self.encoder
        text = f"({tp} x {pp} + {encoder_tp} x {encoder_pp}) x {cp}"
        return (tp * pp + encoder_tp * encoder_pp) * cp, text, (tp, pp, cp, *self.encoder)

    @cached_property
    def dp(self) -> Size:
        ranks, text, factors = self.grid
        if ranks < 1 or self.world % ranks:
            raise AlreadyReported
        return derived(
            self.world // ranks, "DP {}", f"{self.world} / ({text})", *factors, self.world
        )

    @cached_property
    def expert_world(self) -> Size:
        if self.encoder is None:
            return self.world
        ranks = self.dp * self.tp * self.pp * self.cp
        return derived(ranks, "{} decoder GPUs", "DP x TP x PP x CP", self.dp)

    @cached_property
    def edp(self) -> Size:
        factors = (self.expert_width, self.ep, self.pp)
        count, left = divmod(self.expert_world, factors[0] * factors[1] * factors[2])
        if left:
            raise AlreadyReported
        how = f"{self.expert_world} / ({' x '.join(map(format, factors))})"
        return derived(count, "expert DP {}", how, *factors, self.expert_world)

    @cached_property
    def batch_ranks(self) -> Size:
        """The ranks that split a batch. Each weight shard beyond TP reads its own data."""
        if self.dense_width <= self.tp:
            return self.dp
        ranks = self.dp * self.dense_width // self.tp
        return derived(ranks, "{} data ranks", "DP x weight shards / TP", self.dp, self.tp)

    @cached_property
    def microbatches(self) -> Size:
        batch = self.optional(GBS)
        if batch is None:
            if self.args.given("--step-batch-size-schedule"):
                raise UnknownSize("--step-batch-size-schedule changes the batch during the run")
            return Size(
                1,
                (Note("without --global-batch-size there is 1 microbatch"),),
                "{} microbatch",
                (GBS,),
            )
        micro, ranks = self.size(MBS), self.batch_ranks
        count, left = divmod(batch, micro * ranks)
        if not count or (left and not self["--decrease-batch-size-if-needed"]):
            raise AlreadyReported
        label = "{} microbatch" if count == 1 else "{} microbatches"
        return derived(count, label, f"{batch} / ({micro} x {ranks})", batch, micro, ranks)

    @cached_property
    def hybrid_flag(self) -> str | None:
        flags = ("--hybrid-layer-pattern", "--hybrid-override-pattern")
        return next((flag for flag in flags if self[flag] is not None), None)

    @cached_property
    def hybrid_segments(self) -> list[str] | None:
        """The stages of a hybrid pattern, in the releases where it sets the depth."""
        if self.release < 17 or self.hybrid_flag is None:
            return None
        return str(self[self.hybrid_flag]).partition("/")[0].split("|")

    @cached_property
    def layers(self) -> Size:
        stated = self.args.settings.keys() & {"--hybrid-layer-pattern", "--hybrid-override-pattern"}
        if stated and self.hybrid_flag and self.hybrid_segments:
            count = sum(map(len, self.hybrid_segments))
            note = Note(f"{count} layers in the pattern", self.args.settings[self.hybrid_flag].span)
            return Size(count, (note,), "{} layers", (self.hybrid_flag,))
        return self._either("--num-layers", "--encoder-num-layers", "{} layers")

    @cached_property
    def split_layers(self) -> Size:
        """The layers that the pipeline divides: the embedding and the loss may count too."""
        counted = [flag for flag in ACCOUNTING if self[flag]]
        if not counted:
            return self.layers
        parts = [flag.split("-")[4] for flag in counted]
        extras = [
            Size(
                1,
                (Note(f"the {part} counts as a layer", self.args.settings[flag].span),),
                "{}",
                (flag,),
            )
            for flag, part in zip(counted, parts, strict=True)
        ]
        how = " + ".join([format(self.layers), *parts])
        return derived(self.layers + len(extras), "{} layers", how, self.layers, *extras)

    @cached_property
    def stages(self) -> Size:
        """The pipeline stages that hold layers."""
        if self["--pipeline-model-parallel-split-rank"]:
            raise UnknownSize(
                "--pipeline-model-parallel-split-rank divides the stages between two models"
            )
        if self["--standalone-embedding-stage"] and self.pp > 1:
            return derived(
                self.pp - 1, "{} stages", f"{self.pp} less the embedding's stage", self.pp
            )
        return self.pp

    @cached_property
    def uneven(self) -> list[Size]:
        sizes = (self.optional(FIRST, "first stage {}"), self.optional(LAST, "last stage {}"))
        return [size for size in sizes if size is not None]

    @cached_property
    def layout(self) -> tuple[str, ...] | None:
        try:
            return None if self[LAYOUT] is None else pipeline_stages(self[LAYOUT])
        except PatternError:
            raise AlreadyReported from None

    @cached_property
    def chunks(self) -> Size | None:
        """Virtual stages on each pipeline rank. None where nothing asks for them."""
        for flag, parts in ((LAYOUT, self.layout), (self.hybrid_flag, self.hybrid_segments)):
            if flag and parts and len(parts) > 1:
                if len(parts) % self.pp:
                    raise AlreadyReported
                note = Note(f"{len(parts)} stages", self.args.settings[flag].span)
                stages = Size(len(parts), (note,), "{} stages", (flag,))
                count = len(parts) // self.pp
                return derived(count, "virtual stages {}", f"{stages} / {self.pp}", stages, self.pp)
        each = self.optional(LAYERS_PER_CHUNK)
        if each is None:
            return self.optional(CHUNKS)
        count, left = divmod(self.chunked_layers, self.stages * each)
        if left:
            raise AlreadyReported
        how = f"{self.chunked_layers} / ({self.stages} x {each})"
        return derived(count, "virtual stages {}", how, each, self.stages, self.chunked_layers)

    @cached_property
    def chunked_layers(self) -> Size:
        """What virtual stages divide: the decoder's layers, in a model that also has an encoder."""
        if self["--num-layers"] is None and self["--decoder-num-layers"]:
            return self.size("--decoder-num-layers", "{} decoder layers")
        return self.split_layers

    @cached_property
    def interleaved(self) -> bool:
        if self.release < 14 and (self.args.given(LAYERS_PER_CHUNK) or self.args.given(CHUNKS)):
            return True
        return self.chunks is not None and self.chunks > 1

    @cached_property
    def heads(self) -> Size:
        return self.size("--num-attention-heads", "{} attention heads")

    @cached_property
    def hidden(self) -> Size:
        return self.size("--hidden-size", "hidden size {}")

    @cached_property
    def query_groups(self) -> Size | None:
        grouped = self["--group-query-attention"]
        return self.optional("--num-query-groups", "{} query groups") if grouped else None

    @cached_property
    def ffn(self) -> Size:
        if stated := self.optional("--ffn-hidden-size", "FFN size {}"):
            return stated
        if self["--swiglu"]:
            how = f"8/3 x {self.hidden}, rounded down to a multiple of 64"
            return derived(self.hidden * 8 // 3 // 64 * 64, "FFN size {}", how, self.hidden)
        return derived(4 * self.hidden, "FFN size {}", f"4 x {self.hidden}", self.hidden)

    @cached_property
    def sequence(self) -> Size:
        return self._either("--seq-length", "--encoder-seq-length", "sequence length {}")

    @cached_property
    def experts(self) -> Size | None:
        return self.optional("--num-experts", "{} experts") or None

    @cached_property
    def sequence_parallel(self) -> bool:
        return bool(self["--sequence-parallel"]) and self.tp > 1

    @property
    def trains(self) -> bool:
        """Whether an optimizer is built and training steps run."""
        return self.launch.mode != "inference" and "--skip-train" not in self.args.settings

    @property
    def entry_name(self) -> str:
        return (self.launch.entry or "").rpartition("/")[2]


def stage_layers(m: Sizes) -> list[int] | None:
    """Return the layers on each pipeline rank, if they divide."""
    pp = int(m.pp)
    if pp > 4096:
        return None
    stated = [stage.count("t") for stage in m.layout] if m.layout else None
    if m.hybrid_segments and len(m.hybrid_segments) > 1:
        stated = list(map(len, m.hybrid_segments))
    if stated:
        return None if len(stated) % pp else [sum(stated[rank::pp]) for rank in range(pp)]
    first, last = ([] if m[flag] is None else [m[flag]] for flag in (FIRST, LAST))
    others, rest = pp - len(first + last), m.split_layers - sum(first + last)
    if others < 0 or rest < 0 or (rest % others if others else rest):
        return None
    counts = first + [rest // max(others, 1)] * others + last
    for end, flag in zip((0, -1), ACCOUNTING, strict=True):
        counts[end] -= bool(m[flag])
    return counts

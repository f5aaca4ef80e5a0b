"""The nearest changes that bring a launch's estimate under its card."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from math import log2
from typing import NamedTuple

from specgen.core import limits
from specgen.core.sizes import Unknown
from specgen.core.wording import plural
from specgen.frameworks.cards import Card, Fit, gib
from specgen.frameworks.megatron.arguments import CP, EP, ETP, MBS, PP, TP, Arguments
from specgen.frameworks.megatron.evaluate import failures
from specgen.frameworks.megatron.repair import divisors
from specgen.frameworks.megatron.rule_dsl import Check
from specgen.frameworks.megatron.sizes import SHORT_NAMES
from specgen.frameworks.memory.estimate import Estimate, estimate
from specgen.frameworks.memory.stages import model_parameters

_GROWTH = (2, 4, 8, 16, 32, 64)


class _Change(NamedTuple):
    words: tuple[str, ...] = ()
    flags: Mapping[str, object] = {}
    world: int | None = None

    @property
    def text(self) -> str:
        return " and ".join(filter(None, (", ".join(self.words[:-1]), *self.words[-1:])))

    def also(self, other: _Change) -> _Change:
        flags = {**self.flags, **other.flags}
        return _Change(self.words + other.words, flags, other.world or self.world)


_SHARD = _Change(("the distributed optimizer",), {"--use-distributed-optimizer": True})
_SELECTIVE = _Change(("selective recomputation",), {"--recompute-granularity": "selective"})
_FULL = _Change(
    ("full recomputation",),
    {
        "--recompute-granularity": "full",
        "--recompute-method": "uniform",
        "--recompute-num-layers": 1,
        "--recompute-activations": False,
    },
)


def fitting_changes(
    args: Arguments, now: Estimate, card: Card, vocabulary: int | None, checks: Sequence[Check]
) -> list[str]:
    """The nearest of each kind, in words. None breaks a rule that holds now."""
    search = _Search(args, now, card, vocabulary, checks)
    step = now.work.step
    shard = [] if now.work.storage.sharded else [_SHARD]
    recompute = [_SELECTIVE, _FULL] if step.sequence else []
    if step.recompute:
        recompute = [] if (step.recompute, step.recompute_layers) == ("uniform", 1) else [_FULL]
    smaller = [
        _Change((f"micro batch {size}",), {MBS: size})
        for size in reversed(divisors(step.micro_batch))
        if size < step.micro_batch
    ]
    found = [search.first(shard)]
    nodes = search.nodes()
    for options in (recompute, smaller, search.layouts(args.launch.world.size), nodes):
        alone = [] if shard and options is nodes else options  # further copies share nothing
        both = (each.also(option) for each in shard if not found[0] for option in options)
        found.append(search.first(alone) or search.first(both))
    if any(found):
        return list(filter(None, found))
    frugal = _Change()
    for change in (*shard, *recompute[-1:], *smaller[-1:]):
        if search.is_valid(frugal.also(change)):
            frugal = frugal.also(change)
    for size in (_Change(), *nodes):
        layouts = [_Change(), *search.layouts(size.world or args.launch.world.size)]
        if text := search.first(frugal.also(size).also(layout) for layout in layouts):
            return [text]
    return []


class _Search:
    def __init__(
        self,
        args: Arguments,
        now: Estimate,
        card: Card,
        vocabulary: int | None,
        checks: Sequence[Check],
    ) -> None:
        self.args, self.now, self.card, self.vocabulary = args, now, card, vocabulary
        failing = {each.check for each in failures(args, checks)}
        self.holding = [check for check in checks if check not in failing]

    def is_valid(self, change: _Change) -> bool:
        changed = self.args.changed(change.flags, change.world)
        return next(failures(changed, self.holding), None) is None

    def first(self, options: Iterable[_Change]) -> str | None:
        """The first that leaves room, or else the first that is tight."""
        tight = None
        for change in options:
            with suppress(Unknown):
                found = estimate(self.args.changed(change.flags, change.world), self.vocabulary)
                fit = self.card.fit(found.state, found.peak)
                if fit < (Fit.TIGHT if tight else Fit.OVER) and self.is_valid(change):
                    text = f"{change.text} ({gib(found.peak)} GiB"
                    if fit is Fit.UNDER:
                        return text + ")"
                    tight = text + ", tight)"
        return tight

    def nodes(self) -> list[_Change]:
        size, _, _, per_node = self.args.launch.world
        worlds = [size * factor for factor in _GROWTH] if size else []
        unit, noun = (per_node, "node") if per_node else (1, "GPU")
        return [_Change((plural(world // unit, noun),), {}, world) for world in worlds]

    def layouts(self, world: int | None) -> list[_Change]:
        """Other sizes on `world` GPUs, nearest first."""
        work, storage = self.now.work, self.now.work.storage
        each = storage.weight + storage.gradient + storage.master + storage.moments
        if not world or model_parameters(work) * each / world > self.card.size:
            return []
        grid = work.grid
        now = {TP: grid.tp, PP: grid.pp, CP: grid.cp, EP: grid.ep}
        ranked = sorted(self._grids(world), key=lambda grid: distance([*now.values()], grid))
        changes = []
        for sizes in islice(ranked, limits.MEMORY_CHANGES):
            flags = {flag: size for flag, size in zip(now, sizes, strict=True) if size != now[flag]}
            words = tuple(f"{SHORT_NAMES[flag]} {size}" for flag, size in flags.items())
            changes.append(_Change(words, flags))
        return [change for change in changes if change.flags]

    def _grids(self, world: int) -> Iterator[tuple[int, int, int, int]]:
        work = self.now.work
        experts, etp = work.model.experts, self.args.values.get(ETP)
        layers = sum(len(chunk.layers) for chunk in work.chunks)
        # Tensor parallelism across nodes is too slow to recommend.
        widest = max(self.args.launch.world.per_node or world, work.grid.tp)
        for tp in divisors(world):
            if tp > widest or work.model.attention.heads % tp:
                continue
            for pp in (size for size in divisors(world // tp) if size <= layers):
                ranks = world // pp // (etp or tp)
                eps = [ep for ep in divisors(ranks) if experts.total % ep == 0] if experts else [1]
                cps = divisors(world // tp // pp) if work.step.sequence else [work.grid.cp]
                yield from ((tp, pp, cp, ep) for cp in cps for ep in eps)


def distance(one: Sequence[int], other: Sequence[int]) -> tuple[float, int]:
    """The doublings and halvings between two layouts, then the number of sizes that differ."""
    steps = [abs(log2(a / b)) for a, b in zip(one, other, strict=True) if a != b]
    return round(sum(steps), 6), len(steps)

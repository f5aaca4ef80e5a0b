"""The nearest changes that bring a launch's estimate under its card."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from specgen.core import limits
from specgen.core.sizes import UnknownSize
from specgen.frameworks.cards import Card, Fit, gib
from specgen.frameworks.megatron.arguments import CP, EP, ETP, MBS, PP, TP, Arguments
from specgen.frameworks.megatron.evaluate import failures
from specgen.frameworks.megatron.rule_dsl import RuleCheck
from specgen.frameworks.megatron.search import (
    Adjustment,
    dense_grids,
    distance,
    divisors,
    passing_checks,
    with_sizes,
    with_world,
)
from specgen.frameworks.memory.estimate import Estimate, estimate
from specgen.frameworks.memory.stages import model_parameters

_GROWTH = (2, 4, 8, 16, 32, 64)


_SHARD = Adjustment({"--use-distributed-optimizer": True}, words=("the distributed optimizer",))
_SELECTIVE = Adjustment(
    {"--recompute-granularity": "selective"}, words=("selective recomputation",)
)
_FULL = Adjustment(
    {
        "--recompute-granularity": "full",
        "--recompute-method": "uniform",
        "--recompute-num-layers": 1,
        "--recompute-activations": False,
    },
    words=("full recomputation",),
)


def fitting_changes(
    args: Arguments, now: Estimate, card: Card, vocabulary: int | None, checks: Sequence[RuleCheck]
) -> list[str]:
    """Describe the nearest change of each kind that fits. None breaks a rule that holds now."""
    search = _MemorySearch(args, now, card, vocabulary, checks)
    step = now.work.step
    shard = [] if now.work.storage.sharded else [_SHARD]
    recompute = [_SELECTIVE, _FULL] if step.sequence else []
    if step.recompute:
        recompute = [] if (step.recompute, step.recompute_layers) == ("uniform", 1) else [_FULL]
    smaller = [
        with_sizes({MBS: size})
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
    smallest = Adjustment()
    for change in (*shard, *recompute[-1:], *smaller[-1:]):
        if search.is_valid(smallest.also(change)):
            smallest = smallest.also(change)
    for size in (Adjustment(), *nodes):
        layouts = [Adjustment(), *search.layouts(size.world or args.launch.world.size)]
        if text := search.first(smallest.also(size).also(layout) for layout in layouts):
            return [text]
    return []


class _MemorySearch:
    def __init__(
        self,
        args: Arguments,
        now: Estimate,
        card: Card,
        vocabulary: int | None,
        checks: Sequence[RuleCheck],
    ) -> None:
        self.args, self.now, self.card, self.vocabulary = args, now, card, vocabulary
        self.passing_checks = passing_checks(args, checks)

    def is_valid(self, change: Adjustment) -> bool:
        changed = change.apply(self.args)
        return next(failures(changed, self.passing_checks), None) is None

    def first(self, options: Iterable[Adjustment]) -> str | None:
        """Return the first that leaves room, or else the first that is tight."""
        tight = None
        for change in options:
            with suppress(UnknownSize):
                found = estimate(change.apply(self.args), self.vocabulary)
                fit = self.card.fit(found.state, found.peak)
                if fit < (Fit.TIGHT if tight else Fit.OVER) and self.is_valid(change):
                    text = f"{change.text} ({gib(found.peak)} GiB"
                    if fit is Fit.UNDER:
                        return text + ")"
                    tight = text + ", tight)"
        return tight

    def nodes(self) -> list[Adjustment]:
        size = self.args.launch.world.size
        return [with_world(self.args, size * factor) for factor in _GROWTH] if size else []

    def layouts(self, world: int | None) -> list[Adjustment]:
        """Return other sizes on `world` GPUs, nearest first."""
        work, storage = self.now.work, self.now.work.storage
        each = storage.weight + storage.gradient + storage.master + storage.moments
        if not world or model_parameters(work) * each / world > self.card.size:
            return []
        grid = work.grid
        now = {TP: grid.tp, PP: grid.pp, CP: grid.cp, EP: grid.ep}
        ranked = sorted(self._grids(world), key=lambda grid: distance([*now.values()], grid))
        changes = (
            {flag: size for flag, size in zip(now, sizes, strict=True) if size != now[flag]}
            for sizes in islice(ranked, limits.MEMORY_CHANGES)
        )
        return [with_sizes(sizes) for sizes in changes if sizes]

    def _grids(self, world: int) -> Iterator[tuple[int, int, int, int]]:
        work = self.now.work
        experts, etp = work.model.experts, self.args.values.get(ETP)
        layers = sum(len(chunk.layers) for chunk in work.chunks)
        # Tensor parallelism across nodes is too slow to recommend.
        widest = max(self.args.launch.world.per_node or world, work.grid.tp)
        for tp, pp, cp in dense_grids(world):
            if tp > widest or work.model.attention.heads % tp or pp > layers:
                continue
            if work.step.sequence or cp == 1:  # Without a sequence, CP changes no estimate.
                ranks = world // pp // (etp or tp)
                eps = [ep for ep in divisors(ranks) if experts.total % ep == 0] if experts else [1]
                yield from ((tp, pp, cp if work.step.sequence else work.grid.cp, ep) for ep in eps)

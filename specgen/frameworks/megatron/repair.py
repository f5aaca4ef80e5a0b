"""Searches for the nearest settings that pass every layout rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import combinations, islice, product
from math import lcm, log

from specgen.core import limits
from specgen.core.sizes import UnknownSize
from specgen.frameworks.cards import Fit
from specgen.frameworks.megatron.arguments import (
    CHUNKS,
    ETP,
    FIRST,
    GBS,
    LAST,
    LAYERS_PER_CHUNK,
    MBS,
    AlreadyReported,
    Arguments,
)
from specgen.frameworks.megatron.evaluate import RuleFailure, failures
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.rule_dsl import RuleCheck
from specgen.frameworks.megatron.search import (
    GRID,
    Adjustment,
    divisors,
    passing_checks,
    with_sizes,
    with_world,
)
from specgen.frameworks.megatron.sizes import WORLD, Sizes
from specgen.frameworks.megatron.source.findings import accepts_change

_TUNABLE = (*GRID, LAYERS_PER_CHUNK, CHUNKS, GBS, MBS, FIRST, LAST)


def repairs(
    args: Arguments,
    failure: RuleFailure,
    checks: Sequence[RuleCheck],
    fit: Callable[[Arguments], Fit] = lambda _: Fit.UNDER,
) -> list[Adjustment]:
    """Find the nearest repair for each setting in the failure, or else a pair of changes.

    A repair passes every layout rule, and breaks no other rule that held before, neither here nor
    in another job of the same config. One that Megatron's source refuses, or that cannot fit in
    memory, is left out. One whose estimate is over the card is offered only if all are.
    """
    present = list(failures(args, checks))
    before = {each.check for each in present}
    to_fix = [failure, *(f for f in present if f.is_error and f.check.family.layout)]
    # What fails now is tried first: most candidates fall at it.
    required = [*dict.fromkeys(f.check for f in to_fix), *(c for c in checks if c not in before)]
    world_can_help = all(WORLD in each.flags for each in to_fix)

    @cache
    def others() -> list[tuple[Arguments, list[RuleCheck]]]:
        """Return the other jobs of the config, each with the checks that pass in it."""
        each = (Arguments(launch, args.release, args.program) for launch in args.launch.others())
        return [(other, passing_checks(other, checks)) for other in each]

    def passes(worst: Fit, repair: Adjustment) -> bool:
        if repair.world is not None and not world_can_help:
            return False
        if next(failures(repair.apply(args), required), None):
            return False
        seen.add(level := fit(repair.apply(args)))
        if level > worst or any(_breaks(repair, args, *other) for other in others()):
            return False
        return next(trials, None) is not None and accepts_change(args, repair.apply(args))

    def nearest(worst: Fit) -> list[Adjustment]:
        test = partial(passes, worst)
        found = [next(filter(test, options), None) for options in _single_changes(args, failure)]
        pairs = filter(test, _pairs(args, failure))
        return [repair for repair in found if repair] or list(islice(pairs, 1))

    seen: set[Fit] = set()
    trials = iter(range(limits.SOURCE_REPAIRS))
    return nearest(Fit.TIGHT) or (nearest(Fit.OVER) if Fit.OVER in seen else [])


def _breaks(repair: Adjustment, args: Arguments, other: Arguments, held: list[RuleCheck]) -> bool:
    """Tell whether the repair breaks another job.

    A change reaches `other` where both read the same line, or would read the same new one.
    """
    same_block = args.launch.span == other.launch.span
    shared = {
        flag: value
        for flag, value in repair.flags.items()
        if args.settings.get(flag) == other.settings.get(flag)
        if same_block or flag in args.settings
    }
    return bool(shared) and any(each.is_error for each in failures(other.changed(shared), held))


def best_change(
    args: Arguments, failure: RuleFailure, checks: Sequence[RuleCheck]
) -> Adjustment | None:
    """Return the one change that fixes this failure and leaves the fewest others."""
    best, fewest = None, 0
    for options in _single_changes(args, failure):
        fixing = (
            r
            for r in options
            if r.world is None and next(failures(r.apply(args), [failure.check]), None) is None
        )
        for repair, _ in zip(fixing, range(4), strict=False):
            left = sum(1 for _ in failures(repair.apply(args), checks))
            if best is None or left < fewest:
                best, fewest = repair, left
    return best


def _single_changes(args: Arguments, failure: RuleFailure) -> Iterator[list[Adjustment]]:
    """Yield the candidate values of each setting, nearest first."""
    sizes, flags = Sizes(args), failure.flags
    for flag in flags:
        if flag in _TUNABLE and find_flag(flag, args.release):
            for values in _candidates(sizes, flag):
                yield [with_sizes({flag: value}) for value in values]
    if failure.check.family.id == "layers-pp":
        yield _stage_sizes(sizes)
    if WORLD in flags and args.launch.world.size:
        unit = step = args.launch.world.per_node or 1
        with suppress(UnknownSize, AlreadyReported):
            step = lcm(unit, max(sizes.grid[0], 1))
        worlds = _nearest_first(
            args.launch.world.size, range(step, unit * limits.SUGGESTED_SIZE // 2 + 1, step)
        )
        yield [with_world(args, world) for world in worlds]


def _candidates(sizes: Sizes, flag: str) -> list[list[int]]:
    try:
        now = int(sizes.etp) if flag == ETP else sizes[flag]
        if flag == GBS:
            step = sizes.size(MBS) * sizes.batch_ranks
            below = (now or step) // step
            around = (range(below, max(below - 128, 0), -1), range(below + 1, below + 129))
            return [[count * step for count in counts if count * step != now] for counts in around]
    except (UnknownSize, AlreadyReported):
        return []
    if now is None:
        return []
    world = sizes.launch.world.size
    values = divisors(world) if flag in GRID and world else range(1, 65)
    return [_nearest_first(max(now, 1), values)]


def _stage_sizes(sizes: Sizes) -> list[Adjustment]:
    """Propose smaller first and last stages, which also hold the embedding and the loss."""
    layers, others = int(sizes.layers), sizes.pp - 2
    even = -(-layers // sizes.pp)
    ends = [layers - middle * others for middle in (even, even - 1)]
    pairs = [with_sizes({FIRST: both // 2, LAST: both - both // 2}) for both in ends if both >= 2]
    return (
        [*pairs, with_sizes({FIRST: layers - even * (others + 1)})]
        if layers > even * (others + 1)
        else pairs
    )


def _pairs(args: Arguments, failure: RuleFailure) -> Iterator[Adjustment]:
    sizes = Sizes(args)
    if not set(GRID) & set(failure.flags):
        return
    options = {
        f: v[0][:6] for f in GRID if find_flag(f, args.release) and (v := _candidates(sizes, f))
    }
    ranked = [
        (i + j, with_sizes({one: first, other: second}))
        for one, other in combinations(options, 2)
        if one in failure.flags or other in failure.flags
        for (i, first), (j, second) in product(enumerate(options[one]), enumerate(options[other]))
    ]
    yield from (repair for _, repair in sorted(ranked, key=lambda pair: pair[0]))


def _nearest_first(now: int, values: Sequence[int]) -> list[int]:
    return sorted(
        (value for value in values if value != now),
        key=lambda value: (abs(log(value) - log(now)), value),
    )

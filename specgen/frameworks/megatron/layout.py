"""How a launch splits its ranks, layers and batch, and which other splits would fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.sizes import UnknownSize
from specgen.core.values import Setting
from specgen.frameworks.framework import Context, Role
from specgen.frameworks.megatron.arguments import CP, EP, ETP, PP, TP, AlreadyReported, Arguments
from specgen.frameworks.megatron.check import read_arguments
from specgen.frameworks.megatron.evaluate import checks_for, failures
from specgen.frameworks.megatron.search import GRID, dense_grids, divisors
from specgen.frameworks.megatron.sizes import Sizes, stage_layers
from specgen.frameworks.megatron.source.findings import accepts_change
from specgen.frameworks.megatron_launch import MegatronLaunch

Value = TypeVar("Value")


def _known(read: Callable[[], Value]) -> Value | None:
    with suppress(UnknownSize, AlreadyReported):
        return read()
    return None


def describe(launch: MegatronLaunch, release: int, role: str = "training") -> Role:
    return _describe(Sizes(Arguments(launch, release)), role)


def _describe(m: Sizes, role: str) -> Role:
    def number(name: str) -> int | None:
        return _known(lambda: int(getattr(m, name)))

    details = {
        "layers per stage": _known(lambda: _layers_per_stage(m)),
        "virtual stages": _known(
            lambda: f"{m.chunks:d} per rank" if m.chunks and m.chunks > 1 else None
        ),
        "experts": _known(lambda: _experts_per_rank(m)),
        "microbatches": _known(lambda: _microbatches(m)),
        "pipeline bubble": _known(lambda: _bubble(m)),
    }
    world, tp, pp, cp, ep, etp, dp, edp = map(
        number, ("world", "tp", "pp", "cp", "ep", "etp", "dp", "edp")
    )
    rows = tuple((name, text) for name, text in details.items() if text)
    return Role(role, world, tp, pp, cp, ep, etp, dp, edp, rows, m.launch)


def _layers_per_stage(m: Sizes) -> str | None:
    counts = stage_layers(m)
    if counts is None:
        return None
    if len(set(counts)) == 1:
        return str(counts[0])
    runs = [(count, len(list(run))) for count, run in groupby(counts)]
    return ", ".join(f"{count} (x{times})" if times > 1 else str(count) for count, times in runs)


def _experts_per_rank(m: Sizes) -> str | None:
    return f"{m.experts // m.ep} per rank" if m.experts and m.experts % m.ep == 0 else None


def _microbatches(m: Sizes) -> str | None:
    return f"{m.microbatches:d} per step" if m.args.given("--micro-batch-size") else None


def _bubble(m: Sizes) -> str | None:
    """Return the idle share of a step under the 1F1B schedule, if all stages take equally long."""
    if not m.args.given("--micro-batch-size"):
        return None
    idle = (m.pp - 1) / (m.chunks or 1)
    return f"{idle / (m.microbatches + idle):.1%}"


class Suggestions(NamedTuple):
    layouts: list[Role]
    complete: bool
    """False where the search stopped at its limit. It goes by rising TP, PP and CP."""


def fitting_layouts(launch: MegatronLaunch, context: Context) -> Suggestions:
    """Return each TP, PP, CP, EP and ETP that the layout rules and the source accept."""
    if not launch.world.size:
        raise SpecgenError(f"layouts need a world size: {launch.world.origin}")
    args = read_arguments(launch, context)
    tried = _tried(args, launch.world.size, context.project.settings.severities)
    searched = islice(tried, limits.LAYOUTS_SEARCHED)
    fitting = (each for each in searched if each and accepts_change(args, each))
    layouts = [
        _describe(Sizes(each), "training")._replace(megatron=_resized(each)) for each in fitting
    ]
    return Suggestions(layouts, complete=not list(islice(tried, 1)))


def _resized(args: Arguments) -> MegatronLaunch:
    """Return the launch with the sizes that the search has put into `args`."""
    sizes = {
        flag: Setting((str(args.values[flag]),), args.settings[flag].span)
        for flag in GRID
        if flag in args.values
    }
    others = {flag: each for flag, each in args.launch.args.items() if flag not in sizes}
    return args.launch._replace(args=others | sizes)


def _tried(
    args: Arguments, world: int, severities: Mapping[str, str]
) -> Iterator[Arguments | None]:
    """Yield the arguments of each candidate, or None where it does not fit."""
    checks = [check for check in checks_for(args, severities) if check.family.layout]
    moe = _known(lambda: Sizes(args).experts) or args.values.get(EP, 1) > 1
    folded = args.release > 9
    for tp, pp, cp in dense_grids(world):
        dense = args.changed({TP: tp, PP: pp, CP: cp, EP: 1} | ({ETP: tp} if folded else {}))
        if any(not {EP, ETP} & set(failure.flags) for failure in failures(dense, checks)):
            yield None
            continue
        for ep in divisors(world // pp) if moe else [1]:
            for etp in divisors(world // pp // ep) if moe and folded else [tp]:
                changed = dense.changed({EP: ep} | ({ETP: etp} if folded else {}))
                yield None if next(failures(changed, checks), None) else changed

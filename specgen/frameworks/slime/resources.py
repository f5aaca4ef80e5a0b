"""What a slime launch needs: its GPUs, the nodes of its engines, and their memory."""

from __future__ import annotations

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize
from specgen.frameworks.allocation import check_borders
from specgen.frameworks.checks import Violations
from specgen.frameworks.framework import Context
from specgen.frameworks.memory.floors import engine_floor
from specgen.frameworks.needs import Demand, Floor, gpus_of
from specgen.frameworks.slime.launch import SlimeRun

_NODE = "--num-gpus-per-node"
_SHARE = "--sglang-mem-fraction-static"


def demand(run: SlimeRun) -> Demand:
    """Count the GPUs. slime asks Ray for single GPUs, so none must share a node."""
    if not run.has_engines:
        return Demand(gpus_of(run.world))
    run.engine()  # Raises if something else sets up the engines.
    if not run.trains:
        return Demand(run.rollout_gpus())
    sizes = gpus_of(run.world), run.rollout_gpus()
    total = max(sizes) if run.config.given("--colocate") else sum(sizes)
    notes = tuple(dict.fromkeys(note for size in sizes for note in size.notes))
    # Older releases give a critic GPUs of its own.
    return Demand(Size(total, notes), None, run.config.get("--advantage-estimator").text != "ppo")


def check_placement(run: SlimeRun) -> Violations:
    config = run.config
    if not run.has_engines:
        return
    node = config.optional_size(_NODE) or Size(8, (Note(f"{_NODE} is not set, and defaults to 8"),))
    before = gpus_of(run.world) if run.trains and not config.given("--colocate") else None
    yield from check_borders(run.engine(), run.rollout_gpus(), node, before)


def rollout_floor(run: SlimeRun, context: Context) -> Floor:
    config = run.config
    if config.unread:
        raise UnknownSize(config.unread)
    if config.is_set(flag := "--custom-config-path"):
        raise UnknownSize(f"{flag} may change any setting")
    shape = context.models.find(run.model, True, run.script)
    options = (
        flag
        for flag in config.starting("--sglang-")
        if flag != _SHARE and not flag.endswith(("p-size", "-parallel-size"))
    )
    model = config.get("--hf-checkpoint").text
    return engine_floor(config, shape, model, run.engine(), _SHARE, options)

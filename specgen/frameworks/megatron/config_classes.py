"""Checks another framework's settings against Megatron Core's config classes, from their source."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Note, Unchecked
from specgen.core.values import Setting
from specgen.core.wording import listing
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.arguments import CP, EP, PP, TP
from specgen.frameworks.megatron.installed import core_source
from specgen.frameworks.megatron_launch import ConfigFields, MegatronLaunch
from specgen.frameworks.source import SOURCE_ASSERTION, refusal_findings
from specgen.python.outcome import Outcome

_GRID = {
    "tensor_model_parallel_size": TP,
    "pipeline_model_parallel_size": PP,
    "context_parallel_size": CP,
    "expert_model_parallel_size": EP,
}


def check_configs(launch: MegatronLaunch, context: Context) -> Iterator[Finding]:
    """Report what the classes refuse, whatever the framework makes of the other fields."""
    configs = [each for each in launch.configs if any(f.span.path for f in each.fields.values())]
    if configs and core_source(context) is None:
        names = dict.fromkeys(name for each in configs for name in each.fields)
        reason = f"Megatron's own checks of {listing(names, 3)} need --megatron-source"
        yield Unchecked(SOURCE_ASSERTION.id, launch.span.path, reason)
        return
    for config in configs:
        yield from _findings(launch, config, context)


def _findings(launch: MegatronLaunch, config: ConfigFields, context: Context) -> Iterator[Finding]:
    source = core_source(context)
    assert source is not None
    fields = _sizes(launch, config) | dict(config.fields)
    given = {name: each.words[0] for name, each in fields.items()}
    refusals, gap = source.answer(
        "classes", (config.name, given), lambda reader: reader.config_class(config.name, given)
    )
    source.note_files()
    outcome = Outcome.from_json([[source.shown(path), *rest] for path, *rest in refusals], gap)

    def stated(name: str) -> list[Note]:
        if not (each := fields.get(name)) or not each.span.path:
            return []
        return [Note(f"{each.spelling or name}: {given[name]}"[:80], each.span)]

    label = config.label or launch.label
    who = f"Megatron, for {label}," if label else "Megatron"
    yield from refusal_findings(outcome, who, launch.span, stated, (), ())


def _sizes(launch: MegatronLaunch, config: ConfigFields) -> dict[str, Setting]:
    """Return the launch's sizes as fields. A config with its own label may have another grid."""
    flags = {"num_moe_experts": "--num-experts"} | ({} if config.label else _GRID)
    sizes = {name: launch.args[flag] for name, flag in flags.items() if flag in launch.args}
    return {
        name: each._replace(words=("null",)) if each.words == ("0",) else each
        for name, each in sizes.items()
        if len(each.words) == 1 and not each.unknown
    }

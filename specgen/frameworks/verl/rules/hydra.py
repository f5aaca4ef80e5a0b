"""Overrides that Hydra, or the dataclass built from them, refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.core.registry import define
from specgen.core.wording import nearest, suggestion
from specgen.frameworks.config.overrides import Override
from specgen.frameworks.config.rules import OVERRIDE, Keys, check_options
from specgen.frameworks.verl.config import section_engine
from specgen.frameworks.verl.defaults import ACTOR, MEGATRON_FIELDS, SECTIONS
from specgen.frameworks.verl.launch import VerlRun

ENGINE_FIELD = define(
    "verl-engine-field",
    "error",
    """A key under `megatron` is not a field of verl's engine config.

With `+` Hydra adds it, and the job fails later, when the engine's dataclass is built:

    +actor_rollout_ref.actor.megatron.expert_tensor_paralel_size=1

Correct the name. Megatron's own options go under `override_transformer_config`. A name that
resembles no field is a warning, as another verl release may have it.""",
    subject="verl",
)

_MEGATRON_KEY = re.compile(r"(?:actor_rollout_ref\.(?:actor|ref)|critic)\.megatron\.(\w+)")
_KNOWN = (*SECTIONS, "automodel")


def check(run: VerlRun) -> Iterator[Finding]:
    yield from check_options(run.line, run.span, only_hydra=run.only_hydra)
    if run.composed and run.composed.errors:
        yield from list(_selection(run)) or run.composed.errors
        return
    if reason := _keys_unknown(run):
        yield Unchecked(OVERRIDE.id, run.span.path, reason)
    if run.config.unread or run.plugged_in or (run.older and run.all_keys is None):
        return
    yield from _selection(run)
    known = {**(run.all_keys or run.config.defaults), **run.added}
    keys = Keys(known, "verl's config", complete=run.all_keys is not None)
    for override in run.overrides:
        if override.key == run.group or "/" in override.key or override.key.startswith("hydra."):
            continue
        own = section_engine(override.key) in (None, run.selected)
        if own and (run.selected in _KNOWN or run.is_fork):
            yield from _field(run, override) or keys.check(override, _hint(override))
        keys.apply(override)


def _hint(override: Override) -> str | None:
    """Say what to do about two keys that people expect, and that verl's config lacks."""
    if override.key == ACTOR + "model_engine":
        return f"select the engine with the top-level model_engine={override.value.text}"
    return "add it with +" if override.key.endswith(".moe_tensor_parallel_size") else None


def _keys_unknown(run: VerlRun) -> str:
    """Return why some keys cannot be looked up."""
    if run.plugged_in:
        return "a search path or an @ override brings in config that specgen does not read"
    if run.all_keys is None and run.composed and run.composed.unread:
        return f"whether a key exists is unknown: {run.composed.unread}"
    if run.config.unread:
        return f"whether a key exists is unknown: {run.config.unread}"
    if run.all_keys is None:
        return "verl's composed config is not at hand, so a misspelled key may go unnoticed"
    return ""


def _selection(run: VerlRun) -> Iterator[Diagnostic]:
    engines = _KNOWN if run.supervised else run.own_engines or tuple(SECTIONS)
    chosen = [override for override in run.line.overrides if override.key == run.group]
    is_group = not run.supervised and (run.own_engines or run.all_keys is None)
    for override in chosen if is_group else ():
        if override.prefix.startswith("+"):
            message = f"verl selects a {run.group} already, so Hydra refuses to add one"
            yield OVERRIDE.at(override.span, message, hint=f"remove the {override.prefix}")
    if chosen and run.selected and run.selected not in engines:
        message = f"verl has no {run.group} named {run.selected!r}"
        names = ["fsdp" if run.supervised and name == "dp" else name for name in engines]
        hint = "FSDP is named dp" if "fsdp" in run.selected else suggestion(run.selected, names)
        yield OVERRIDE.at(chosen[-1].value.span or run.span, message, hint=hint)
        return
    if run.selected not in _KNOWN:
        return
    added = tuple(o.key for o in run.line.overrides if o.prefix.startswith("+"))
    foreign = [
        override
        for override in run.line.overrides
        if not override.prefix and not override.key.startswith(added)
        if section_engine(override.key) not in (None, run.selected)
    ]
    if foreign:
        first, engine = foreign[0], section_engine(foreign[0].key)
        message = (
            f"{first.key} does not exist, because model_engine is {run.selected}, not {engine}"
        )
        hint = (
            "remove the other engine's keys"
            if run.selected != "dp"
            else f"add model_engine={engine}"
        )
        if run.selected == "dp" and run.config.is_set(ACTOR + "strategy"):
            hint += "; actor.strategy does not select the engine"
        yield OVERRIDE.at(first.span, message, hint=hint)


def _field(run: VerlRun, override: Override) -> list[Diagnostic]:
    supervised = run.supervised and run.engine == "megatron"
    found = (
        re.match(r"engine\.(\w+)", override.key)
        if supervised
        else _MEGATRON_KEY.match(override.key)
    )
    if not found or found[1] in MEGATRON_FIELDS or override.prefix == "~":
        return []
    if run.all_keys is not None and (found[0] in run.all_keys or not override.prefix):
        return []
    meant = nearest(found[1], MEGATRON_FIELDS, 0.85)
    active = any(override.key.startswith(role.section) for role in run.roles()[0])
    fails = meant and (active or not override.prefix)
    return [
        ENGINE_FIELD.at(
            override.span,
            f"verl's Megatron engine has no field {found[1]}",
            hint=f"did you mean {meant!r}?" if meant else None,
            severity="error" if fails else "warning",
        )
    ]

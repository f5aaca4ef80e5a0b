"""A verl role that trains with Megatron, as the MegatronLaunch that Megatron's rules check."""

from __future__ import annotations

import re

from specgen.core.sizes import Unknown
from specgen.core.values import Setting
from specgen.frameworks.megatron.launch import MegatronLaunch
from specgen.frameworks.megatron.shape import megatron_arguments
from specgen.frameworks.verl.launch import Run, Trainer

_TRANSFORMER = "override_transformer_config."
_SIZES = {
    "tensor_model_parallel_size": "--tensor-model-parallel-size",
    "pipeline_model_parallel_size": "--pipeline-model-parallel-size",
    "context_parallel_size": "--context-parallel-size",
    "expert_model_parallel_size": "--expert-model-parallel-size",
    "expert_tensor_parallel_size": "--expert-tensor-parallel-size",
    "virtual_pipeline_model_parallel_size": "--num-virtual-stages-per-pipeline-rank",
}
_GRID = [flag for name, flag in _SIZES.items() if not name.startswith("virtual")]
_OVERRIDDEN_SIZES = {
    "num_layers": "--num-layers",
    "num_layers_in_first_pipeline_stage": "--decoder-first-pipeline-num-layers",
    "num_layers_in_last_pipeline_stage": "--decoder-last-pipeline-num-layers",
}
_PLACES_LAYERS = re.compile("--decoder-(?:first|last)-|--account-for-")
_SWITCHES = ("account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split")


def role_launch(run: Run, role: Trainer) -> MegatronLaunch:
    shape = run.shape(role.model + "path")
    args = megatron_arguments(shape)
    keys = {flag: role.section + name for name, flag in _SIZES.items()}
    keys |= {flag: _overridden(run, role, name) for name, flag in _OVERRIDDEN_SIZES.items()}
    for flag, key in keys.items():
        value = run.config.get(key)
        # An unset ETP follows TP, so a default that is a number has to be passed on.
        stated = value.span or (flag == "--expert-tensor-parallel-size" and value.text.isdigit())
        if stated and (value.unknown or value.text.lower() != "null"):
            args[flag] = run.setting(key, least=0 if "-layers" in flag else 1)
    switches = {"--" + name.replace("_", "-"): _overridden(run, role, name) for name in _SWITCHES}
    switches["--sequence-parallel"] = role.section + "sequence_parallel"
    for flag, key in switches.items():
        value = run.config.get(key)
        if value.span if value.unknown else run.config.on(key):
            args[flag] = Setting((), value.span or run.span, value.unknown, value.key)
    layout = run.config.get(_overridden(run, role, "pipeline_model_parallel_layout"))
    if layout.span and (layout.unknown or layout.text.lower() != "null"):
        unknown = layout.unknown or ("it is written as a list" if "[" in layout.text else "")
        setting = Setting((layout.text,), layout.span or run.span, unknown, layout.key)
        args["--pipeline-model-parallel-layout"] = setting
    if unread := run.config.unread:
        # Only what verl passes on is uncertain. Any option that places layers leaves them unknown.
        unknown_setting = Setting((), run.span, unread)
        args = args | {"--num-layers": unknown_setting}
        args |= {flag: unknown_setting for flag in _GRID if not run.config.get(keys[flag]).span}
        if run.config.get(switches["--sequence-parallel"]).unknown:
            args.setdefault("--sequence-parallel", unknown_setting)
    _drop_unused(run, role, args)
    return MegatronLaunch(
        span=run.span,
        world=run.world(),
        args=args,
        env={},
        label=f"the {role.name}",
        open_env="verl sets its workers' environment",
        layout_only=shape.missing or "the model's config.json does not state it",
    )


def _overridden(run: Run, role: Trainer, name: str) -> str:
    """The reference takes the actor's whole override_transformer_config."""
    key = role.section + _TRANSFORMER + name
    if role.name == "reference" and not run.config.is_set(key):
        return run.main().section + _TRANSFORMER + name
    return key


def _drop_unused(run: Run, role: Trainer, args: dict[str, Setting]) -> None:
    """Leave out what verl turns off itself, or what one of its own rules reports."""
    virtual = _SIZES["virtual_pipeline_model_parallel_size"]
    if "--pipeline-model-parallel-layout" in args:
        # A layout string fixes the number of virtual stages, and Megatron's flags take only one.
        args.pop(virtual, None)
        # Another way to place layers is no conflict while it may be unset.
        for flag in [name for name in args if _PLACES_LAYERS.match(name) and args[name].unknown]:
            del args[flag]
    try:
        if run.axis(role, "tp") == 1:
            args.pop("--sequence-parallel", None)
        if virtual in args and (args[virtual].words == ("1",) or run.axis(role, "pp") == 1):
            del args[virtual]
    except Unknown:
        return

"""Follows verl's own `validate_config`, and the start of its workers, with a whole config."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from specgen.core.diagnostics import Diagnostic, Finding, Note
from specgen.core.sizes import UnknownSize
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.config.config import Config
from specgen.frameworks.config.nodes import DICT_CONFIG, config_node, is_node
from specgen.frameworks.config.rules import OVERRIDE
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.source import refusal_findings
from specgen.frameworks.verl import checkout
from specgen.frameworks.verl.config import section_engine
from specgen.frameworks.verl.launch import VerlRun
from specgen.python import state
from specgen.python.files import Files
from specgen.python.objects import attribute, call
from specgen.python.outcome import Refusal
from specgen.python.reader import Reader
from specgen.python.stand_ins import OPAQUE, UNCHANGED
from specgen.python.stand_ins.dataclasses import fields_of
from specgen.python.values import UNKNOWN, Builtin, Class, Object, Partial, Site

_CONFIG, _TRAINER = "verl.utils.config", "verl.trainer.ppo.ray_trainer"
_WORKERS = "verl/workers/engine_workers.py"
_OLD_WORKERS = "verl/workers/fsdp_workers.py"
"""While a checkout has these too, a launch may not start the engines."""
_ENGINES = {
    "dp": ("fsdp", "FSDPEngine"),
    "megatron": ("megatron", "MegatronEngine"),
    "veomni": ("veomni", "VeOmniEngine"),
}


class _NoSuchField(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def check_source(
    run: VerlRun, context: Context, coverage: Coverage, earlier: Sequence[Finding]
) -> Iterator[Finding]:
    refused = {f.span for f in earlier if isinstance(f, Diagnostic) and f.rule == OVERRIDE.id}
    overrides = [each for each in run.overrides if each.span not in refused]
    foreign = any(section_engine(each.key) not in (None, run.selected) for each in overrides)
    if run.config.unread or run.plugged_in or foreign or any("/" in o.key for o in overrides):
        return  # The config is not the flattened one. `hydra-override` says so.
    tree = Config({}, "", {**(run.all_keys or {}), **run.added})
    for override in overrides:
        tree.apply(override)

    def stated(name: str) -> list[Note]:
        own = {each.key: each.value for each in overrides if f".{each.key}".endswith(f".{name}")}
        return [Note(f"{run.config.short(key)}={v.text[:60]}", v.span) for key, v in own.items()]

    reader = _reader(context)
    unknown = {each.key.rpartition(".")[2] for each in overrides if each.value.unknown}
    stages = [] if run.supervised else [_validate]
    has_choice = run.older and reader.files.exists(checkout.in_source(context, _OLD_WORKERS))
    if not has_choice and reader.files.exists(checkout.in_source(context, _WORKERS)):
        stages.append(partial(_start_workers, checkout.in_source(context, _WORKERS)))
    for stage in stages:
        coverage.claim(Aspect.START_UP)
        outcome = reader.follow(partial(_refusal, stage, reader, run, tree))
        if isinstance(outcome.value, Refusal):
            outcome = outcome._replace(refusals=[outcome.value])
        yield from refusal_findings(outcome, "verl", run.span, stated, unknown, earlier)
        if outcome.refusals:
            return


def _refusal(
    stage: Callable[..., None], reader: Reader, run: VerlRun, tree: Config, python: state.Run
) -> Refusal | None:
    try:
        stage(reader, run, config_node(tree), python)
    except _NoSuchField as error:
        return error.refusal
    return None


@per_context
def _reader(context: Context) -> Reader:
    def instantiate(python: state.Run, node: Any, *_: Any, **__: Any) -> Any:
        return _instantiated(reader, python, node, python.site)

    # verl's own base class guards its fields with a __setattr__, which the reader does not follow.
    known = {
        "omegaconf.MISSING": "???",
        "BaseConfig": Class("BaseConfig", (), {"get": DICT_CONFIG.attrs["get"]}),
        # It loads the model's files, which takes long to follow and decides nothing.
        "HFModelConfig": Builtin(lambda python, **fields: Object(None, Partial(fields))),
        # They ask the machine, or patch other packages.
        **dict.fromkeys(("get_device_name", "get_torch_device", "set_random_seed"), OPAQUE),
        **dict.fromkeys(("is_cuda_available", "is_npu_available"), UNKNOWN),
        "torch.compile": UNCHANGED,
        "omega_conf_to_dataclass": Builtin(instantiate),
    }
    root = checkout.source_root(context) or "."
    reader = Reader(Files(context.project.root, search=[root]), known)
    return reader


def _validate(reader: Reader, run: VerlRun, config: Any, python: state.Run) -> None:
    reference = _truth(lambda: run.has_reference() and (UNKNOWN if run.uses_lora() else True))
    roles = {"use_reference_policy": reference, "use_critic": _truth(lambda: bool(run.critic()))}
    module = reader.files.module_path(_CONFIG)
    if module and "def validate_config(" in reader.files.text(module):
        reader.call(python, _CONFIG, "validate_config", config=config, **roles)
    else:  # Up to verl 0.5 it was a method of the trainer.
        trainer = reader.find(python, _TRAINER, "RayPPOTrainer")
        instance = Object(None, Partial(config=config, **roles))
        call(python, attribute(python, trainer, "_validate_config"), [instance], {})


def _start_workers(path: str, reader: Reader, run: VerlRun, config: Any, python: state.Run) -> None:
    """Build the rollout's config and the training engine, as each worker does."""
    text = reader.files.text(path)

    def built(node: Any, name: str) -> Any:
        """Build a config. An error points at the line where a worker builds it."""
        found = re.search(rf"omega_conf_to_dataclass\(self\.config\.{name}\)", text)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        site = Site(path, "", ast.Pass(lineno=line, col_offset=0), ())
        return _instantiated(reader, python, attribute(python, node, name), site)

    if run.supervised:
        engine = built(config, "engine")
    else:
        roles = attribute(python, config, "actor_rollout_ref")
        built(roles, "rollout")
        engine = attribute(python, built(roles, "actor"), "engine")
    if run.engine in _ENGINES and type(engine) is Object:
        engine.attrs |= dict.fromkeys(re.findall(r"engine_config\.(\w+) = ", text), UNKNOWN)
        folder, name = _ENGINES[run.engine]
        others = dict.fromkeys(("model_config", "optimizer_config", "checkpoint_config"), UNKNOWN)
        module = f"verl.workers.engine.{folder}.transformer_impl"
        reader.call(python, module, name, engine_config=engine, **others)


def _truth(read: Callable[[], Any]) -> Any:
    with suppress(UnknownSize):
        return read()
    return UNKNOWN


def _instantiated(reader: Reader, python: state.Run, node: Any, site: Site | None) -> Any:
    """Build the dataclass that `_target_` names, as Hydra does. Other mappings become dicts."""
    if not is_node(node) or id(node.attrs) in python.lost:
        return node if type(node) is not Object else python.unknown()
    fields = {
        name: _instantiated(reader, python, value, site) for name, value in node.attrs.items()
    }
    if "_target_" not in fields:
        return fields
    target = fields.pop("_target_")
    if type(target) is not str or not target.startswith("verl."):
        return python.unknown()
    module, _, name = target.rpartition(".")
    made = reader.find(python, module, name)
    declared = fields_of(python, made)
    if type(declared) is tuple and site and not (python.uncertain or python.catching):
        for extra in sorted(fields.keys() - {each.name for each in declared}):
            message = f"{name} has no field {extra}"
            raise _NoSuchField(Refusal(site.path, site.node.lineno, message, [extra], [], True))
    return call(python, made, [], fields)

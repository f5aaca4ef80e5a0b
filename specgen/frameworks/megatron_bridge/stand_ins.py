"""What takes the place of Megatron Core's config classes and of Hugging Face's models.

Many checkouts have no Megatron-LM, and no recipe's model can be fetched. So these are always
used, and a recipe reads the same on every machine.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from specgen.python.objects import call, invoke
from specgen.python.stand_ins import OPAQUE, giving, parsers, torch
from specgen.python.stand_ins.dataclasses import dataclass
from specgen.python.state import Run
from specgen.python.values import NOTHING, UNKNOWN, Builtin, Class, Function, GaveUp, Object

FINALIZED = "the model is finalized"
"""Among a run's externals: a function to call when Megatron Core would check the model."""
_SET_BY_PROVIDERS = "calculate_per_token_loss"
"""The `finalize` of some models' own providers switches it on."""


def _finalized(run: Run, model: Any = None) -> None:
    call(run, run.externals.get(FINALIZED, NOTHING), [], {})
    if type(model) is Object:
        run.write(model.attrs, _SET_BY_PROVIDERS, UNKNOWN)


def _core_classes(run: Run) -> dict[str, Class]:
    table = yaml.load(Path(__file__).with_name("core.yaml").read_bytes(), yaml.CSafeLoader)
    classes: dict[str, Class] = {}
    root = Class("config", (), {"__post_init__": NOTHING})
    for name, row in table.items():
        defaults = row.get("defaults", {})
        check = Builtin(_finalized) if name == "TransformerConfig" else NOTHING
        cls = Class(name, [root], {**defaults, "__post_init__": check})
        cls.open, cls.annotations = True, dict.fromkeys(defaults, lambda run: UNKNOWN)
        cls.lacks = {"finalize", *row.get("lacks", ())}
        dataclass(run, cls)
        classes |= {f"megatron.{module}.{name}": cls for module in row["from"]}
    return classes


def _provider(run: Run, name: Any) -> Object:
    """Return a model's config of which only the name and Megatron Core's defaults are known."""
    base = run.modules.member(run, "megatron.bridge.models.transformer_config", "TransformerConfig")
    if type(base) is not Class:
        raise GaveUp("Megatron-Bridge has no TransformerConfig")
    model = Object(base)
    model.attrs["dist_train"] = Object(None, {"use_dist_train": False})
    model.attrs["to_text_provider"] = giving(model)
    run.write(model.attrs, "hf_model_id", name)
    return model


def _bridge(run: Run, name: Any = UNKNOWN, /, *args: Any, **keywords: Any) -> Object:
    make = Builtin(lambda run, /, *args, **keywords: _provider(run, name))
    return Object(None, dict.fromkeys(("to_megatron_provider", "get_model_config"), make))


def _precision(run: Run, function: Function, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Find a precision recipe, which a decorator lists under the name of its function."""
    if len(args) == 1 and type(args[0]) is str:
        found = function.outer.module.final(run, args[0].replace("-", "_"))
        if type(found) is Function:
            return call(run, found, [], {})
    return invoke(run, function, args, keywords)


def _copy_precision(run: Run, function: Function, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Copy all precision fields, not only those that the config has, so that all stay known."""
    if [type(each) for each in args] != [Object, Object] or id(args[0].attrs) in run.lost:
        return invoke(run, function, args, keywords)
    for name, value in args[0].attrs.items():
        run.write(args[1].attrs, name, value)
    return args[1]


HOOKS: dict[str, Any] = {
    "get_mixed_precision_config": _precision,
    "update_config_with_precision_overrides": _copy_precision,
}


def known_names(run: Run) -> dict[str, Any]:
    """Return what the reader takes in place of reading."""
    bridges = dict.fromkeys(("from_hf_pretrained", "from_hf_config"), Builtin(_bridge))
    world = Builtin(
        lambda run: call(run, run.externals["torch.distributed.get_world_size"], [], {})
    )
    return {
        **torch.NAMES,
        **parsers.NAMES,
        **_core_classes(run),
        "AutoBridge": Class("AutoBridge", (), bridges),
        "get_world_size_safe": world,
        "get_rank_safe": giving(0),
        **dict.fromkeys(("print_rank_0", "warn_rank_0"), NOTHING),
        **dict.fromkeys(("str_to_callable", "str_to_dtype"), OPAQUE),
        "validate_declarative_mapping": NOTHING,  # It only looks at types, and at every depth.
        "file_exists": giving(True),
    }

"""Follows how NeMo-RL sets up its algorithm and its workers. Importing this loads the reader."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from specgen.frameworks.config.nodes import scalar
from specgen.python.files import Files, parse
from specgen.python.objects import call
from specgen.python.outcome import Outcome
from specgen.python.reader import Reader, Stop
from specgen.python.stand_ins import OPAQUE, UNCHANGED, giving, pydantic, skipped, torch
from specgen.python.stand_ins.dataclasses import dataclass
from specgen.python.state import Run
from specgen.python.values import (
    NOTHING,
    SOMETHING,
    UNKNOWN,
    Builtin,
    Class,
    Function,
    GaveUp,
    Object,
)


def _mesh(run: Run, /, *args: Any, **sizes: Any) -> Any:
    axes = {name: sizes.get(f"{name}_size", UNKNOWN) for name in ("dp", "dp_cp", "tp", "cp")}
    return {name: _instance(size=giving(size)) for name, size in axes.items()}, UNKNOWN


def _instance(**attrs: Any) -> Object:
    cls = Class("stand-in", (), {})
    cls.open = True
    return Object(cls, attrs)


def _stop(*args: Any) -> None:
    raise Stop


_AUTOMODEL = "nemo_automodel.components.distributed."
_KNOWN = {
    **torch.NAMES,
    **pydantic.NAMES,
    "typing.NamedTuple": Class("NamedTuple", (), {"__init_subclass__": Builtin(dataclass)}),
    **dict.fromkeys(("ray.remote", "wrap_with_nvtx_name"), UNCHANGED),
    _AUTOMODEL + "mesh_utils.create_device_mesh": Builtin(_mesh),
    _AUTOMODEL + "config.FSDP2Config": Builtin(lambda run, **options: _instance(**options)),
    **dict.fromkeys(("log_gpu_memory_diagnostics", "bind_to_gpu_numa", "set_seed"), NOTHING),
    **dict.fromkeys(("apply_transformer_engine_patch", "handle_model_import"), NOTHING),
    **dict.fromkeys(("Logger", "CheckpointManager", "RayVirtualCluster", "Timer"), OPAQUE),
    **dict.fromkeys(("get_class", "_resolve_target", "import_class_from_path"), giving(OPAQUE)),
    **dict.fromkeys(("get_ray_cluster_topology", "get_tokenizer"), OPAQUE),
}
_WORKERS = (
    *("Policy", "TQPolicy", "Value", "VllmGeneration", "SGLangGeneration", "MegatronGeneration"),
    *("TrtllmGeneration", "DynamoGeneration"),
)
_VALIDATES = re.compile(
    r"""config = load_config\(args\.config\)
config = parse_hydra_overrides\(config, overrides\)
config = OmegaConf\.to_container\(config, resolve=True\)
config = (\w+)\(\*\*config\)"""
)
_CHANGES_NOTHING = re.compile(r"print\(|\(?args, overrides\)? = parse_args\(").match


class SetUp:
    def __init__(self, files: Files) -> None:
        self._reader = Reader(files, _KNOWN, trusting=True)

    def validated(self, script: str) -> Any:
        """Return the line where an entry script validates its config, and what it accepts there."""

        def start(run: Run) -> Any:
            statements = parse(script, "")
            mains = [s for s in statements if type(s) is ast.FunctionDef and s.name == "main"]
            uses = list(islice(_uses_of_config(mains[-1].body), 4)) if mains else []
            if not (found := _VALIDATES.fullmatch("\n".join(map(ast.unparse, uses)))):
                return None
            for each in statements:
                if type(each) is ast.ImportFrom and found[1] in map(ast.unparse, each.names):
                    master = self._reader.find(run, each.module or "", found[1])
                    if type(master) is Class and not master.opaque:
                        return uses[-1].lineno, pydantic.accepted(run, master)
            return None

        return self._follow(start, None, {}).value

    def algorithm(self, name: str, texts: Mapping[str, str | None]) -> Outcome:
        """Follow an algorithm's `setup`, without the workers that it starts."""

        def start(run: Run) -> None:
            module = f"nemo_rl.algorithms.{name}"
            setup = self._reader.find(run, module, "setup")
            master, config = self._reader.find(run, module, "MasterConfig"), _config(run, texts)
            if type(setup) is not Function:
                raise GaveUp(f"{module}.setup is not a plain function")
            if type(master) is Class and pydantic.NAMES["pydantic.BaseModel"] in master.mro:
                config = call(run, master, [], config)
            others = [UNKNOWN for each in setup.names[1:] if each not in setup.defaults]
            call(run, setup, [config, *others], {})

        return self._follow(start, None, dict.fromkeys(_WORKERS, skipped(lambda _: UNKNOWN)))

    def policy(self, texts: Mapping[str, str | None], world: int | None) -> Outcome:
        """Follow the policy, and its worker up to where that loads the model's weights."""

        def worker(run: Run, builder: Any, args: list[Any], keywords: dict[str, Any]) -> None:
            if type(args[0]) is not str:
                raise GaveUp("the class of its worker is not known")
            module, _, name = args[0].rpartition(".")
            call(run, self._reader.find(run, module, name), args[1:], keywords)
            raise Stop

        def start(run: Run) -> None:
            given = {"config": _config(run, texts), "tokenizer": UNKNOWN, "processor": UNKNOWN}
            module, cluster = "nemo_rl.models.policy.lm_policy", _cluster(world)
            self._reader.call(run, module, "Policy", cluster=cluster, **given)

        return self._follow(start, world, {"RayWorkerBuilder": worker})

    def generation(self, texts: Mapping[str, str | None], world: int | None) -> Outcome:
        def start(run: Run) -> None:
            module, config = "nemo_rl.models.generation.vllm.vllm_generation", _config(run, texts)
            self._reader.call(run, module, "VllmGeneration", _cluster(world), config)

        return self._follow(start, world, {"RayWorkerBuilder": _stop})

    def _follow(self, start: Callable[[Run], Any], world: int | None, hooks: Any) -> Outcome:
        machine = torch.machine({}, open_env=True, world=world)
        return self._reader.follow(start, hooks=hooks, externals=machine)


def _uses_of_config(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that may change the config or its overrides, in order."""
    for each in body:
        if type(each) is ast.With or (type(each) is ast.If and _names(each.test) == {"overrides"}):
            yield from _uses_of_config([*each.body, *getattr(each, "orelse", ())])
        elif _names(each) & {"config", "overrides"} and not _CHANGES_NOTHING(ast.unparse(each)):
            yield each


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if type(each) is ast.Name}


def _cluster(world: int | None) -> Object:
    return _instance(world_size=giving(world or SOMETHING))


def _config(run: Run, texts: Mapping[str, str | None]) -> dict[str, Any]:
    """Return nested mappings. Nearly every call is handed them, and none of another package
    changes them, so they stay known."""
    mappings: dict[str, dict[str, Any]] = {"": {}}

    def mapping(key: str) -> dict[str, Any]:
        if key not in mappings:
            above, _, name = key.rpartition(".")
            mappings[key] = mapping(above)[name] = {}
        return mappings[key]

    for key, text in texts.items():
        above, _, name = key.rpartition(".")
        if text == "{}":
            mapping(key)
        elif key not in mappings:
            mapping(above)[name] = scalar(text or None)
    run.pinned |= {id(each): each for each in mappings.values()}
    return mappings[""]

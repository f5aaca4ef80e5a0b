"""A verl role that trains with Megatron, as the MegatronLaunch that Megatron's rules check."""

from __future__ import annotations

import re

from specgen.core.values import Setting
from specgen.frameworks.megatron import translate
from specgen.frameworks.megatron.arguments import CHUNKS
from specgen.frameworks.megatron_launch import ConfigFields, MegatronLaunch
from specgen.frameworks.verl.launch import Trainer, VerlRun

_TRANSFORMER = "override_transformer_config."
_RESHAPES = re.compile(
    r"(?:hidden_size|experts|heads|query_groups|channels|_rank|layer_freq|_dim|latent_size"
    r"|intermediate_size|gated_linear_unit|output_weights|vocab_size)$"
)


def role_launch(run: VerlRun, role: Trainer) -> MegatronLaunch:
    config = run.config
    keys = {flag: _overridden(run, role, name) for name, flag in translate.PLACEMENT.items()}
    keys[CHUNKS] = run.grid(role) + "virtual_pipeline_model_parallel_size"
    if config.unread:
        # Only what verl passes on is uncertain. Any option that places layers leaves them unknown.
        keys = {flag: key for flag, key in keys.items() if config.get(key).span}
    keys |= {flag: run.grid(role) + name for name, flag in translate.GRID.items()}
    keys[translate.SEQUENCE_PARALLEL] = role.section + "sequence_parallel"
    keys[translate.DISTRIBUTED_OPTIMIZER] = role.section + "use_distributed_optimizer"
    args = translate.translated(config, keys, run.span)
    if config.unread:
        args["--num-layers"] = Setting((), run.span, config.unread)
    gradients = role.section + "override_ddp_config.grad_reduce_in_fp32"
    if run.older or (config.is_set(gradients) and config.get(gradients).text.lower() != "true"):
        args["--grad-reduce-in-bf16"] = Setting((), run.span)
    shape = run.shape(role.model + "path")
    launch = translate.role_launch(run.span, run.world, shape, args, _savings(run, role))
    return launch._replace(label=f"the {role.name}", configs=_configs(run, role))


def _configs(run: VerlRun, role: Trainer) -> tuple[ConfigFields, ...]:
    if role.name == "reference" or run.config.unread or run.plugged_in:
        return ()
    prefixes = {
        "TransformerConfig": role.section + _TRANSFORMER,
        "OptimizerConfig": role.prefix + "optim.override_optimizer_config.",
        "DistributedDataParallelConfig": role.section + "override_ddp_config.",
    }
    return tuple(
        ConfigFields(name, translate.passed_on(run.config, at)) for name, at in prefixes.items()
    )


def _overridden(run: VerlRun, role: Trainer, name: str) -> str:
    """Return the key that overrides a field of Megatron's config.

    The reference takes the actor's whole override_transformer_config.
    """
    key = role.section + _TRANSFORMER + name
    if role.name == "reference" and not run.config.is_set(key):
        return run.main().section + _TRANSFORMER + name
    return key


def _savings(run: VerlRun, role: Trainer) -> list[str]:
    config, optimizer = run.config, role.prefix + "optim."
    if role.name == "reference":
        return ["a forward-only role"]
    if config.unread or run.added or run.plugged_in or run.is_fork:
        return ["the settings in another config file"]
    keys = config.starting(role.prefix, role.model)
    chosen = (optimizer + "optimizer", optimizer + "override_optimizer_config.optimizer")
    others = {
        "the critic's missing output layer": role.name == "critic",
        "another optimizer": any(
            config.get(k).text.lower() not in ("null", "adam") for k in chosen
        ),
        "another precision": config.get(role.section + "dtype").text not in ("null", "bfloat16"),
        "sizes that are overridden": any(_TRANSFORMER in k and _RESHAPES.search(k) for k in keys),
        "a value that is set as a whole": any(
            key.endswith("_config") and config.get(key).unknown for key in keys
        ),
        translate.NO_TRAINING: run.has_no_steps(),
    }
    return translate.savings(config, keys, others)

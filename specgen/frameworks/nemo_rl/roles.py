"""How each role of a NeMo-RL launch splits its ranks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.values import Setting
from specgen.core.wording import plural
from specgen.frameworks.checks import if_known
from specgen.frameworks.framework import Role
from specgen.frameworks.megatron import translate
from specgen.frameworks.megatron.arguments import FIRST, LAST
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.megatron_launch import ConfigFields, MegatronLaunch
from specgen.frameworks.nemo_rl.launch import GENERATION, NemoRun

_METHODS = ("grpo", "ppo", "sft", "dpo", "distillation")
_COPIED = (
    *("moe_router_dtype", "moe_router_load_balancing_type", "moe_token_dispatcher_type"),
    *("moe_enable_deepep", "moe_shared_expert_overlap", "moe_grouped_gemm", "transformer_impl"),
    *("inference_moe_token_dispatcher_type", "bias_activation_fusion", "apply_rope_fusion"),
)
"""The keys of `megatron_cfg` that NeMo-RL copies into the model's config."""
_OPTIMIZER = ("optimizer", "use_precision_aware_optimizer", "optimizer_cpu_offload")


def megatron_launch(run: NemoRun, role: str) -> MegatronLaunch:
    config, own = run.config, f"{role}.megatron_cfg."
    # NeMo-RL passes on two of the fields that place layers. The others are model_overrides.
    keys = {
        flag: own + ("" if flag in (FIRST, LAST) else "model_overrides.") + name
        for name, flag in translate.PLACEMENT.items()
    }
    keys |= {flag: own + name for name, flag in translate.GRID.items()}
    keys[translate.SEQUENCE_PARALLEL] = own + "sequence_parallel"
    keys[translate.DISTRIBUTED_OPTIMIZER] = own + "optimizer.use_distributed_optimizer"
    keys[translate.PRECISION_AWARE] = own + "optimizer.use_precision_aware_optimizer"
    args = translate.translated(config, keys, run.span)
    gradients = config.get(own + "distributed_data_parallel_config.grad_reduce_in_fp32")
    if gradients.text.lower() != "true":
        args["--grad-reduce-in-bf16"] = Setting((), run.span)
    others = {
        "a forward-only role": role == "teacher",
        "another head": role == "value" or config.has("rm"),
        "another optimizer": config.get(own + "optimizer.optimizer").text != "adam",
        "model_overrides": bool(config.under(own + "model_overrides")),
        translate.NO_TRAINING: any(config.get(f"{n}.max_num_steps").text == "0" for n in _METHODS),
    }
    untranslated = (key for key in config.starting(own) if key != keys[translate.PRECISION_AWARE])
    saved = translate.savings(config, untranslated, others)
    launch = translate.role_launch(run.span, run.world, run.shape(role), args, saved)
    label = "" if role == "policy" else f"the {role}"
    return launch._replace(label=label, configs=tuple(_configs(run, role)))


def _configs(run: NemoRun, role: str) -> Iterator[ConfigFields]:
    config, own = run.config, f"{role}.megatron_cfg."
    fields = translate.passed_on(config, own, _COPIED)
    yield ConfigFields("TransformerConfig", fields)
    if role != "teacher":
        yield ConfigFields(
            "OptimizerConfig", translate.passed_on(config, own + "optimizer.", _OPTIMIZER)
        )
    if role == "policy" and config.get(GENERATION + "backend").text == "megatron":
        section = GENERATION + "mcore_generation_config."
        kept = {name: each for name, each in fields.items() if not config.is_set(section + name)}
        fields = kept | translate.passed_on(config, section, _COPIED)
        # With another implementation than in training, generation surely has a model of its own.
        if config.get(section + "transformer_impl").text == "inference_optimized":
            yield ConfigFields("TransformerConfig", fields, "the generation model")


def axis(run: NemoRun, section: str, name: str) -> Size:
    """Read a size that DTensor's and the engines' sections name alike, such as `tensor`."""
    return run.config.optional_size(f"{section}.{name}_parallel_size") or Size(1)


def data_parallel(run: NemoRun, role: str) -> Size | None:
    """Return DP, or None where the grid does not fit, which another rule reports."""
    if run.backend(role) == "megatron":
        section, names = f"{role}.megatron_cfg", ["tensor_model", "pipeline_model", "context"]
    else:
        section, names = f"{role}.dtensor_cfg", ["tensor", "context"]
    gpus, grid = run.gpus(), product(*(axis(run, section, name) for name in names))
    return None if gpus % grid else Size(gpus // grid, (*gpus.notes, *grid.notes))


def generation_gpus(run: NemoRun) -> Size:
    return run.pools.generation or run.gpus()


def all_roles(run: NemoRun, release: int) -> list[Role]:
    roles = [_trainer(run, role, release) for role in run.trainers()]
    return [*roles, _generation(run)] if run.generates else roles


def _trainer(run: NemoRun, role: str, release: int) -> Role:
    try:
        backend = run.backend(role)
    except UnknownSize:
        backend = "unknown"
    if backend == "megatron":
        mode = "inference" if role == "teacher" else "pretraining"
        layout = describe(megatron_launch(run, role)._replace(mode=mode), release, role)
    elif backend == "dtensor":
        size = partial(axis, run, f"{role}.dtensor_cfg")
        tp, cp, ep = (if_known(partial(size, name)) for name in ("tensor", "context", "expert"))
        dp = if_known(partial(data_parallel, run, role))
        edp = dp if ep == 1 else None
        layout = Role(role, run.world.size, tp, 1, cp, ep, tp, dp, edp, (("engine", "DTensor"),))
    else:
        return Role(role, run.world.size, None, None, None, None)
    batch = if_known(partial(run.config.size, f"{role}.train_global_batch_size"))
    if role == "teacher" or not batch or not layout.dp:
        return layout
    row = "train batch", f"{plural(batch, 'sample')}, {batch / layout.dp:.10g} per rank"
    return layout._replace(details=(*layout.details, row))


def _generation(run: NemoRun) -> Role:
    engine, world = (
        run.config.get(GENERATION + "backend").text,
        if_known(partial(generation_gpus, run)),
    )
    rows = [("engine", engine)]
    section = f"{GENERATION}{engine}_cfg"
    if not run.config.has(section + ".tensor_parallel_size"):
        return Role("generation", world, None, None, None, None, details=tuple(rows))
    names = ("tensor", "pipeline", "expert")
    tp, pp, ep = (if_known(partial(axis, run, section, name)) for name in names)
    if world and tp and pp:
        where = "a pool of its own" if run.pools.generation else "the training GPUs"
        each = f"{world // (tp * pp)} of {plural(tp * pp, 'GPU')} each, on {where}"
        rows.append(("replicas", each))
    return Role("generation", world, tp, pp, 1, ep, tp if ep == 1 else 1, 1, 1, tuple(rows))

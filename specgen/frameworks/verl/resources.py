"""What a verl launch needs: its GPUs, the memory of its roles, and the checkpoint to resume."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from specgen.core.diagnostics import Finding, Unchecked
from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.wording import listing
from specgen.frameworks.allocation import ENGINE_PLACEMENT, check_borders
from specgen.frameworks.checkpoints import CHECKPOINT, fsdp_shards, tracked_step
from specgen.frameworks.checks import Violations, attempt
from specgen.frameworks.framework import Launch
from specgen.frameworks.inputs import input_at
from specgen.frameworks.megatron.translate import NO_TRAINING, savings
from specgen.frameworks.memory.floors import engine_floor, fsdp_floor, without_output_layer
from specgen.frameworks.needs import Demand, Floor, Floors
from specgen.frameworks.verl.launch import Server, Trainer, VerlRun
from specgen.shell.bash.words import after, chars, known


def demand(run: VerlRun) -> Demand:
    _, servers, uncertain = run.roles()
    pools = dict.fromkeys(run.own_pool(role) or "trainer." for role in servers)
    sizes = [run.world_size(), *(run.gpus(pool, least=0) for pool in pools if pool != "trainer.")]
    gpus = Size(sum(sizes), tuple(note for size in sizes for note in size.notes))
    return Demand(gpus, run.world.per_node, not uncertain and run.kind != "recipe")


def check_placement(run: VerlRun) -> Iterator[Finding]:
    for role in run.roles()[1] if run.kind == "ppo" else ():
        yield from attempt(ENGINE_PLACEMENT, run.span, _borders(run, role))


def _borders(run: VerlRun, role: Server) -> Violations:
    """Check replicas that are smaller than a node and share the training GPUs."""
    if not run.own_pool(role) and (replica := run.replica(role)) > 1:
        node = run.config.size("trainer.n_gpus_per_node")
        if replica < node:
            yield from check_borders(replica, run.world_size(), node)


def floors(run: VerlRun) -> Floors:
    trainers, servers, _ = run.roles()
    # The reference's weights stay on the CPU between its forward passes.
    sharded = [role for role in trainers if run.engine == "dp" and role.name != "reference"]
    found: Floors = {role.name: partial(_fsdp, run, role) for role in sharded}
    return found | {role.name: partial(_engine, run, role) for role in servers}


def _require_own_code(run: VerlRun) -> None:
    if run.kind == "recipe" or run.is_fork:
        raise UnknownSize("a recipe or a fork may have workers of its own")
    if run.added or run.plugged_in:
        raise UnknownSize("the bound leaves out the settings in another config file")
    if any("override_config.quant" in key for key in run.config.values):
        raise UnknownSize("the model's weights may be quantised")
    if run.config.unread:
        raise UnknownSize(run.config.unread)


def _engine(run: VerlRun, role: Server) -> Floor:
    config, prefix = run.config, role.prefix
    _require_own_code(run)
    if (name := config.text(prefix + "name")) not in ("vllm", "sglang"):
        raise UnknownSize("specgen knows only how vLLM and SGLang hold their weights")
    shape = run.shape(role.model_path)
    if role.name == "reward model":
        shape = without_output_layer(shape)
    sizes = [config.size(f"{prefix}{axis}_model_parallel_size") for axis in ("tensor", "pipeline")]
    ranks = product(sizes[0], *(size for size in sizes[1:] if size > 1))
    if shape.has_experts or config.on(prefix + "disaggregation.enabled"):
        ranks = run.replica(role)
    options = config.starting(f"{prefix}engine_kwargs.{name}", prefix + "quantization")
    options += (key for key in config.values if key.endswith(("qat.enable", "external_lib")))
    if any(config.may_be_on(key) for key in options if key.endswith(("enable", "_lib", name))):
        raise UnknownSize("quantisation or the project's own code may change the weights")
    # With vLLM up to 0.6, older releases took the share from what the weights left free.
    share = None if run.older else prefix + "gpu_memory_utilization"
    return engine_floor(config, shape, config.get(role.model_path).text, ranks, share, options)


def _fsdp(run: VerlRun, role: Trainer) -> Floor:
    """Return an FSDP role's bound. Its two offloads save nothing: a step loads everything back."""
    config = run.config
    _require_own_code(run)
    keys = config.starting(role.prefix, role.model)

    defaults = (role.section + "model_dtype", role.prefix + "optim.optimizer")

    def stated(name: str) -> set[str]:
        named = (key for key in (*keys, *defaults) if key.rpartition(".")[2] == name)
        return {config.known(key).text.lower() for key in named} - {"null"}

    others = {
        "FSDP's own offload": any(map(config.may_be_on, _ending(keys, "offload_policy"))),
        "another strategy": not stated("strategy") <= {"fsdp", "fsdp2"},
        "a value that is set as a whole": any(
            config.get(key).unknown for key in _ending(keys, "_config", ".fsdp", "optim")
        ),
        NO_TRAINING: run.has_no_steps(),
    }
    loaded_back = _ending(keys, "param_offload", "optimizer_offload")
    saved = savings(config, (key for key in keys if key not in loaded_back), others)
    if unmodelled := [each for each in saved if each != "LoRA"]:
        raise UnknownSize(f"the bound leaves out {listing(unmodelled, 3)}")
    named = (stated("optimizer") | stated("optimizer_impl")) - {"adam", "adamw", "torch.optim"}
    trained = "lora" if saved else min(named, default="adam")
    shape, ranks = run.shape(role.model + "path"), run.world_size()
    if role.name == "critic":
        shape = without_output_layer(shape)
    for key in _ending(keys, ".fsdp_size"):
        ranks = min(ranks, size) if (size := config.size(key, least=-1)) > 0 else ranks
    width = 4 if stated("model_dtype") <= {"fp32", "float32"} else 2
    return fsdp_floor(shape, config.get(role.model + "path").text, ranks, width, trained)


def _ending(keys: list[str], *endings: str) -> list[str]:
    return [key for key in keys if key.endswith(endings)]


def check_resume(launch: Launch, run: VerlRun) -> Iterator[Finding]:
    """Check the FSDP checkpoint that verl would resume from, if it is on this machine."""
    config = run.config
    mode = config.get("trainer.resume_mode")
    if run.engine != "dp" or run.kind == "recipe" or mode.unknown or mode.text == "disable":
        return
    by_path = mode.text == "resume_path" or (
        run.supervised and config.has("trainer.resume_from_path")
    )
    value = config.get("trainer.resume_from_path" if by_path else "trainer.default_local_dir")
    text = known(value.text, value.span or run.span)
    if value.unknown:  # Only the word itself tells a path under $HOME from an unknown one.
        words = reversed(launch.command.words)
        own = (word for word in words if chars(word).lstrip("+").startswith(value.key + "="))
        text = next((after(word, chars(word).index("=") + 1) for word in own), ())
    if not (resume := input_at(launch, text)) or not os.path.isdir(resume.path):
        return
    with suppress(OSError):
        step = "" if by_path else f"global_step_{tracked_step(resume.path)}"
        if not by_path and step == "global_step_":
            return  # The run has yet to save.
        active = [role.name for role in run.roles()[0] if role.name != "reference"]
        for role in [""] if run.supervised else active:
            folder = os.path.join(resume.path, step, role)
            if not os.path.isdir(folder):
                absent = os.path.normpath(os.path.join(step, role))
                message = f"the checkpoint {resume.written} has no folder {absent}"
                yield CHECKPOINT.at(resume.span, message)
                return
            if (world := run.world).size is None:
                yield Unchecked(CHECKPOINT.id, run.span.path, world.origin)
                return
            for message, hint in fsdp_shards(folder, world.size):
                shown = os.path.normpath(os.path.join(resume.written, step, role))
                notes = run.world_size().notes
                yield CHECKPOINT.at(
                    resume.span, f"the checkpoint {shown} {message}", *notes, hint=hint
                )
                return

"""What a NeMo-RL launch needs: its GPUs, and the memory of vLLM and of a DTensor policy."""

from __future__ import annotations

from functools import partial

from specgen.core.sizes import UnknownSize, product
from specgen.core.wording import listing
from specgen.frameworks.megatron.translate import NO_TRAINING, savings
from specgen.frameworks.memory.floors import engine_floor, fsdp_floor
from specgen.frameworks.needs import Demand, Floor, Floors
from specgen.frameworks.nemo_rl.launch import GENERATION, NODES, PER_NODE, NemoRun
from specgen.frameworks.nemo_rl.roles import axis

_DTENSOR, _VLLM = "policy.dtensor_cfg.", GENERATION + "vllm_cfg"


def demand(run: NemoRun) -> Demand:
    """Count the GPUs of the cluster, which all roles share."""
    nodes, per_node = run.config.size(NODES), run.config.size(PER_NODE)
    return Demand(product(nodes, per_node), per_node)


def floors(run: NemoRun) -> Floors:
    found: Floors = {}
    if run.config.has(_DTENSOR + "enabled") and run.config.may_be_on(_DTENSOR + "enabled"):
        found["policy"] = partial(_policy, run)
    return found | ({"generation": partial(_generation, run)} if run.generates else {})


def _generation(run: NemoRun) -> Floor:
    config = run.config
    if config.text(GENERATION + "backend") != "vllm":
        raise UnknownSize("specgen knows only how NeMo-RL's vLLM holds its weights")
    if config.text(_VLLM + ".precision") not in ("bfloat16", "float16", "float32"):
        raise UnknownSize("the engine's weights may be quantised")
    ranks = product(*(axis(run, _VLLM, name) for name in ("tensor", "pipeline")))
    if (experts := axis(run, _VLLM, "expert")) > 1:  # It spans several replicas.
        ranks = max(ranks, product(experts, axis(run, _VLLM, "pipeline")))
    options = config.starting(GENERATION + "vllm_kwargs", GENERATION + "quant_cfg")
    options += config.starting("policy.hf_config_overrides.quant")
    model, share = config.get("policy.model_name").text, _VLLM + ".gpu_memory_utilization"
    return engine_floor(config, run.shape("policy"), model, ranks, share, options)


def _policy(run: NemoRun) -> Floor:
    config = run.config
    others = {
        "another backend": run.backend("policy") != "dtensor",
        "another head": config.has("rm"),
        "quantisation": any("quantization_config" in key for key in config.starting("policy.")),
        NO_TRAINING: any(
            key.endswith(".max_num_steps") and config.get(key).text == "0" for key in config.values
        ),
    }
    keys = (key for key in config.starting(_DTENSOR) if not key.endswith("state_dict_adapter"))
    lora = config.may_be_on(_DTENSOR + "lora_cfg.enabled")
    if saved := [each for each in savings(config, keys, others) if each != "LoRA" or not lora]:
        raise UnknownSize(f"the bound leaves out {listing(saved, 3)}")
    optimizer = config.text("policy.optimizer.name") or "its optimizer"
    adam = optimizer in ("torch.optim.AdamW", "torch.optim.Adam")
    # The first worker always loads float32. Automodel may keep a model in 16 bits.
    width = 2 if config.may_be_on(_DTENSOR + "_v2") or not config.has(_DTENSOR + "_v2") else 4
    trained = "lora" if lora else "adam" if adam else optimizer.rpartition(".")[2]
    model = config.get("policy.model_name").text
    return fsdp_floor(run.shape("policy"), model, run.gpus(), width, trained)

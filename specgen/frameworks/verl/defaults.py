"""The defaults of verl 0.10 for the keys that rules read. `${key}` follows another key."""

from __future__ import annotations

from typing import NamedTuple

ACTOR = "actor_rollout_ref.actor."
REF = "actor_rollout_ref.ref."
ROLLOUT = "actor_rollout_ref.rollout."
MODEL = "actor_rollout_ref.model."
REWARD = "reward.reward_model."
TEACHERS = "distillation.teacher_models."


class VerlEntry(NamedTuple):
    kind: str
    """`ppo`, `one-step-off`, `fully-async`, `recipe`, `generation`, `sft` or `sft-ray`."""
    config: str


ENTRIES = {
    "verl.trainer.main_ppo": VerlEntry("ppo", "ppo_trainer"),
    "verl.experimental.one_step_off_policy.main_ppo": VerlEntry(
        "one-step-off", "one_step_off_ppo_trainer"
    ),
    "verl.experimental.fully_async_policy.fully_async_main": VerlEntry(
        "fully-async", "fully_async_ppo_trainer"
    ),
    "verl.trainer.main_generation_server": VerlEntry("generation", "ppo_trainer"),
    "verl.trainer.sft_trainer": VerlEntry("sft", "sft_trainer_engine"),
    "verl.trainer.sft_trainer_ray": VerlEntry("sft-ray", "sft_trainer_engine"),
}

_OWN_POOL = {
    "rollout.nnodes": "1",
    "rollout.n_gpus_per_node": "8",
    "algorithm.rollout_correction.bypass_mode": "true",
}
_MEGATRON = {"model_engine": "megatron"}
CONFIGS: dict[str, dict[str, str]] = {
    "ppo_trainer": {},
    "ppo_megatron_trainer": _MEGATRON,
    "one_step_off_ppo_trainer": _OWN_POOL,
    "one_step_off_ppo_megatron_trainer": _OWN_POOL | _MEGATRON,
    "fully_async_ppo_trainer": _OWN_POOL | {"data.gen_batch_size": "1"},
    "fully_async_ppo_megatron_trainer": _OWN_POOL | _MEGATRON | {"data.gen_batch_size": "1"},
    "sft_trainer_engine": {},
}

# Each engine's section under the actor and the reference, and under the critic.
SECTIONS = {
    "dp": ("fsdp_config", "fsdp"),
    "megatron": ("megatron", "megatron"),
    "veomni": ("veomni", "veomni"),
    "torchtitan": ("torchtitan", "torchtitan"),
}
_SIZES = {
    "dp": {"fsdp_size": "-1", "ulysses_sequence_parallel_size": "1"},
    "megatron": {
        "tensor_model_parallel_size": "1",
        "pipeline_model_parallel_size": "1",
        "virtual_pipeline_model_parallel_size": "null",
        "context_parallel_size": "1",
        "expert_model_parallel_size": "1",
        "expert_tensor_parallel_size": "null",
        "sequence_parallel": "true",
        "use_distributed_optimizer": "true",
        "dynamic_context_parallel": "false",
        "max_seqlen_per_dp_cp_rank": "null",
    },
    "veomni": {"fsdp_size": "-1", "ulysses_parallel_size": "1", "expert_parallel_size": "1"},
    "torchtitan": {
        f"{axis}_parallel_size": "1" for axis in ("tensor", "pipeline", "context", "expert")
    },
    "automodel": {f"{axis}_size": "1" for axis in ("tp", "pp", "cp", "ep")},
}
MEGATRON_FIELDS = frozenset(_SIZES["megatron"]) | {
    "_target_",
    "dist_checkpointing_path",
    "dist_checkpointing_prefix",
    "dist_ckpt_optim_fully_reshardable",
    "distrib_optim_fully_reshardable_mem_efficient",
    "dtype",
    "entropy_from_logits_chunk_size",
    "entropy_from_logits_with_chunking",
    "forward_only",
    "full_determinism",
    "grad_offload",
    "infer_max_token_len_per_gpu",
    "infer_micro_batch_size_per_gpu",
    "max_token_len_per_gpu",
    "micro_batch_size_per_gpu",
    "optimizer_offload",
    "override_ddp_config",
    "override_mcore_model_config",
    "override_transformer_config",
    "pad_bshd_to_minibatch_max",
    "pad_to_length",
    "pad_to_length_bucket",
    "param_offload",
    "qat",
    "router_replay",
    "seed",
    "strategy",
    "use_dist_checkpointing",
    "use_dynamic_bsz",
    "use_fused_kernels",
    "use_mbridge",
    "use_megatron_fsdp",
    "use_remove_padding",
    "vanilla_mbridge",
}

INFERENCE = {
    "tensor_model_parallel_size": "2",
    "data_parallel_size": "1",
    "expert_parallel_size": "1",
    "max_model_len": "null",
}
# The YAML lacks these for some roles, and their dataclass supplies them.
IMPLIED = {
    "pipeline_model_parallel_size": "1",
    "moe_tensor_parallel_size": "1",
    "disaggregation.prefill_replicas": "1",
    "disaggregation.decode_replicas": "1",
}


def _under(prefix: str, values: dict[str, str]) -> dict[str, str]:
    return {prefix + key: value for key, value in values.items()}


def _follows(key: str) -> str:
    return "${" + key + "}"


_LOG_PROB = {
    "log_prob_use_dynamic_bsz": _follows(ACTOR + "use_dynamic_bsz"),
    "log_prob_max_token_len_per_gpu": _follows(ACTOR + "ppo_max_token_len_per_gpu"),
    "log_prob_micro_batch_size_per_gpu": "null",
}
_REINFORCEMENT = {
    "algorithm.adv_estimator": "gae",
    "algorithm.use_kl_in_reward": "false",
    "data.train_batch_size": "1024",
    "data.max_prompt_length": "512",
    "data.max_response_length": "512",
    "trainer.nnodes": "1",
    "trainer.n_gpus_per_node": "8",
    "trainer.use_v1": "true",
    "trainer.v1.trainer_mode": "sync",
    "trainer.v1.separate_async.parameter_sync_step": "4",
    "actor_rollout_ref.hybrid_engine": "true",
    MODEL + "use_remove_padding": "true",
    ACTOR + "ppo_mini_batch_size": "256",
    ACTOR + "ppo_micro_batch_size_per_gpu": "null",
    ACTOR + "ppo_max_token_len_per_gpu": "16384",
    ACTOR + "use_dynamic_bsz": "false",
    ACTOR + "use_kl_loss": "false",
    **_under(REF, _LOG_PROB),
    **_under(ROLLOUT, _LOG_PROB | INFERENCE),
    ROLLOUT + "pipeline_model_parallel_size": "1",
    ROLLOUT + "mode": "async",
    ROLLOUT + "n": "1",
    ROLLOUT + "gpu_memory_utilization": "0.5",
    "trainer.project_name": "verl_examples",
    "trainer.experiment_name": "gsm8k",
    "trainer.default_local_dir": "checkpoints/${trainer.project_name}/${trainer.experiment_name}",
    ROLLOUT + "nnodes": "0",
    ROLLOUT + "n_gpus_per_node": _follows("trainer.n_gpus_per_node"),
    ROLLOUT + "checkpoint_engine.backend": "naive",
    "critic.ppo_mini_batch_size": _follows(ACTOR + "ppo_mini_batch_size"),
    "critic.ppo_micro_batch_size_per_gpu": _follows("critic.ppo_micro_batch_size"),
    "critic.ppo_max_token_len_per_gpu": "32768",
    "critic.use_dynamic_bsz": _follows(ACTOR + "use_dynamic_bsz"),
    **_under(REWARD, {"enable": "false", "nnodes": "0", "n_gpus_per_node": "8"}),
    **_under(REWARD + "rollout.", INFERENCE),
    **_under("distillation.", {"enabled": "false", "nnodes": "0", "n_gpus_per_node": "8"}),
    **_under(TEACHERS + "teacher_model.inference.", INFERENCE),
    TEACHERS + "teacher_model.inference.name": _follows(ROLLOUT + "name"),
}
_SUPERVISED = {
    "data.train_batch_size": "256",
    "data.micro_batch_size_per_gpu": "4",
    "data.max_token_len_per_gpu": "8192",
    "data.use_dynamic_bsz": "true",
    "data.max_length": "1024",
    "model.use_remove_padding": "true",
    "trainer.nnodes": "1",
    "trainer.n_gpus_per_node": "1",
}


def default_values(supervised: bool, engine: str) -> dict[str, str]:
    sizes = _SIZES.get(engine, {})
    if supervised:
        return _SUPERVISED | _under("engine.", sizes)
    if engine not in SECTIONS:
        return dict(_REINFORCEMENT)
    section, critic = SECTIONS[engine]
    actor = f"{ACTOR}{section}."
    inherited = {key: _follows(actor + key) for key in sizes if key != "sequence_parallel"}
    values = _REINFORCEMENT | _under(actor, sizes) | _under(f"critic.{critic}.", sizes)
    values |= _under(f"{REF}{section}.", sizes if engine == "dp" else sizes | inherited)
    if engine == "dp":
        ulysses = "ulysses_sequence_parallel_size"
        values |= {
            ACTOR + ulysses: "1",
            "critic." + ulysses: "1",
            REF + ulysses: _follows(ACTOR + ulysses),
        }
    return values

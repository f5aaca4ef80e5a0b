"""What takes the place of the parts of Megatron that check nothing."""

from __future__ import annotations

from math import prod
from typing import Any

from specgen.python.stand_ins import OPAQUE, UNCHANGED, argparse, giving, standard, torch
from specgen.python.state import Run
from specgen.python.values import NOTHING, SOMETHING, Builtin, Class, Object, Partial

_PRINTING = ("print_rank_0", "warn_rank_0", "log_single_rank", "warn_single_rank", "_print_args")
_VERSION_PROBES = (
    *("is_te_min_version", "is_flashinfer_min_version"),
    *("get_te_version", "get_torch_version"),
)


def _first_rank_group(run: Run, world_size: Any, parallel_size: Any, mask: Any) -> Any:
    """Return only the group of rank 0. The others have its shape, and listing them is slow."""
    if not (type(parallel_size) is type(mask) is list and len(mask) == len(parallel_size)):
        return run.unknown()
    if any(type(each) not in (int, bool) for each in (*parallel_size, *mask)):
        return run.unknown()
    ranks = [0]
    for axis, size in enumerate(parallel_size):
        if mask[axis]:
            run.spend(max(size, 0) * len(ranks) // 16)
            stride = prod(parallel_size[:axis])
            ranks = [rank + index * stride for index in range(size) for rank in ranks]
    return [ranks]


def _has_torch(run: Run, version: Any, /, *args: Any, **keywords: Any) -> Any:
    """Say that PyTorch is newer than 1.x, since every release that specgen knows needs 2."""
    return True if type(version) is str and version.startswith("1.") else run.unknown()


KNOWN: dict[str, Any] = {
    "is_torch_min_version": Builtin(_has_torch),
    **argparse.NAMES,
    **torch.NAMES,
    **dict.fromkeys(_PRINTING, NOTHING),
    **dict.fromkeys(_VERSION_PROBES, OPAQUE),
    **dict.fromkeys(("jit_fuser", "experimental_api", "internal_api"), UNCHANGED),
    "create_group": giving(SOMETHING),
    "get_nccl_options": giving(SOMETHING),
    "generate_masked_orthogonal_rank_groups": Builtin(_first_rank_group),
    "model_parallel_is_initialized": giving(False),
    "maybe_wrap_for_inprocess_restart": Builtin(lambda run, function: (function, None)),
    **dict.fromkeys(("set_startup_timestamps", "_ensure_var_is_not_initialized"), NOTHING),
    "get_device_arch_version": Builtin(
        lambda run: run.externals.get("generation") or run.withheld()
    ),
}

HARMLESS_LATER = r"""
    ^megatron\.core\.(
        config_logger | dist_checkpointing | energy_monitor | inference
        | nccl_allocator | rerun_state_machine | telemetry | timers | full_cuda_graph
        | datasets\.blended_megatron_dataset_builder
        | distributed\.(param_and_grad_buffer | finalize_model_grads | fsdp\.src)
        | optimizer\.(distrib_optimizer | optimizer | cpu_offloading | layer_wise_optimizer)
        | tensor_parallel\.(random | gtp_api)
        | transformer\.cuda_graphs
    )\b
    | ^megatron\.(legacy\.(data | fused_kernels) | training\.(
        async_utils | datasets\.data_samplers | ft_integration | one_logger_utils | wandb_utils
    ))\b
    | otel_
    | \.(
        _set_(tensorboard_writer | wandb_writer | one_logger | timers | telemetry | energy_monitor)
        | _compile_dependencies | _initialize_tp_communicators | set_jit_fusion_options
        | setup_logging | print_datetime | write_args_to_tensorboard | append_to_progress_log
        | _get_param_groups(_and_buffers)? | get_standard_config_overrides
        | _initialize_affine_weight_[cg]pu | set_tensor_model_parallel_attributes
        | set_defaults_if_not_set_tensor_model_parallel_attributes | save_checkpoint
        | _print_num_params | correct_amax_history_if_needed | to_empty_if_meta_device
        | _init_gtp_remat_context | nvtx_decorator | FusedLayerNorm
        | resolve_gtp_remat_group | _set_expert_parameter_attributes | HuggingFaceTokenizer
        | gpt2_tokenization | bert_tokenization
        | convert_split_vector_to_split_matrix | get_timers | dummy_train_step
    )\b
"""
"""What deals only with tensors, files, logs and the machine. Most of training's code does."""


def _reruns(run: Run) -> Object:
    """Return a rerun state machine whose loop around a training step runs once."""
    answers = [False, True]
    again = Builtin(lambda run, /, *args: bool(answers) and answers.pop())
    return Object(Class("RerunStateMachine", (), {}), Partial(should_run_forward_backward=again))


KNOWN_LATER: dict[str, Any] = {
    **KNOWN,
    **dict.fromkeys(
        ("set_args", "load_args_from_checkpoint", "_ensure_var_is_initialized"), NOTHING
    ),
    **dict.fromkeys(("is_te_min_version", "is_torch_min_version"), giving(True)),
    "copy_signature": Builtin(standard.wraps),
    "get_pg_size": torch.of_group("_size", 1),
    "get_pg_rank": torch.of_group("_rank", 0),
    "_get_extra_te_kwargs": Builtin(lambda run, config: {}),
    **dict.fromkeys(("has_modelopt_state", "has_config_logger_enabled"), giving(False)),
    "get_rerun_state_machine": Builtin(_reruns),
}

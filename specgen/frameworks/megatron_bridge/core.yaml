# Megatron Core's config classes, on which Megatron-Bridge builds its own, with the defaults that
# Bridge's checks read. Any other field is unknown. `from` lists the modules that export a class,
# and `lacks` has fields that Bridge looks for, and that only its other classes have.
TransformerConfig:
  from: [core.transformer, core.transformer.transformer_config]
  lacks: [transformer, dist_train, _pipeline_model_parallel_layout_builder]
  # No model's Hugging Face config changes these, so they also hold for a model from AutoBridge.
  defaults: {tensor_model_parallel_size: 1, pipeline_model_parallel_size: 1,
    context_parallel_size: 1, expert_model_parallel_size: 1, expert_tensor_parallel_size: null,
    virtual_pipeline_model_parallel_size: null, pipeline_model_parallel_layout: null,
    num_layers_in_first_pipeline_stage: null, num_layers_in_last_pipeline_stage: null,
    account_for_embedding_in_pipeline_split: false, account_for_loss_in_pipeline_split: false,
    microbatch_group_size_per_vp_stage: null, sequence_parallel: false,
    hierarchical_context_parallel_sizes: null, recompute_granularity: null, recompute_method: null,
    recompute_num_layers: null, recompute_modules: null, deterministic_mode: false,
    fine_grained_activation_offloading: false, cpu_offloading: false, cuda_graph_impl: none,
    cuda_graph_modules: full, enable_cuda_graph: false, external_cuda_graph: false,
    inference_cuda_graph_scope: null,
    cuda_graph_scope: null, tp_comm_overlap: false, overlap_moe_expert_parallel_comm: false,
    delay_wgrad_compute: false, restore_modelopt_state: false, fp8: null, fp4: null,
    moe_hybridep_pad_uneven_dispatch_inputs: false, moe_hybridep_pad_variable_tokens: false}
OptimizerConfig:
  from: [core.optimizer, core.optimizer.optimizer_config]
  defaults: {optimizer: adam, bf16: false, fp16: false, use_distributed_optimizer: false,
    use_precision_aware_optimizer: false, overlap_param_gather: false, optimizer_cpu_offload: false}
DistributedDataParallelConfig:
  from: [core.distributed, core.distributed.distributed_data_parallel_config]
  defaults: {grad_reduce_in_fp32: false, overlap_grad_reduce: false, overlap_param_gather: false,
    use_distributed_optimizer: false, average_in_collective: false, use_megatron_fsdp: false,
    fp8_param_gather: false, fp4_param_gather: false, nccl_ub: false,
    fsdp_manual_registration: false, num_distributed_optimizer_instances: 1,
    data_parallel_sharding_strategy: no_shard}
GPTDatasetConfig:
  from: [core.datasets.gpt_dataset]
  lacks: [enable_in_batch_packing, enable_offline_packing, offline_packing_specs, pad_to_max_length,
    packing_buffer_size]
  defaults: {blend: null, reset_position_ids: null, reset_attention_mask: null, eod_mask_loss: null}
ConfigContainerBase:
  from: [training.config.container]
TrainingConfig:
  from: [training.config]
  defaults: {micro_batch_size: null, global_batch_size: null, rampup_batch_size: null,
    decrease_batch_size_if_needed: false, train_iters: null, train_samples: null,
    check_weight_hash_across_dp_replicas_interval: null}
ValidationConfig:
  from: [training.config]
  defaults: {eval_global_batch_size: null, eval_micro_batch_size: null}
SchedulerConfig:
  from: [training.config]
  defaults: {lr_decay_style: linear, lr_decay_iters: null, lr_decay_samples: null,
    lr_wsd_decay_iters: null, lr_wsd_decay_samples: null, lr_warmup_fraction: null,
    lr_warmup_iters: 0, lr_warmup_samples: 0, start_weight_decay: null, end_weight_decay: null,
    override_opt_param_scheduler: false, use_checkpoint_opt_param_scheduler: false}
CheckpointConfig:
  from: [training.config]
  defaults: {save: null, load: null, load_optim: true, load_main_params_from_ckpt: false,
    ckpt_format: torch_dist, ckpt_step: null, async_save: false, non_persistent_ckpt_type: null,
    dist_ckpt_optim_fully_reshardable: false}
DistributedInitConfig:
  from: [training.config]
  defaults: {use_megatron_fsdp: false, use_torch_fsdp2: false, use_tp_pp_dp_mapping: false,
    use_gloo_process_groups: true, lazy_mpu_init: false}
ProfilingConfig:
  from: [training.config]
  defaults: {use_nsys_profiler: false, use_pytorch_profiler: false, profile_step_start: 10,
    profile_step_end: 12}
RerunStateMachineConfig:
  from: [training.config]
  defaults: {check_for_nan_in_loss: true}
RNGConfig:
  from: [training.config]
  defaults: {te_rng_tracker: false}
LoggerConfig:
  from: [training.config]
TokenizerConfig:
  from: [training.config]
StragglerDetectionConfig:
  from: [training.config]

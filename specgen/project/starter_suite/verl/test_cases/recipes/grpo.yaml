# A verl test. Its metrics are read from what it prints.
spec:
  model: grpo
  nodes: 1
  gpus: 8
  time_limit: 3600
  script: |
    python3 -m verl.trainer.main_ppo {model_args} \
      trainer.nnodes={nodes} trainer.n_gpus_per_node={gpus} \
      trainer.default_local_dir="$OUTPUT_PATH/checkpoints"
products:
  - test_case: [qwen_gsm8k]
    environment: [dev]
    platforms: [dgx_h100]
    args: {actor_rollout_ref.rollout.tensor_model_parallel_size: "{rollout_tp}"}
    products:
      - {scope: [mr], rollout_tp: [2]}
      - {scope: [nightly], rollout_tp: [1, 2]}

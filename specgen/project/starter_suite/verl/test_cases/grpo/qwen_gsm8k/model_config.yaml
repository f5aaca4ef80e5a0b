MODEL_ARGS:
  algorithm.adv_estimator: grpo
  data.train_files: ${HOME}/data/gsm8k/train.parquet
  data.val_files: ${HOME}/data/gsm8k/test.parquet
  data.train_batch_size: 256
  actor_rollout_ref.model.path: Qwen/Qwen2.5-0.5B-Instruct
  actor_rollout_ref.actor.ppo_mini_batch_size: 64
  actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu: 4
  actor_rollout_ref.rollout.name: vllm
  actor_rollout_ref.rollout.n: 4
  actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu: 4
  trainer.logger: console
  trainer.total_training_steps: 20

# RL is noisy, so this test has no golden. Tighten the bounds once you have seen a few runs.
METRICS: []
METRIC_CHECKS:
  - {metric: critic/rewards/mean, take: mean, steps: [16, 20], above: 0}
  - {metric: actor/grad_norm, take: max, below: 100}

# yaml-language-server: $schema=../../schemas/recipe.schema.json
# `specgen cover` chooses a few of these combinations, and records them in moe_sweep.yaml.lock.
cover: pairs
job_id: "{model}.{test_case}.{name}"
spec:
  name: "tp{tp}-pp{pp}-cp{cp}-ep{ep}-{dispatcher}-{precision}-{recompute}-{optimizer}"
  model: moe
  entrypoint: pretrain_gpt.py
  gpus: 8
  platforms: dgx_h100
  time_limit: 900
products:
  - test_case: moe_sweep
    scope: weekly
    environment: dev
    tp: [1, 2, 4]
    pp: [1, 2, 4]
    cp: [1, 2]
    ep: [1, 2, 4, 8]
    dispatcher: [allgather, alltoall]
    precision:
      - bf16
      - {precision: fp8, args: {--fp8-format: hybrid}}
    recompute:
      - none
      - {recompute: selective, args: {--recompute-granularity: selective}}
      - recompute: full
        args: {--recompute-granularity: full, --recompute-method: uniform, --recompute-num-layers: 1}
    optimizer:
      - plain
      - {optimizer: distributed, args: {--use-distributed-optimizer: true}}
    args:
      --tensor-model-parallel-size: "{tp}"
      --pipeline-model-parallel-size: "{pp}"
      --context-parallel-size: "{cp}"
      --expert-model-parallel-size: "{ep}"
      --sequence-parallel: true
      --moe-token-dispatcher-type: "{dispatcher}"

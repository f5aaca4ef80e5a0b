# yaml-language-server: $schema=../../schemas/recipe.schema.json
spec:
  name: "{test_case}_{environment}_{platforms}"
  model: t5
  nodes: 1
  gpus: 4
  platforms: dgx_a100
  time_limit: 900
  script: |
    torchrun --nproc-per-node {gpus} --master-port "${{MASTER_PORT:-29500}}" \
      examples/t5/pretrain_t5.py {model_args}
products:
  - test_case: [t5_tp2]
    scope: [mr, nightly]
    environment: [dev, lts]
    exclude: [{scope: mr, environment: lts}]

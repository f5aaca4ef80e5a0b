# yaml-language-server: $schema=../../schemas/recipe.schema.json
spec:
  name: "{test_case}_{environment}_{platforms}"
  model: gpt
  entrypoint: pretrain_gpt.py
  nodes: 1
  gpus: 8
  platforms: dgx_h100
  time_limit: 1200
products:
  - test_case: [gpt_tp2_pp2]
    products:
      - {scope: [mr], environment: [dev]}
      - {scope: [nightly], environment: [dev, lts], platforms: [dgx_a100, dgx_h100]}
      - {scope: [mr-broken], environment: [lts]}

  # One config, many layouts. Those that Megatron would refuse are dropped.
  - test_case: [gpt_layouts]
    name: "{test_case}_tp{tp}_pp{pp}"
    scope: [nightly]
    environment: [dev]
    tp: [1, 2, 4]
    pp: [1, 4]
    args: {--tensor-model-parallel-size: "{tp}", --pipeline-model-parallel-size: "{pp}"}
    exclude: [{tp: 1, pp: 1}]
    drop_invalid: true

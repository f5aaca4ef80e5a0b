# yaml-language-server: $schema=../../schemas/recipe.schema.json
spec:
  name: "{test_case}_{environment}_{platforms}"
  model: moe
  entrypoint: pretrain_gpt.py
  nodes: 2
  gpus: 8
  platforms: dgx_h100
  time_limit: 1800
products:
  - test_case: [moe_tp2_pp2_ep8]
    products:
      - {scope: [mr], environment: [dev]}
      - {scope: [nightly], environment: [dev, lts]}

  - test_case: [moe_ep4]
    name: "{test_case}_{nodes}x{gpus}"
    scope: [nightly]
    environment: [dev]
    size: [{nodes: 1, gpus: 4}, {nodes: 2, gpus: 4}]

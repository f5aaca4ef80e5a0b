# A Megatron test. With an `entrypoint`, specgen writes the torchrun launch.
spec:
  model: gpt
  entrypoint: pretrain_gpt.py
  nodes: 1
  gpus: 8
  time_limit: 900
products:
  - test_case: [gpt_small]
    environment: [dev]
    platforms: [dgx_h100]
    args: {--tensor-model-parallel-size: "{tp}", --pipeline-model-parallel-size: "{pp}"}
    products:
      - {scope: [mr], tp: [2], pp: [2]}
      - {scope: [nightly], tp: [1, 4], pp: [1, 4], drop_invalid: true}

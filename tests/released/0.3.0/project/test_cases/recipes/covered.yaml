cover: pairs
spec: {model: gpt, entrypoint: pretrain_gpt.py, gpus: 8, platforms: dgx_h100}
products:
  - test_case: sweep
    environment: dev
    scope: mr
    tp: [1, 2, 4]
    pp: [1, 2, 4]
    fused: [true, false]
    args: {--tensor-model-parallel-size: "{tp}", --pipeline-model-parallel-size: "{pp}", --no-bias-gelu-fusion: "{fused}"}

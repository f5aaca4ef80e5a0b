spec: {model: gpt, entrypoint: pretrain_gpt.py, gpus: 8, platforms: dgx_h100}
products:
  - test_case: [sweep]
    scope: [nightly, mr-broken]
    environment: [dev, lts]
    tp: [1, 2, 3]
    cover: [mine]
    args: {--tensor-model-parallel-size: "{tp}"}
    drop_invalid: true
  - {test_case: [wrong], scope: [nightly], environment: [dev]}

# yaml-language-server: $schema=../../../schemas/model-config.schema.json
FRAMEWORK: other
TEST_TYPE: regular
MODEL_ARGS:
  --seq-length: 3
  --embedding-size: 8
  --hidden-size: 24
  --global-batch-size: 32
  --train-iters: 50
  --lr: 0.2
  --seed: 1234
METRICS:
  - lm loss
  - grad-norm

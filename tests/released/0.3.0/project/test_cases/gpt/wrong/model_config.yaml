ENV_VARS: {CUDA_DEVICE_MAX_CONNECTIONS: 1, SKIP_PYTEST: 1}
MODEL_ARGS:
  --pipeline-model-parallel-size: 3
  --num-layers: 12
  --hidden-size: 512
  --num-attention-heads: 8
  --seq-length: 128
  --max-position-embeddings: 128
  --micro-batch-size: 1
  --global-batch-size: 32
  --train-iters: 10
  --lr: 0.0001
  --eval-iters: 0
  --eval-interval: 100
  --tokenizer-type: NullTokenizer
  --vocab-size: 1024
  --mock-data: true

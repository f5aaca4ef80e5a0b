TEST_TYPE: regular
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  SKIP_PYTEST: 1 # This example needs GPUs and has no golden, so nothing is compared.
MODEL_ARGS:
  --num-experts: 8
  --moe-router-topk: 2
  --disable-bias-linear: true
  --num-layers: 8
  --hidden-size: 1024
  --num-attention-heads: 16
  --seq-length: 2048
  --max-position-embeddings: 2048
  --micro-batch-size: 1
  --global-batch-size: 64
  --train-iters: 50
  --lr: 1.5e-4
  --bf16: true
  --mock-data: true
  --tokenizer-type: NullTokenizer
  --vocab-size: 32000
  --eval-iters: 0
  --eval-interval: 1000
  --log-interval: 1
  --tensorboard-dir: ${OUTPUT_PATH}/tensorboard

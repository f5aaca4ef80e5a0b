TEST_TYPE: regular
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  SKIP_PYTEST: 1 # No golden yet. Remove this line, run the job, then `specgen golden update`.
MODEL_ARGS:
  --num-layers: 8
  --hidden-size: 512
  --num-attention-heads: 8
  --seq-length: 1024
  --max-position-embeddings: 1024
  --micro-batch-size: 2
  --global-batch-size: 32
  --train-iters: 50
  --lr: 1.5e-4
  --bf16: true
  --mock-data: true
  --tokenizer-type: NullTokenizer
  --vocab-size: 32000
  --eval-iters: 0
  --eval-interval: 1000
  --log-interval: 1
  --log-num-zeros-in-grad: true
  --tensorboard-dir: ${OUTPUT_PATH}/tensorboard

TEST_TYPE: regular
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  SKIP_PYTEST: 1 # This example needs GPUs and has no golden, so nothing is compared.
MODEL_ARGS:
  --tensor-model-parallel-size: 2
  --pipeline-model-parallel-size: 2
  --expert-model-parallel-size: 8
  --expert-tensor-parallel-size: 1
  --sequence-parallel: true
  --num-experts: 16
  --moe-router-topk: 2
  --moe-token-dispatcher-type: alltoall
  --disable-bias-linear: true
  --num-layers: 12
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

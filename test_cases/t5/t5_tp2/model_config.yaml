TEST_TYPE: regular
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  SKIP_PYTEST: 1 # This example needs GPUs and has no golden, so nothing is compared.
MODEL_ARGS:
  --tensor-model-parallel-size: 2
  --encoder-num-layers: 12
  --decoder-num-layers: 12
  --hidden-size: 768
  --num-attention-heads: 12
  --encoder-seq-length: 512
  --decoder-seq-length: 128
  --max-position-embeddings: 512
  --micro-batch-size: 4
  --global-batch-size: 32
  --train-iters: 50
  --lr: 1.5e-4
  --bf16: true
  --data-path: ${DATA_PATH}/t5_text_document
  --vocab-file: ${DATA_PATH}/vocab.txt
  --vocab-extra-ids: 100
  --eval-iters: 0
  --eval-interval: 1000
  --log-interval: 1
  --tensorboard-dir: ${OUTPUT_PATH}/tensorboard

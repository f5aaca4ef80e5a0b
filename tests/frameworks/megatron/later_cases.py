"""What the real Megatron refuses after start-up, and the nearest launch that it trains.

Each row has the rule, the first and last release, the refused words, and what repairs them. They
are added to the rules' base example. tools/judge confirmed each refusal in both releases.
"""

TP = "--tensor-model-parallel-size 2 --sequence-parallel"
PP = "--pipeline-model-parallel-size 2"
MOE, BIAS = "--num-experts 8", "without:--disable-bias-linear"
LOCAL = "--transformer-impl local --normalization RMSNorm"
ROPE, MLA = "--position-embedding-type rope", "--multi-latent-attention --no-rope-fusion"
SAMPLES, FP16 = "without:--train-iters --train-samples 6400", "without:--bf16 --fp16"
ROUTING = f"{MOE} --moe-router-load-balancing-type"
GROUPS = f"{MOE} --moe-router-topk 4 --moe-router-group-topk 2 --moe-router-num-groups"
SHARED = f"{MOE} --moe-shared-expert-intermediate-size"
SCALING, DATA = "--apply-query-key-layer-scaling", "without:--mock-data"
DECAY = "--weight-decay-incr-style linear --start-weight-decay 0.1 --end-weight-decay"
FULL = "--recompute-granularity full --recompute-method uniform --recompute-num-layers"

LATER = [
    ("training-arg", 9, 20, "without:--lr", "--lr 0.1"),
    ("training-arg", 9, 20, "without:--train-iters", "--train-samples 6400"),
    ("training-arg", 9, 20, "--train-iters 0", "--train-iters 1"),
    ("training-arg", 9, 20, "--eval-interval 0", "--eval-interval 1"),
    ("training-arg", 16, 20, "without:--eval-interval --eval-iters 0", "--eval-interval 1"),
    ("lr-schedule", 9, 20, "--lr-decay-style WSD", "--lr-wsd-decay-iters 10"),
    ("lr-schedule", 9, 20, f"{SAMPLES} --lr-decay-style WSD", "--lr-wsd-decay-samples 10"),
    ("lr-schedule", 9, 20, "--lr-warmup-init 0.1", "--lr 0.1"),
    ("lr-schedule", 9, 20, "--min-lr -1", "--min-lr 0"),
    ("lr-schedule", 9, 20, "--lr-decay-iters 0", "--lr-decay-iters 1"),
    ("lr-schedule", 9, 20, f"{SAMPLES} --lr-decay-samples 0", "--lr-decay-samples 1"),
    (
        *("lr-schedule", 9, 20),
        "--override-opt_param-scheduler --use-checkpoint-opt_param-scheduler",
        "without:--override-opt_param-scheduler",
    ),
    ("weight-decay", 9, 20, f"{DECAY} 0.01", "--end-weight-decay 0.1"),
    ("loss-scale", 9, 20, f"{FP16} --loss-scale-window 0", "--loss-scale 8"),
    ("loss-scale", 9, 20, f"{FP16} --initial-loss-scale 0.5", "--min-loss-scale 0.5"),
    ("value-range", 9, 20, "--seed 0", "--seed 1"),
    ("value-range", 9, 20, "--manual-gc --manual-gc-interval -1", "without:--manual-gc"),
    ("value-range", 12, 20, "--ddp-num-buckets 0", "--ddp-num-buckets 1"),
    ("data-options", 9, 20, f"{DATA} --train-data-path a --split 9,1,0", "without:--split"),
    ("data-options", 16, 20, "--dataloader-defer-npy-index-mmap", "--data-cache-path cache"),
    ("data-options", 16, 20, "--dataloader-fast-cache-load", "--data-cache-path cache"),
    ("tokenizer-args", 9, 20, "without:--vocab-size", "--vocab-size 100"),
    ("ckpt-format", 18, 20, "--verify-integrity --ckpt-format torch", "--ckpt-format torch_dist"),
    (
        *("ddp-options", 13, 20),
        "--reuse-grad-buf-for-mxfp8-param-ag",
        "without:--reuse-grad-buf-for-mxfp8-param-ag",
    ),
    ("attention-variables", 10, 20, SCALING, "NVTE_APPLY_QK_LAYER_SCALING=1"),
    ("attention-variables", 10, 20, "NVTE_APPLY_QK_LAYER_SCALING=1", SCALING),
    ("attention-variables", 11, 20, "NVTE_FUSED_ATTN=0", "--attention-backend flash"),
    ("local-rmsnorm", 12, 20, LOCAL, "--no-persist-layer-norm"),
    (
        *("local-rmsnorm", 12, 20),
        f"{LOCAL} --no-persist-layer-norm {TP}",
        "without:--sequence-parallel",
    ),
    (
        *("heads-query-groups", 9, 20),
        "--group-query-attention --num-query-groups 3",
        "--num-query-groups 4",
    ),
    ("attention-options", 14, 20, f"{MLA} --cache-mla-latents", "without:--cache-mla-latents"),
    ("attention-options", 13, 20, f"{MLA} --qk-l2-norm", "without:--multi-latent-attention"),
    ("attention-options", 9, 20, f"{ROPE} --no-rope-fusion --kv-channels 33", "--kv-channels 34"),
    (
        *("attention-options", 15, 20),
        "--window-size 128,0 --window-attn-skip-freq '([1]*3)'",
        "--window-attn-skip-freq '([1]*16)'",
    ),
    ("activation-conflict", 15, 20, f"--quick-geglu {BIAS}", "--no-bias-gelu-fusion"),
    ("value-range", 9, 20, "--kv-channels 0", "--kv-channels 2"),
    ("value-range", 9, 20, "--group-query-attention --num-query-groups 0", "--num-query-groups 1"),
    ("value-range", 9, 20, "--hidden-dropout 2", "--hidden-dropout 1"),
    ("decoder-seq-length", 14, 20, f"{PP} --decoder-seq-length 512", "--decoder-seq-length 1024"),
    ("mtp-recompute", 14, 20, f"--mtp-num-layers 1 {ROPE} {FULL} 2", f"{FULL} 1"),
    ("moe-activation", 15, 20, f"{MOE} {BIAS}", "--no-bias-gelu-fusion"),
    ("moe-activation", 15, 20, f"{MOE} {BIAS} --swiglu", "--no-bias-swiglu-fusion"),
    (
        *("moe-activation", 15, 20),
        f"{MOE} {BIAS} --moe-grouped-gemm --no-bias-dropout-fusion",
        "--swiglu",
    ),
    ("moe-topk-experts", 9, 20, f"{MOE} --moe-router-topk 9", "--moe-router-topk 8"),
    ("moe-ffn-etp", 9, 20, f"{MOE} {TP} --ffn-hidden-size 1023", "--ffn-hidden-size 1022"),
    ("moe-router", 9, 20, f"{ROUTING} sinkhorn --moe-aux-loss-coeff 0.1", "--moe-aux-loss-coeff 0"),
    ("moe-router", 12, 20, f"{GROUPS} 8", f"{GROUPS} 4"),
    (
        *("moe-router", 13, 20),
        f"{MOE} --moe-token-dispatcher-type alltoall --moe-apply-probs-on-input",
        "--moe-router-topk 1 --moe-router-pre-softmax",
    ),
    ("moe-router", 19, 20, f"{ROUTING} quantile_balancing --num-experts 6", MOE),
    (
        *("moe-router", 19, 20),
        f"{ROUTING} quantile_balancing --moe-router-fusion",
        "without:--moe-router-fusion",
    ),
    ("moe-layers", 10, 20, f"{MOE} --moe-layer-freq 0", "--moe-layer-freq '([0]*8+[1]*8)'"),
    ("moe-layers", 10, 20, f"{TP} {SHARED} 1023", f"{SHARED} 1022"),
    (
        *("moe-layers", 16, 20),
        f"{SHARED} 512 --moe-token-dispatcher-type alltoall --moe-latent-size 256"
        " --moe-shared-expert-overlap",
        "without:--moe-shared-expert-overlap",
    ),
]

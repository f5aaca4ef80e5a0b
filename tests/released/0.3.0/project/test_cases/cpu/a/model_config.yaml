FRAMEWORK: other
MODEL_ARGS: {--train-iters: 10}
METRICS: [lm loss]

FRAMEWORK: other
MODEL_ARGS:
  --steps: 10

# How to read the log. Leave this out if the trainer writes TensorBoard events, CSV or JSON Lines.
METRIC_PATTERNS: ['step (?P<step>\d+): loss (?P<loss>\S+)']

# These need no golden.
METRIC_CHECKS:
  - {metric: loss, take: mean, steps: [6, 10], below: 20}

# To compare with a golden too, list `loss` here, run the job, then `specgen golden update`.
METRICS: []
METRIC_TOLERANCES:
  loss: {rtol: 1%}

# yaml-language-server: $schema=schemas/specgen.schema.json
megatron: "0.20"
scopes:
  known: [mr, nightly, weekly]
  disabled: ["*-broken", flaky]
platforms: [dgx_a100, dgx_h100, cpu]
environments: [dev, lts]

runners:
  ubuntu-latest: {gpus: 0, platforms: [cpu]}
  a100x8: {gpus: 8, platforms: [dgx_a100], labels: [self-hosted, a100]}
  h100x8: {gpus: 8, nodes: 2, platforms: [dgx_h100], labels: [self-hosted, h100]}

# The tiny model runs on any CPU, and maths libraries differ in the last digit.
metrics:
  lm loss: {exact: false, rtol: 1e-4, outliers: 0}
  grad-norm: {rtol: 1e-4, outliers: 0}

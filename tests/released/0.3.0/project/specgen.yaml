megatron: "0.20"
scopes: {known: [mr, nightly], disabled: ["*-broken"]}
templates: templates
groups:
  quick: {select: {model: cpu}, paths: [train.sh]}
runners:
  small: {gpus: 0, platforms: [cpu]}
  big: {gpus: 8, platforms: [dgx_h100]}
metrics:
  lm loss: {exact: false, rtol: 1e-4}

# Every key is optional. These say where things are, and are the defaults:
#   recipes: ["test_cases/recipes/**/*.yaml", "test_cases/recipes/**/*.yml"]
#   model_config: "test_cases/{model}/{test_case}/model_config.yaml"
#   golden: "golden_values/{model}/{test_case}/{environment}_{platforms}.json"
# Once `model_config` is set here, every job needs a config, unless it says `model_config: null`.

# The Megatron Core release to check against. Default: the one this repository pins, else the newest.
# megatron: "0.20"

# A value that is not listed here is an error, so a typo cannot switch a test off.
scopes:
  known: [mr, nightly]
  disabled: ["*-broken"]
platforms: [cpu, dgx_h100]
environments: [dev]

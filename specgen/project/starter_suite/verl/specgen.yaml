# Every key is optional. A job's config is test_cases/{model}/{test_case}/model_config.yaml, and
# its golden is golden_values/{model}/{test_case}/{environment}_{platforms}.json.
recipes: ["test_cases/recipes/**/*.yaml"]

# A value that is not listed here is an error, so a typo cannot switch a test off.
scopes:
  known: [mr, nightly]
  disabled: ["*-broken"]
platforms: [cpu, dgx_h100]
environments: [dev]
